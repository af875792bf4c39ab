#include "sim/sim.hpp"
#include "support/all_handlers.hpp"

namespace test {
namespace {

// The first of two ranks that do just the same. The simulated device can capture on only one thread.
struct Mirrored final : kd::ProcessGroup {
  [[nodiscard]] int size() const override { return 2; }
  Wait begin_sum(const at::Tensor& tensor) override {
    TORCH_CHECK(!sim::is_capturing(), "a collective call during a capture");
    if (tensor.is_floating_point()) ++buckets;
    return [tensor] { tensor.mul_(2); };
  }
  std::vector<std::string> exchange(const std::string& bytes) override {
    TORCH_CHECK(!sim::is_capturing(), "a collective call during a capture");
    return {bytes, bytes};
  }

  int64_t buckets = 0;
};

struct RankCosts {
  int64_t launches = 0;
  int64_t buckets = 0;
  kd::NamedTensors weights;
};

// What the tenth iteration costs the host.
RankCosts costs_on_two_ranks(const Ints& hidden, const kd::SupervisedOptions& options) {
  const at::Device device = accelerator();
  const auto group = std::make_shared<Mirrored>();
  at::manual_seed(0);
  const kd::Model model = kd::mlp({.inputs = 2, .hidden = hidden, .outputs = 4});
  model.to(device);
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, options),
                     {.group = group, .check_sync = kd::SyncCheckOptions{kd::OnStall::raise, device}});
  trainer.add_metric("accuracy", kd::Accuracy());
  RankCosts costs;
  int64_t waits = 0;
  const auto tally = [&](int64_t sign) {
    costs.launches += sign * sim::counters().kernels;
    costs.buckets += sign * group->buckets;
    waits += sign * (sim::counters().waits + sim::counters().downloads);
  };
  const int64_t measured = 10 * options.accumulate;
  trainer.on(kd::iteration_completed.once(measured - 1), [&] { tally(-1); });
  trainer.on(kd::iteration_completed.once(measured), [&] { tally(1); });
  trainer.run(kd::Loader(FullRun::make_data(8 * measured + 2), {.batch_size = 8, .device = device}));
  CHECK(trainer.step_report().path == options.path);
  CHECK(waits == 0);
  costs.weights = model.tensors();
  return costs;
}

}  // namespace

TEST_CASE("on two ranks, an iteration's launches grow with the buckets and not with the layers", "[sim]") {
  const auto path = GENERATE(kd::StepPath::graph, kd::StepPath::fused);
  // The copy of row numbers, the last graph, and the ranks' count of labels, which is a fill and a sum.
  constexpr int64_t fixed = 4;
  // The graph that fills the bucket, its sum and its division.
  constexpr int64_t per_bucket = 3;
  for (const auto& [hidden, buckets] : {std::pair{Ints{8}, 1}, {Ints(6, 8), 1}, {Ints{512, 512}, 2}}) {
    const RankCosts costs = costs_on_two_ranks(hidden, {.clip_norm = 1, .path = path});
    CHECK(costs.buckets == buckets);
    CHECK(costs.launches == fixed + per_bucket * buckets);
  }
}

TEST_CASE("on a device, replayed ranks give the bits of eager ranks", "[sim]") {
  kd::SupervisedOptions options =
      GENERATE(kd::SupervisedOptions{},
               kd::SupervisedOptions{.accumulate = 3, .clip_norm = 1, .precision = kd::Precision::float16});
  options.path = kd::StepPath::eager;
  const Ints hidden = options.accumulate == 1 ? Ints{512, 512} : Ints{8};
  const RankCosts eager = costs_on_two_ranks(hidden, options);
  options.path = kd::StepPath::graph;
  const RankCosts replayed = costs_on_two_ranks(hidden, options);
  CHECK(identical(replayed.weights, eager.weights));
  CHECK(replayed.launches < eager.launches / 5);
}

}  // namespace test
