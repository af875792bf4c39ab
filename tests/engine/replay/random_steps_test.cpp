// Replay on the CPU, on steps that are drawn at random.
#include <random>

#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>
#include <torch/csrc/autograd/autograd.h>

#include "support/fused.hpp"

namespace test {
namespace {

struct Way {
  bool is_replayed;
  bool is_exact;
};

// Each takes two tensors of [samples, width] and the model's tensors, and returns one of that shape.
using Tensor = const at::Tensor&;
using Weights = const kd::NamedTensors&;
using Operation = at::Tensor (*)(Tensor a, Tensor b, Weights w);

const std::vector<Operation>& smooth_operations() {
  static const std::vector<Operation> all{
      [](Tensor a, Tensor b, Weights) { return a + b; },
      [](Tensor a, Tensor b, Weights) { return a.sub(b, 0.3); },
      [](Tensor a, Tensor b, Weights) { return a * b.tanh(); },
      [](Tensor a, Tensor b, Weights) { return a / (b.square() + 2); },
      [](Tensor a, Tensor, Weights) { return 1 - a / 3; },
      [](Tensor a, Tensor, Weights) { return -a.sigmoid(); },
      [](Tensor a, Tensor, Weights) { return at::gelu(a); },
      [](Tensor a, Tensor, Weights) { return at::gelu(a, "tanh"); },
      [](Tensor a, Tensor, Weights) { return at::silu(a); },
      [](Tensor a, Tensor, Weights) { return at::softplus(a).sqrt(); },
      [](Tensor a, Tensor b, Weights) { return a.sin() + b.cos().exp(); },
      [](Tensor a, Tensor, Weights) { return a.softmax(1); },
      [](Tensor a, Tensor, Weights) { return a.log_softmax(0); },
      [](Tensor a, Tensor, Weights w) { return at::linear(a, w["square"], w["bias"]); },
      [](Tensor a, Tensor, Weights w) { return a.mm(w["square"]).tanh_(); },
      [](Tensor a, Tensor b, Weights) { return a.mm(b.t()).softmax(1).mm(b); },
      [](Tensor a, Tensor, Weights w) { return at::layer_norm(a, {a.size(1)}, w["gain"], w["bias"]); },
      [](Tensor a, Tensor, Weights) { return a - a.mean(0) + a.sum(1, true) / 9; },
      [](Tensor a, Tensor b, Weights) { return a.clone().mul_(b.sigmoid()).add_(b, 0.5); },
      [](Tensor a, Tensor b, Weights) { return at::cat({a.slice(1, 2), b.slice(1, 0, 2)}, 1); },
      [](Tensor a, Tensor, Weights) { return a.t().contiguous().t() * 0.9; },
      [](Tensor a, Tensor, Weights) { return a.flip(0).roll(1, 1).cumsum(1) / 4; },
      [](Tensor a, Tensor, Weights) { return a + at::randn_like(a) * at::rand({}); },
      [](Tensor a, Tensor, Weights) { return a.index_select(0, at::randperm(a.size(0))); },
      [](Tensor a, Tensor, Weights) { return a.index({at::randint(a.size(0), {a.size(0)}, at::kLong)}); },
      [](Tensor a, Tensor, Weights) { return a * at::linspace(0, 1, a.size(1)) + at::arange(a.size(1)) / 20; },
      [](Tensor a, Tensor, Weights) { return a * at::tensor(Numbers(a.size(1), 0.7), at::kFloat); },
      [](Tensor a, Tensor, Weights) { return a.to(at::kDouble).tanh().to(at::kFloat); },
      [](Tensor a, Tensor b, Weights) { return at::einsum("ij,ik->ij", {a, b.tanh()}) / 5; },
      [](Tensor a, Tensor b, Weights) {
        at::Tensor result = at::zeros(a.sizes());
        result.slice(1, 1).copy_(a.slice(1, 0, -1));
        result.select(1, 0).add_(b.select(1, 1));
        return result;
      },
      [](Tensor a, Tensor, Weights w) {
        return at::conv1d(a.unsqueeze(1), w["gain"].slice(0, 0, 3).view({1, 1, 3}), {}, 1, 1).squeeze(1) / 3;
      },
      [](Tensor a, Tensor, Weights w) {
        const at::Tensor energy = (a * w["gain"]).tanh().mm(w["square"]).sigmoid().sum();
        return torch::autograd::grad({energy}, {a}, {}, true, /*create_graph=*/true)[0];
      },
  };
  return all;
}

// A small difference in rounding may make a large one in these.
const std::vector<Operation>& sharp_operations() {
  static const std::vector<Operation> all{
      [](Tensor a, Tensor, Weights) { return at::dropout(a, 0.3, true); },
      [](Tensor a, Tensor, Weights) { return a.relu(); },
      [](Tensor a, Tensor b, Weights) { return at::where(a > b, a, b.abs()).clamp(-1, 1); },
      [](Tensor a, Tensor, Weights) { return std::get<0>(a.sort(1)) - std::get<0>(a.max(1, true)); },
      [](Tensor a, Tensor, Weights) { return a * at::one_hot(a.argmax(1), a.size(1)); },
      [](Tensor a, Tensor, Weights w) { return at::embedding(w["square"], a.argmin(1)) + a; },
      [](Tensor a, Tensor, Weights) { return at::max_pool1d(a.unsqueeze(1), 3, 1, 1).squeeze(1); },
      [](Tensor a, Tensor, Weights w) {
        return at::batch_norm(a, w["gain"], w["bias"], w["mean"], w["variance"], true, 0.1, 1e-5, false);
      },
      [](Tensor a, Tensor b, Weights) {
        const at::Tensor keys = b.view({1, 1, b.size(0), b.size(1)}).contiguous();
        return at::scaled_dot_product_attention(a.unsqueeze(0).unsqueeze(0), keys, keys).squeeze();
      },
      [](Tensor a, Tensor, Weights w) {
        const kd::Autocast autocast(at::kCPU, kd::Precision::bfloat16);
        return at::linear(a, w["square"], w["bias"]).to(at::kFloat);
      },
  };
  return all;
}

struct Outcome {
  kd::NamedTensors weights;
  Numbers losses;
};

// Saves into an empty `state` in the middle of the run, and resumes from any other.
Outcome train_random_step(unsigned seed, Way way, bool is_smooth, kd::StateDict& state) {
  std::mt19937 random(seed);
  std::vector<Operation> choices = smooth_operations();
  if (!is_smooth) choices.insert(choices.end(), sharp_operations().begin(), sharp_operations().end());
  std::vector<std::pair<Operation, size_t>> program;
  program.reserve(8);
  for (size_t i = 0; i < 8; ++i)
    program.emplace_back(choices[(i == 0 ? seed : random()) % choices.size()], random() % (i + 1));
  const int64_t width = std::array{5, 16, 37, 48}.at(random() % 4);
  const int64_t batch_size = std::array{4, 32, 71}.at(random() % 3);
  const auto accumulate = static_cast<int64_t>(1 + random() % 3);

  at::manual_seed(seed);
  const kd::Dataset data{{"input", at::randn({13 * batch_size - 2, width})}};
  const kd::NamedTensors first{{"square", (at::randn({width, width}) / std::sqrt(width)).requires_grad_()}};
  const kd::NamedTensors second{{"gain", at::ones({width}).requires_grad_()},
                                {"bias", at::zeros({width}).requires_grad_()}};
  kd::NamedTensors all{{"mean", at::zeros({width})}, {"variance", at::ones({width})}};
  for (const kd::NamedTensors& part : {first, second}) {
    for (const auto& [name, tensor] : part) all.add(name, tensor);
  }
  const kd::Model model(nullptr, all);
  kd::AdamW adam(first, {.lr = 0.002, .eps = 1e-3});
  kd::Sgd sgd(second, {.lr = 0.01, .momentum = 0.5});
  kd::Update update_first(adam, {.accumulate = accumulate, .clip_norm = 0.5});
  kd::Update update_second(sgd);

  int64_t calls = 0;
  const auto step = [&](const kd::Batch& batch) -> kd::Output {
    ++calls;
    const auto loss_of = [&](const at::Tensor& input) {
      std::vector values{at::linear(input, all["square"], all["bias"]) * all["gain"]};
      for (const auto& [operation, other] : program) values.push_back(operation(values.back(), values[other], all));
      return at::mse_loss(values.back(), input) + values.front().square().mean();
    };
    const at::Tensor loss = loss_of(batch["input"]);
    update_first(loss, batch.size());
    if (accumulate == 1) update_second(loss_of(batch["input"].flip(1)));
    if (accumulate > 1) sgd.zero_grad();
    return {{"loss", loss}};
  };
  kd::Engine trainer = way.is_replayed ? kd::Engine(kd::CapturedStep(step, {.required = true, .exact = way.is_exact}))
                                       : kd::Engine(step, {.exact = way.is_exact});
  trainer.track("model", model);
  trainer.attach(update_first);
  if (accumulate == 1) trainer.attach(update_second);
  trainer.attach(kd::Schedule(adam, kd::schedule::Cosine()));
  Outcome outcome{all, {}};
  trainer.on(kd::iteration_completed, [&] { outcome.losses.push_back(trainer.output()["loss"].item<double>()); });
  const bool is_resumed = !state.empty();
  if (is_resumed) trainer.load(state);
  trainer.on(kd::iteration_completed.once(static_cast<int64_t>(14 + random() % 13)), [&] { state = trainer.save(); });
  trainer.run(kd::Loader(data, {.batch_size = batch_size, .shuffle = true}), {.epochs = 4});
  if (way.is_replayed && !is_resumed) CHECK(calls < 35);
  CHECK(std::isfinite(outcome.losses.back()));
  return outcome;
}

}  // namespace

TEST_CASE("the replay of a random step has the eager step's bits, also across a resume", "[replay]") {
  const unsigned seed = GENERATE(range(0U, 84U));
  const bool is_exact = seed % 4 == 3;
  CAPTURE(seed);
  kd::StateDict eager_state;
  kd::StateDict state;
  const Outcome eager = train_random_step(seed, {false, is_exact}, /*is_smooth=*/false, eager_state);
  const Outcome replayed = train_random_step(seed, {true, is_exact}, /*is_smooth=*/false, state);
  CHECK(replayed.losses == eager.losses);
  CHECK(identical(replayed.weights, eager.weights));
  CHECK(identical(train_random_step(seed, {true, is_exact}, /*is_smooth=*/false, state).weights, eager.weights));
}

TEST_CASE("with Kindling's own kernels, a random step stays near the exact one", "[replay]") {
  const unsigned seed = GENERATE(range(0U, 33U));
  CAPTURE(seed);
  kd::StateDict exact_state;
  kd::StateDict state;
  const Outcome exact = train_random_step(seed, {false, true}, /*is_smooth=*/true, exact_state);
  const Outcome own = train_random_step(seed, {false, false}, /*is_smooth=*/true, state);
  CHECK(relative_error({floats(own.losses)}, {floats(exact.losses)}) < 1e-4);
}

}  // namespace test
