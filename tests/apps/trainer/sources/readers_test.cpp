#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/registry.hpp>
#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/apps/trainer/task/image_transforms.hpp>
#include <kindling/apps/trainer/task/splits.hpp>

#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

namespace trainer = kd::trainer;

struct ImageTransforms {
  kd::Transform train;
  kd::Transform evaluation;
};

ImageTransforms transforms_for(const std::string& text, const Ints& shape) {
  const TemporaryFolder folder;
  trainer::detail::ImageKeys keys;
  trainer::detail::read_root(trainer::detail::Document(folder.write("c.json", text)),
                             [&](trainer::Section& data) { keys = trainer::detail::ImageKeys(data); });
  const trainer::Task task{trainer::TaskKind::multiclass, shape, 0, 2};
  return {keys.for_training({task, {}, {}, {}}), keys.for_evaluation(task)};
}

}  // namespace

TEST_CASE("the array reader scales bytes as in training, and takes floats as they are", "[trainer]") {
  const TemporaryFolder folder;
  const auto saved =
      trainer::detail::array_reader({"input", at::zeros({5, 1, 1, 2}, at::kByte), at::kFloat, 255})->save();
  const auto reader = trainer::Registry().readers.at("array")(saved);
  const auto read = [&](const std::string& bytes) {
    at::Tensor result;
    reader->read({folder.write("input", bytes)}, [&](const trainer::InputChunk& chunk) {
      result = chunk.rows["input"].decode(chunk.rows["input"].values);
    });
    CHECK(result.sizes() == Ints{1, 1, 1, 2});
    return numbers_in(result);
  };
  CHECK(all_near(read(gzipped(idx_file(0x08, {1, 1, 2}, "\x33\xff"))), {0.2, 1}));
  CHECK(read(npy_file(floats({0.5, 7}).view({1, 2}))) == Numbers{0.5, 7});
  CHECK_THROWS_WITH(read(npy_file(at::zeros({1, 3}))), has("a sample has shape [3]"));
  CHECK_THROWS_WITH(read("a,b\n1,2\n"), has("neither an npy file"));
}

TEST_CASE("the array reader hands out rows and targets in bounded chunks", "[trainer]") {
  const TemporaryFolder folder;
  const at::Tensor counting = at::arange(100'000, at::kLong);
  const auto path = folder.write("a.npy", npy_file(counting));
  const auto reader = trainer::detail::array_reader({"input", at::zeros({1, 1})});
  std::vector<at::Tensor> targets;
  const auto take = [&](const trainer::InputChunk& chunk) {
    CHECK(chunk.rows["input"].values.view(-1).equal(targets.emplace_back(chunk.rows["target"].values)));
  };
  reader->read({path, true, path}, take);
  CHECK(targets.size() > 1);
  CHECK(at::cat(targets).equal(counting));
  CHECK_THROWS_WITH(reader->read({path, true}, take), has("--target"));
}

TEST_CASE("a bad input is found by its row in any piece", "[trainer]") {
  const at::Tensor inputs = at::zeros({5000, 1000});
  inputs[4999][3] = std::numeric_limits<double>::infinity();
  const trainer::Data data{{kd::Dataset{{"input", inputs}, {"target", at::zeros({5000})}}}};
  CHECK_THROWS_WITH(trainer::detail::prepare(data, {}), has("the input of row 4999"));
}

TEST_CASE("evaluation is normalized but not augmented, and only images are either", "[trainer]") {
  CHECK_FALSE(transforms_for("{}", {7}).train);
  CHECK_FALSE(transforms_for(R"({"augment": {"flip": true}})", {8, 8}).evaluation);
  const auto both = transforms_for(R"({"augment": {"crop": 1}, "normalize": "imagenet"})", {3, 8, 8});
  const auto lowest = [](const kd::Transform& transform) {
    kd::Batch batch{{"input", at::ones({9, 3, 8, 8})}};
    transform(batch, kd::Randomness(0, at::arange(9, at::kLong)));
    return numbers_in(batch["input"].amin({0, 2, 3}));
  };
  CHECK(all_near(lowest(both.evaluation), {0.515 / 0.229, 0.544 / 0.224, 0.594 / 0.225}));
  CHECK(all_near(lowest(both.train), {-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225}));

  CHECK_THROWS_WITH(transforms_for(R"({"augment": {"flip": true}})", {7}), has("needs images"));
  CHECK_THROWS_WITH(transforms_for(R"({"augment": {"crop": 8}})", {8, 8}), has("out of view"));
  CHECK_THROWS_WITH(transforms_for(R"({"normalize": "imagenet"})", {1, 8, 8}), has("for 3 channels"));
  CHECK_THROWS_WITH(transforms_for(R"({"mean": [0.5]})", {8, 8}), has("both mean and deviation"));
  CHECK_THROWS_WITH(transforms_for(R"({"mean": [0, 0], "deviation": [1, 1]})", {3, 8, 8}), has("mean has 2"));
}

}  // namespace test
