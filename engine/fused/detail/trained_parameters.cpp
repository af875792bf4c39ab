#include <kindling/engine/fused/detail/trained_parameters.hpp>

#include <algorithm>

#include <kindling/engine/update/update.hpp>

namespace kindling::detail {

LossKind bundled_loss(const LossFunction& loss) {
  using enum LossKind;
  if (const auto* function = loss.target<decltype(&loss::mse)>()) {
    for (const auto& [known, kind] : {std::pair{&loss::mse, mse},
                                      {&loss::l1, l1},
                                      {&loss::huber, huber},
                                      {&loss::bce, bce},
                                      {&loss::cross_entropy, cross_entropy},
                                      {&cross_entropy_of_all, cross_entropy}}) {
      if (*function == known) return kind;
    }
  }
  throw NotFused("the loss is not one of kindling::loss");
}

TrainedParameters::TrainedParameters(std::vector<at::Tensor> parameters, const Update& update)
    : parameters_(std::move(parameters)), device_(parameters_.at(0).device()), update_(update) {
  if (update.scaler()) throw NotFused("it has no loss scaling");
  if (const auto* optimizer = dynamic_cast<const BundledOptimizer*>(&update.optimizer()))
    rule_settings_ = optimizer->rule_settings();
  const NamedTensors& known = update.optimizer().parameters();
  for (const at::Tensor& parameter : parameters_) {
    if (parameter.device() != device_) throw NotFused("the weights are on several devices");
    if (!is_plain(parameter)) throw NotFused("a weight is frozen, or is not contiguous float32");
    const auto found =
        std::ranges::find_if(known, [&](const NamedTensor& each) { return each.tensor.is_same(parameter); });
    if (found == known.end()) throw NotFused("a weight is not in the optimizer");
    const size_t place = found - known.begin();
    if (std::ranges::count(places_, place) > 0) throw NotFused("two layers share a weight");
    places_.push_back(place);
    shapes_.push_back(parameter.sizes().vec());
  }
}

bool TrainedParameters::is_plain(const at::Tensor& parameter) const {
  return parameter.device() == device_ && parameter.scalar_type() == at::kFloat && parameter.is_contiguous() &&
         parameter.requires_grad();
}

bool TrainedParameters::are_plain() const {
  return std::ranges::equal(parameters_, shapes_, [this](const at::Tensor& parameter, at::IntArrayRef shape) {
    return is_plain(parameter) && parameter.sizes() == shape;
  });
}

void TrainedParameters::hand_over_gradient(size_t parameter, const at::Tensor& own, bool is_first) const {
  at::Tensor& gradient = parameters_[parameter].mutable_grad();
  if (!is_first && !gradient.is_same(own)) gradient.defined() ? own.copy_(gradient) : own.zero_();
  gradient = own;
}

bool TrainedParameters::can_update_directly() const { return rule_settings_ && update_.is_plain_step(); }

const std::vector<HostUpdate>& TrainedParameters::begin_update() {
  dynamic_cast<BundledOptimizer&>(update_.optimizer()).begin_host_step(places_, updates_);
  return updates_;
}

std::vector<DeviceUpdate> TrainedParameters::begin_device_update() const {
  return dynamic_cast<BundledOptimizer&>(update_.optimizer()).begin_device_step(places_);
}

}  // namespace kindling::detail
