#include <kindling/engine/data/images/augment.hpp>

#include "support/all_handlers.hpp"

namespace test {

TEST_CASE("a view of rows reaches the device, resident or streamed, and is augmented there", "[accelerator]") {
  const at::Device device = accelerator();
  const auto placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  const at::Tensor images = at::randn({9, 2, 4, 5}, seeded(1));
  const at::Tensor rows = labels({8, 0, 3, 5, 6});
  const kd::Transform transform = kd::augment::compose(
      {kd::augment::random_crop(1), kd::augment::random_flip(), kd::augment::normalize({1, 2}, {2, 4})});
  const auto seen = [&](const kd::Column& column, at::Device where) {
    kd::Loader loader(
        kd::Dataset{column},
        {.batch_size = 2, .shuffle = true, .device = where, .transform = transform, .placement = placement});
    std::vector<at::Tensor> batches;
    {
      const kd::SyncGuard guard({kd::OnStall::raise, device});
      for (const kd::Batch& batch : loader) batches.push_back(batch["input"]);
    }
    return numbers_in(at::cat(batches));
  };
  CHECK(seen({.name = "input", .values = images, .subset = rows}, device) ==
        seen({"input", images.index_select(0, rows)}, at::kCPU));
}

TEST_CASE("ragged rows reach the device with their padding, resident or streamed", "[accelerator]") {
  const at::Device device = accelerator();
  const auto placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  const kd::Dataset data{{.name = "input",
                          .values = labels({1, 2, 3, 4, 5, 6, 0, 0}),
                          .ragged = kd::Ragged{labels({0, 1, 4}), labels({1, 3, 2}), 3, -1}}};
  kd::Loader loader(data.select(labels({2, 0, 1})), {.batch_size = 2, .device = device, .placement = placement});
  std::vector<at::Tensor> batches;
  {
    const kd::SyncGuard guard({kd::OnStall::raise, device});
    for (const kd::Batch& batch : loader) batches.push_back(batch["input"]);
  }
  CHECK(numbers_in(at::cat(batches)) == Numbers{5, 6, -1, 1, -1, -1, 2, 3, 4});
}

}  // namespace test
