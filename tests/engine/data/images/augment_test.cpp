#include <kindling/engine/data/images/augment.hpp>

#include <map>

#include "support/common.hpp"

namespace test {
namespace {

at::Tensor transformed(const at::Tensor& images, const kd::Transform& transform, int64_t batch_size = 1000) {
  kd::Loader loader(kd::Dataset{{"input", images}}, {.batch_size = batch_size, .transform = transform});
  std::vector<at::Tensor> batches;
  for (const kd::Batch& batch : loader) batches.push_back(batch["input"]);
  return at::cat(batches);
}

std::map<Numbers, int> outcomes(const at::Tensor& image, const kd::Transform& transform) {
  std::map<Numbers, int> counts;
  for (const at::Tensor& each : transformed(at::cat(std::vector(900, image.unsqueeze(0))), transform).unbind()) {
    ++counts[numbers_in(each)];
  }
  return counts;
}

}  // namespace

TEST_CASE("a random crop makes each shift about equally often, in all channels alike", "[data]") {
  const auto counts = outcomes(at::arange(1, 13, at::kFloat).view({2, 2, 3}), kd::augment::random_crop(1));
  CHECK(counts.size() == 9);
  CHECK(counts.contains({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}));
  CHECK(counts.contains({0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 7, 8}));
  CHECK(counts.contains({5, 6, 0, 0, 0, 0, 11, 12, 0, 0, 0, 0}));
  for (const auto& each : counts) CHECK(std::abs(each.second - 100) < 40);
}

TEST_CASE("a random flip mirrors about half of the images", "[data]") {
  const auto counts = outcomes(floats({1, 2, 3, 4}).view({2, 2}), kd::augment::random_flip());
  CHECK(counts.at({1, 2, 3, 4}) + counts.at({2, 1, 4, 3}) == 900);
  CHECK(std::abs(counts.at({2, 1, 4, 3}) - 450) < 60);
}

TEST_CASE("normalizing is by channel", "[data]") {
  const at::Tensor image = floats({1, 3, 10, 30}).view({1, 2, 1, 2});
  CHECK(numbers_in(transformed(image, kd::augment::normalize({2, 10}, {0.5, 4}))) == Numbers{-2, 2, 0, 5});
  CHECK(numbers_in(transformed(image, kd::augment::normalize({1}, {2}))) == Numbers{0, 1, 4.5, 14.5});
  CHECK_THROWS_WITH(transformed(image, kd::augment::normalize({0, 0, 0}, {1, 1, 1})), has("have 2 channels"));
  CHECK_THROWS_WITH(kd::augment::normalize({0}, {0}), has("above 0"));
  CHECK_THROWS_WITH(transformed(image.view({1, 4}), kd::augment::random_flip()), has("needs images"));
}

TEST_CASE("augmentation does not depend on the batching, and waits for nothing", "[data]") {
  namespace augment = kd::augment;
  CHECK_FALSE(augment::compose({nullptr}));
  const kd::Transform all = augment::compose({augment::random_crop(2), nullptr, augment::random_flip(),
                                              augment::normalize({1, 2, 3}, {4, 5, 6}), augment::random_erasing()});
  const at::Tensor images = at::randn({20, 3, 5, 6}, seeded(1));
  CHECK(transformed(images, all, 3).equal(transformed(images, all, 20)));

  kd::Batch batch{{"input", images}};
  const kd::Randomness random(1, at::arange(20, at::kLong));
  kd::SyncGuard guard({.device = at::kCPU});
  all(batch, random);
  CHECK(guard.take().empty());
}

TEST_CASE("crops and flips move a label for each pixel with its pixel", "[data]") {
  namespace augment = kd::augment;
  const at::Tensor labels = at::randint(1, 9, {40, 6, 7}, seeded(2), at::kLong);
  kd::Batch batch{{"input", labels.to(at::kFloat).unsqueeze(1)}, {"target", labels}};
  augment::compose({augment::random_crop(2), augment::random_flip()})(batch, kd::Randomness(1, at::arange(40)));
  const at::Tensor pixels = batch["input"].squeeze(1).to(at::kLong);
  CHECK_FALSE(pixels.equal(labels));
  CHECK(batch["target"].equal(pixels.masked_fill(pixels.eq(0), -100)));
}

}  // namespace test
