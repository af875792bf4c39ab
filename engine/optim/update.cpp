#include <kindling/engine/optim/update.hpp>

#include <algorithm>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_div.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>

#include <kindling/engine/detail/require.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/clipping.hpp>
#include <kindling/engine/optim/sparse.hpp>

namespace kindling {

Update::Update(OptimizerRef optimizer, const UpdateOptions& options)
    : optimizer_(std::move(optimizer)), options_(options), scaler_(options.loss_scale) {
  detail::require_at_least("accumulate", options.accumulate, 1);
  if (options.clip_norm) detail::require_positive("clip_norm", *options.clip_norm);
  if (options.clip_value) detail::require_positive("clip_value", *options.clip_value);
}

void Update::attach(Engine& engine) {
  engine_ = {engine, "the engine"};
  engine.set_role(Role::trainer);
  engine.track_by_default("optimizer", optimizer_);
  engine.on(epoch_completed, [this] { flush(); }, {Stage::step});
}

void Update::operator()(const at::Tensor& loss) {
  if (!engine_ && options_.accumulate > 1) {
    throw InputError("to accumulate, an Update must know each batch's size and the end of an epoch: attach it to the ",
                     "engine, or call update(loss, samples) and flush() yourself");
  }
  (*this)(loss, engine_ ? engine_->batch().size() : 1);
}

void Update::operator()(const at::Tensor& loss, int64_t samples) {
  if (!loss.defined() || !loss.requires_grad()) {
    throw InputError("the loss does not depend on a parameter that needs a gradient, or gradients are turned off");
  }
  if (loss.numel() != 1)
    throw InputError("the loss must be one number, but has shape ", loss.sizes(), "; take its mean");
  const double weight = begin_batch(samples).weight;
  if (samples > 0) {
    const at::Tensor weighted = weight == 1 ? loss : loss.mul(weight);
    std::vector<std::pair<at::Tensor*, at::Tensor>> earlier_rows;
    for (const auto& parameter : optimizer_->parameters()) {
      at::Tensor& gradient = parameter.tensor.mutable_grad();
      if (gradient.defined() && gradient.is_sparse())
        earlier_rows.emplace_back(&gradient, std::exchange(gradient, at::Tensor()));
    }
    (scaler_ ? scaler_->scaled(weighted) : weighted).backward();
    for (const auto& [gradient, earlier] : earlier_rows) {
      if (!gradient->defined()) {
        *gradient = earlier;
      } else {
        *gradient = gradient->is_sparse() ? detail::joined_rows(earlier, *gradient) : gradient->add_(earlier);
      }
    }
  }
  end_batch();
}

Update::Share Update::begin_batch(int64_t samples) {
  detail::require_at_least("the number of samples", samples, 0);
  if (pending_ == 0) {
    optimizer_->zero_grad();
    samples_ = 0;
    expected_samples_ = std::max<int64_t>(samples, 1) * options_.accumulate;
  }
  samples_ += samples;
  return {static_cast<double>(samples) / static_cast<double>(expected_samples_), pending_ == 0};
}

void Update::end_batch(bool has_stepped) {
  if (has_stepped) {
    ++count_;
  } else if (++pending_ == options_.accumulate) {
    flush();
  }
}

bool Update::has_other_ranks() const { return engine_ && engine_->group().size() > 1; }

bool Update::is_plain_step() const {
  return options_.accumulate == 1 && !options_.clip_norm && !options_.clip_value && !scaler_ && !has_other_ranks();
}

// The window's gradients, made the mean over its samples on all ranks.
std::vector<at::Tensor> Update::mean_gradients() const {
  const at::NoGradGuard no_grad;
  if (!has_other_ranks()) {
    auto gradients = optimizer_->gradients();
    if (samples_ != expected_samples_ && !gradients.empty()) {
      at::_foreach_mul_(gradients, static_cast<double>(expected_samples_) / static_cast<double>(samples_));
    }
    return gradients;
  }
  for (const auto& [key, parameter] : optimizer_->parameters()) {
    if (parameter.grad().defined() && parameter.grad().is_sparse())
      throw InputError("\"", key, "\" has a sparse gradient, and those are not averaged over ranks");
    if (parameter.requires_grad() && !parameter.grad().defined()) parameter.mutable_grad() = at::zeros_like(parameter);
  }
  auto sums = optimizer_->gradients();
  at::_foreach_mul_(sums, expected_samples_);
  sums.push_back(sums.front().new_full({}, samples_, at::kFloat));
  engine_->group().sum(sums);
  const at::Tensor all_samples = sums.back().clamp_min(1);
  sums.pop_back();
  at::_foreach_div_(sums, all_samples);
  return sums;
}

void Update::flush() {
  if (std::exchange(pending_, 0) == 0) return;
  const auto gradients = is_plain_step() ? std::vector<at::Tensor>() : mean_gradients();
  const at::Tensor overflowed = scaler_ ? scaler_->unscale(gradients) : at::Tensor();
  if (options_.clip_value) clip_value(gradients, *options_.clip_value);
  if (options_.clip_norm) {
    const at::Tensor norm = clip_norm(gradients, *options_.clip_norm);
    // In place, so that it is the same tensor whether a step was replayed or not.
    const bool is_reusable = gradient_norm_.defined() && gradient_norm_.options().type_equal(norm.options());
    gradient_norm_ = is_reusable ? gradient_norm_.copy_(norm) : norm;
  }
  if (scaler_) {
    optimizer_->step_unless(overflowed);
    scaler_->adjust();
  } else {
    optimizer_->step();
  }
  ++count_;
}

StateDict Update::save() const {
  StateDict state;
  state.set("count", count_);
  state.set("pending", pending_);
  state.set("samples", samples_);
  state.set("expected_samples", expected_samples_);
  if (scaler_) state.nest("scaler", scaler_->save());
  for (const auto& [key, parameter] : optimizer_->parameters()) {
    const at::Tensor& gradient = parameter.grad();
    if (pending_ == 0 || !gradient.defined()) continue;
    state.set("gradient/" + key, gradient.is_sparse() ? gradient._values() : gradient);
    if (gradient.is_sparse()) state.set("rows/" + key, gradient._indices()[0]);
  }
  return state;
}

void Update::load(const StateDict& state) {
  const int64_t pending = state.integer("pending");
  if (pending < 0 || pending >= options_.accumulate) {
    throw InputError("it was saved with ", pending, " batches in its window, but accumulate is ", options_.accumulate);
  }
  const StateDict saved = state.child("gradient");
  NamedTensors gradients;
  for (const auto& [key, parameter] : optimizer_->parameters()) {
    if (!saved.contains(key)) continue;
    std::vector<int64_t> shape = parameter.sizes().vec();
    if (state.contains("rows/" + key)) shape.at(0) = state.tensor("rows/" + key).numel();
    gradients.add(key, shape == parameter.sizes() ? at::empty_like(parameter) : parameter.new_empty(shape));
  }
  gradients.copy_from(saved.tensors());
  if (scaler_) scaler_->load(state.child("scaler"));
  count_ = state.integer("count");
  samples_ = state.integer("samples");
  expected_samples_ = state.integer("expected_samples");
  pending_ = pending;
  optimizer_->zero_grad();
  for (const auto& [key, values] : gradients) {
    const at::Tensor& parameter = optimizer_->parameters()[key];
    const bool is_sparse = state.contains("rows/" + key);
    parameter.mutable_grad() =
        is_sparse ? detail::sparse_rows(upload(state.tensor("rows/" + key), values.device()), values, parameter)
                  : values;
  }
}

const Update* detail::update_of(const Engine& engine, const Optimizer& optimizer) {
  for (const Update* update : engine.attached<Update>()) {
    if (update->optimizer().identity() == optimizer.identity()) return update;
  }
  return nullptr;
}

}  // namespace kindling
