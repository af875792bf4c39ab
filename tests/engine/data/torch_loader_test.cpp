#include <torch/data/dataloader.h>
#include <torch/data/datasets/base.h>
#include <torch/data/datasets/map.h>
#include <torch/data/samplers.h>
#include <torch/data/transforms/stack.h>

#include "support/common.hpp"

namespace test {
namespace {

class Squares : public torch::data::datasets::Dataset<Squares> {
 public:
  explicit Squares(int64_t broken) : broken_(broken) {}

  torch::data::Example<> get(size_t index) override {
    const auto i = static_cast<int64_t>(index);
    if (i == broken_) throw std::runtime_error("sample is broken");
    return {labels({i}), labels({i * i})};
  }
  [[nodiscard]] std::optional<size_t> size() const override { return 20; }

 private:
  int64_t broken_;
};

auto threaded_loader(int64_t broken = -1) {
  return torch::data::make_data_loader(Squares(broken).map(torch::data::transforms::Stack<>()),
                                       torch::data::DataLoaderOptions(2).workers(2));
}

}  // namespace

TEST_CASE("after an epoch ends early with work in flight, a torch loader's next epoch is whole", "[data]") {
  Ints sums(2);
  kd::Engine engine(
      [&](kd::Engine& e, const kd::Batch& batch) { sums.at(e.epoch() - 1) += batch["target"].sum().item<int64_t>(); });
  engine.on(kd::iteration_completed.once(), [&] { engine.terminate_epoch(); });
  CHECK(engine.run(threaded_loader(), {.epochs = 2}).iteration == 11);
  CHECK(sums[1] == 19 * 20 * 39 / 6);
}

TEST_CASE("an interrupted pass over a shuffling torch loader goes on exactly", "[data]") {
  const auto loader = threaded_loader();
  int64_t sum = 0;
  kd::Engine engine([&](const kd::Batch& batch) { sum += batch["target"].sum().item<int64_t>(); });
  engine.on(kd::iteration_completed.once(4), [&] { engine.interrupt(); });
  engine.run(*loader, {.epochs = 1});
  engine.run(loader);
  CHECK(sum == 19 * 20 * 39 / 6);
}

TEST_CASE("a torch loader's worker's exception reaches run, and a handler can carry on past it", "[data]") {
  kd::Engine engine([] {});
  SECTION("by default") { CHECK_THROWS_WITH(engine.run(threaded_loader(7)), has("sample is broken")); }
  SECTION("carrying on") {
    engine.on(kd::exception_raised, [&] { engine.carry_on(); });
    CHECK(engine.run(threaded_loader(GENERATE(0, 7))).iteration == 9);
  }
}

}  // namespace test
