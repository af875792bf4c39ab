// What only the simulated device can show of the fused CUDA steps.
#include <c10/util/ScopeExit.h>
#include <torch/nn/module.h>

#include "sim/sim.hpp"
#include "support/all_handlers.hpp"
#include "support/fused.hpp"

namespace test {
namespace {

// The launches from the host in a replayed iteration, and the kernels and copies inside its graph.
std::pair<int64_t, int64_t> launches_of(const kd::Model& model, const kd::Dataset& data, kd::StepPath path) {
  const at::Device device = accelerator();
  model.to(device);
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = path}));
  trainer.add_metric("loss", kd::Average("loss"));
  trainer.attach(kd::NanGuard());
  std::vector<std::array<int64_t, 4>> counts;
  trainer.on(kd::iteration_completed, [&] {
    const sim::Counters& now = sim::counters();
    counts.push_back({now.kernels, now.replayed_kernels, now.uploads + now.downloads, now.waits});
  });
  trainer.run(kd::Loader(data, {.batch_size = 32, .shuffle = true, .device = device}));
  // The guard fetches its flag once in a second, which on a slow machine falls in one of these iterations.
  const auto fewest = [&](size_t kind) {
    int64_t least = counts.at(9)[kind];
    for (size_t i = 5; i <= 9; ++i) least = std::min(least, counts[i][kind] - counts[i - 1][kind]);
    return least;
  };
  CHECK(fewest(2) == 0);
  CHECK(counts.at(9)[3] == counts[4][3]);
  return {fewest(0), counts[9][1] - counts[8][1]};
}

std::vector<at::Tensor> trained_on_sim(const kd::Model& model, const kd::Dataset& data, kd::StepPath path,
                                       kd::StepPath expected) {
  model.to(accelerator());
  kd::Sgd optimizer(model.parameters(), {.lr = 0.01});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = path}));
  trainer.run(kd::Loader(data, {.batch_size = 40, .shuffle = true, .device = accelerator()}));
  CHECK(trainer.step_report().path == expected);
  std::vector<at::Tensor> weights;
  for (const at::Tensor& tensor : tensors_of(model)) weights.push_back(tensor.cpu());
  return weights;
}

kd::Dataset sim_ratings() {
  return {{"input", at::randint(50, {320, 2}, seeded(0), at::kLong)}, {"target", at::randn({320}, seeded(1))}};
}

}  // namespace

TEST_CASE("a fused iteration is a copy of row numbers and one graph of few kernels", "[sim]") {
  constexpr int64_t around = 2 + 3;  // For the loss's average, and for the NaN guard.
  const kd::Dataset rows = kd::synthetic({.rows = 320});
  using Counts = std::pair<int64_t, int64_t>;
  const auto automatic = kd::StepPath::automatic;
  // One kernel goes forward and backward, and one updates.
  CHECK(launches_of(kd::mlp({.inputs = 3, .hidden = {48, 48, 48}, .outputs = 1}), rows, automatic) ==
        Counts(2, 2 + around));
  // The gather, two layers forward, the tail, one layer backward, and the update.
  CHECK(launches_of(kd::mlp({.inputs = 3, .hidden = {200, 200}, .outputs = 1}), rows, automatic) ==
        Counts(2, 6 + around));
  // The entries, their sort, the chunks' sums, and the update.
  CHECK(launches_of(kd::recommender({.users = 50, .items = 50}), sim_ratings(), automatic) == Counts(2, 4 + around));
}

TEST_CASE("a fused step that is wrong on the card is found out, and the run is the graph's", "[sim]") {
  const bool is_dense = GENERATE(true, false);
  const auto trained = [&](kd::StepPath path) {
    at::manual_seed(0);
    const kd::Model model = is_dense ? kd::mlp({.inputs = 3, .hidden = {8}, .outputs = 1, .dropout = 0.2})
                                     : kd::recommender({.users = 50, .items = 50});
    return trained_on_sim(model, is_dense ? kd::synthetic({.rows = 320}) : sim_ratings(), path, kd::StepPath::graph);
  };
  const auto mend = c10::make_scope_exit([] { sim::kernel_settings() = {}; });
  sim::kernel_settings().are_broken = true;
  const CapturedWarnings warnings;
  CHECK(relative_error(trained(kd::StepPath::automatic), trained(kd::StepPath::graph)) == 0);
  CHECK_THAT(warnings.text, has("the fused step is wrong on sim:0") && has("differs from autograd's"));
}

TEST_CASE("a card with less shared memory takes more launches to the same weights", "[sim]") {
  const auto restore = c10::make_scope_exit([] { sim::kernel_settings() = {}; });
  const auto trained = [](int kilobytes) {
    sim::kernel_settings().shared_floats = kilobytes * 256;
    at::manual_seed(0);
    const kd::Model model = kd::mlp({.inputs = 3, .hidden = std::vector<int64_t>(8, 48), .outputs = 1});
    return trained_on_sim(model, kd::synthetic({.rows = 320}), kd::StepPath::automatic, kd::StepPath::fused);
  };
  CHECK(relative_error(trained(64), trained(227)) < 1e-6);
}

TEST_CASE("on a device, auto never takes a fused step of the user's, which may be written for the CPU", "[sim]") {
  struct Offering : torch::nn::Module, kd::OffersFusedStep {
    at::Tensor forward(const at::Tensor& x) const { return x.mul(w).sum(1); }
    std::unique_ptr<kd::FusedStep> fused_step(const kd::LossFunction& /*loss*/, kd::Update& /*update*/) override {
      throw std::logic_error("it was asked");
    }
    at::Tensor w = register_parameter("w", at::zeros({3}));
  };
  const CapturedWarnings warnings;
  CHECK_NOTHROW(trained_on_sim(std::make_shared<Offering>(), kd::synthetic({.rows = 320}), kd::StepPath::automatic,
                               kd::StepPath::eager));
}

}  // namespace test
