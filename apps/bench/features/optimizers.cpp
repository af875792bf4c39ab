#include <memory>

#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <kindling/apps/bench/features/subjects.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/adagrad.hpp>
#include <kindling/engine/optim/adam.hpp>
#include <kindling/engine/optim/lbfgs.hpp>
#include <kindling/engine/optim/lion.hpp>
#include <kindling/engine/optim/muon.hpp>
#include <kindling/engine/optim/radam.hpp>
#include <kindling/engine/optim/rms_prop.hpp>
#include <kindling/engine/optim/sgd.hpp>

namespace kindling::bench {

NamedTensors weights_with_gradients(const Json& settings) {
  const auto side = settings.at("side").get<int64_t>();
  at::manual_seed(0);
  std::vector<at::Tensor> weights(settings.at("count").get<size_t>());
  for (at::Tensor& weight : weights) {
    weight = at::zeros({side, side}).requires_grad_();
    weight.mutable_grad() = at::randn({side, side});
  }
  return weights;
}

namespace {

std::shared_ptr<Optimizer> optimizer_for(const std::string& kind, const NamedTensors& weights) {
  if (kind == "SGD") return std::make_shared<Sgd>(weights, SgdOptions{.momentum = 0.9});
  if (kind == "Adam") return std::make_shared<Adam>(weights);
  if (kind == "AdamW") return std::make_shared<AdamW>(weights);
  if (kind == "Adagrad") return std::make_shared<Adagrad>(weights);
  if (kind == "RMSprop") return std::make_shared<RmsProp>(weights);
  if (kind == "RAdam") return std::make_shared<RAdam>(weights);
  if (kind == "Lion") return std::make_shared<Lion>(weights);
  if (kind == "Muon") return std::make_shared<Muon>(weights);
  throw InputError("there is no optimizer ", kind);
}

// Each call starts again, since a step near the minimum would end early.
Work lbfgs_work(const NamedTensors& weights) {
  std::vector<at::Tensor> scales;
  for (const NamedTensor& weight : weights) scales.push_back(weight.tensor.grad().clone());
  return [=] {
    const auto loss = [&] {
      at::Tensor total = at::zeros({});
      for (size_t i = 0; const NamedTensor& weight : weights)
        total = total.add(weight.tensor.mul(scales[i++]).sub(1).square().sum());
      return total;
    };
    for (const NamedTensor& weight : weights) weight.tensor.detach().zero_();
    Lbfgs(weights).step(loss);
    return loss().item<double>();
  };
}

}  // namespace

Work optimizer_work(const Json& settings) {
  const NamedTensors weights = weights_with_gradients(settings);
  const std::string kind = text_of(settings, "kind");
  if (kind == "L-BFGS") return lbfgs_work(weights);
  return [weights, optimizer = optimizer_for(kind, weights), steps = settings.at("steps").get<int>()] {
    Engine([&] { optimizer->step(); }).run(Limits{.epochs = 1, .epoch_length = steps});
    return weights["0"][0].abs().sum().item<double>();
  };
}

}  // namespace kindling::bench
