#include <ATen/ops/rand.h>

#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

struct SmallPictures : TemporaryFolder {
  SmallPictures() {
    write("x.npy", npy_file(at::rand({48, 3, 8, 8}, seeded(1))));
    write("y.npy", npy_file(at::arange(48).remainder(3)));
    write("c.json", R"({"device": "cpu", "threads": 1,
      "data": {"type": "npy", "input": "x.npy", "target": "y.npy", "validation": 0.25, "normalize": "imagenet",
               "augment": {"resized_crop": true, "flip": true, "color_jitter": 0.4, "hue": 0.1, "erase": 0.5,
                           "mixup": 0.2, "cutmix": 1}},
      "model": {"type": "cnn", "channels": [4], "freeze": "backbone", "freeze_epochs": 2},
      "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
      "train": {"epochs": 4, "batch_size": 6, "select": "last"},
      "handlers": [{"type": "checkpoint", "every": 4, "keep": 99, "min_seconds": 0}]})");
  }

  Result train(const std::string& out, const Strings& more = {}) const {  // NOLINT(modernize-use-nodiscard)
    Strings arguments{"train", "c.json", "--out", out, "--resume"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    Result result = kindling_in(*this, arguments);
    INFO(result.err);
    REQUIRE(result.status == 0);
    return result;
  }
};

}  // namespace

TEST_CASE("the whole recipe for pictures is replayed with equal bits, and waits for nothing", "[trainer]") {
  const SmallPictures folder;
  const Result replayed =
      folder.train("graph", {"--check-sync", "--set", "train.step=graph", "--set", "train.exact_replay=true"});
  folder.train("eager", {"--set", "train.step=eager", "--set", "train.exact_replay=true"});
  CHECK(nlohmann::json::parse(replayed.out)["step"] == "graph");
  CHECK(nlohmann::json::parse(replayed.out)["syncs"]["unexpected"] == 0);
  CHECK(read_file(folder / "graph/model.safetensors") == read_file(folder / "eager/model.safetensors"));
}

TEST_CASE("the recipe for pictures resumes bit for bit, before and after the backbone thaws", "[ranks]") {
  const Strings ranks{"--nproc", GENERATE("1", "2")};
  const SmallPictures folder;
  folder.train("whole", ranks);
  for (const size_t kept : {2, 5}) {
    std::filesystem::remove_all(folder / "cut");
    std::filesystem::copy(folder / "whole", folder / "cut", std::filesystem::copy_options::recursive);
    const auto checkpoints = kd::checkpoints_in(folder / "cut/checkpoints");
    for (size_t i = kept; i < checkpoints.size(); ++i) std::filesystem::remove(checkpoints[i]);
    for (const char* name : {"summary.json", "model.safetensors"}) std::filesystem::remove(folder / "cut" / name);
    CHECK_THAT(folder.train("cut", ranks).err, has("resuming   after iteration"));
    CHECK(read_file(folder / "cut/model.safetensors") == read_file(folder / "whole/model.safetensors"));
  }
}

TEST_CASE("freeze_epochs trains the head, and then all weights and statistics", "[trainer]") {
  const SmallPictures folder;
  const auto changed_in = [&](const std::string& epoch, const std::string& before) {
    for (const std::string& each : {before, epoch}) folder.train(each, {"--set", "train.epochs=" + each});
    const kd::NamedTensors earlier = kd::read_safetensors(folder / before / "model.safetensors").tensors;
    const kd::NamedTensors later = kd::read_safetensors(folder / epoch / "model.safetensors").tensors;
    return std::ranges::count_if(later, [&](const auto& each) { return !each.tensor.equal(earlier[each.name]); });
  };
  CHECK(changed_in("2", "1") == 2);
  const int64_t thawed = changed_in("3", "2");
  CHECK(thawed == std::ssize(kd::read_safetensors(folder / "3/model.safetensors").tensors));
}

TEST_CASE("a recipe for pictures that cannot work is refused", "[trainer]") {
  const SmallPictures folder;
  folder.write("bright.npy", npy_file(at::full({48, 3, 8, 8}, 255.0)));
  const auto [setting, message] = GENERATE(table<std::string, std::string>({
      {"data.input=bright.npy", "colour jitter needs pixels from 0 to 1, but one is 255"},
      {"loss=mse", "mixup and cutmix need labels for the whole image"},
      {R"(train.metrics=["accuracy"])", "has no one label to be scored by"},
      {"data.augment.scale=[0.9, 0.1]", "needs a lower and an upper share"},
      {"model.freeze=null", "it names nothing, but freeze_epochs is set"},
  }));
  CHECK_THAT(run_config(folder, "check", {setting}).err, has(message));
}

}  // namespace test
