#include <kindling/engine/update/update.hpp>

#include <algorithm>
#include <set>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/empty_like.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/detail/rank_state.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/clipping.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>
#include <kindling/engine/update/detail/gradient_sum.hpp>

namespace kindling {
namespace {

// `sum` may be undefined, and either may be sparse. A dense result is in the memory of `earlier`.
void add_gradient(at::Tensor& sum, const at::Tensor& earlier) {
  if (!sum.defined()) {
    sum = earlier;
  } else if (!sum.is_sparse()) {
    sum = earlier.is_sparse() ? sum.add_(earlier) : earlier.add_(sum);
  } else {
    sum = earlier.is_sparse() ? detail::joined_rows(earlier, sum) : earlier.add(sum);
  }
}

}  // namespace

Update::Update(OptimizerRef optimizer, const UpdateOptions& options)
    : optimizer_(std::move(optimizer)), options_(options), scaler_(options.loss_scale) {
  detail::require_at_least("accumulate", options.accumulate, 1);
  if (options.clip_norm) detail::require_positive("clip_norm", *options.clip_norm);
  if (options.clip_value) detail::require_positive("clip_value", *options.clip_value);
}

void Update::attach(Engine& engine) {
  engine_ = {engine, "the engine"};
  engine.set_role(Role::trainer);
  detail::EngineParts& parts = detail::parts_of(engine);
  parts.attachments.sign_up(parts.updates, *this);
  parts.attachments.sign_up(parts.replayables, *this);
  engine.track_by_default("optimizer", optimizer_);
  engine.on(epoch_completed, [this] { flush(); }, {Stage::step});
  engine.on(completed, [this](Engine& e) {
    if (e.iteration() > 0 && count_ == 0 && pending_ == 0)
      warn("the run has ended, and an Update has never been called, so its weights are untrained; call update(loss)");
  });
  if (!has_other_ranks()) return;
  sum_ = std::make_shared<detail::GradientSum>(optimizer_->parameters());
  const auto start_alike = [this](Engine& e) {
    std::vector<at::Tensor> tensors;
    std::set<const void*> seen;
    for (const NamedTensors& some : {optimizer_->parameters(), e.tracked_weights()}) {
      for (const auto& each : some) {
        if (seen.insert(each.tensor.unsafeGetTensorImpl()).second) tensors.push_back(each.tensor);
      }
    }
    e.group().broadcast(tensors);
  };
  engine.on(started, start_alike, {Stage::guard});
}

void Update::operator()(const at::Tensor& loss) {
  if (!engine_ && options_.accumulate > 1) {
    throw InputError("to accumulate, an Update must know each batch's size and the end of an epoch: attach it to the ",
                     "engine, or call update(loss, samples) and flush() yourself");
  }
  (*this)(loss, engine_ ? engine_->batch().size() : 1);
}

void Update::operator()(const at::Tensor& loss, int64_t samples) { add_batch(loss, samples, {}); }

void Update::operator()(const at::Tensor& loss, const at::Tensor& count, int64_t most) {
  if (!count.defined() || count.dim() != 0 || !at::isIntegralType(count.scalar_type(), /*includeBool=*/false))
    throw InputError("the count of a loss's terms must be a 0-dim integer tensor, such as mask.sum()");
  add_batch(loss, std::max(most, engine_ ? engine_->batch().size() : 1),
            detail::counts_terms(*this) ? count : at::Tensor());
}

void Update::add_batch(const at::Tensor& loss, int64_t samples, const at::Tensor& count) {
  if (samples == 0) return pass();
  if (!loss.defined() || !loss.requires_grad()) {
    throw InputError("the loss does not depend on a parameter that needs a gradient, or gradients are turned off");
  }
  if (loss.numel() != 1)
    throw InputError("the loss must be one number, but has shape ", loss.sizes(), "; take its mean");
  const at::Tensor scaled = detail::begin_backward(*this, loss, samples, count);
  if (has_other_ranks() && pending_ + 1 == options_.accumulate) {
    sum_->overlap(engine_->group(), expected_samples_, [&] { backward(scaled); });
  } else {
    backward(scaled);
  }
  if (count.defined()) detail::count_terms(*this, count);
  end_batch();
}

at::Tensor detail::begin_backward(Update& update, const at::Tensor& loss, int64_t samples, const at::Tensor& count) {
  const double weight = update.begin_batch(samples).weight;
  at::Tensor weighted = loss;
  if (count.defined()) {
    weighted = loss.mul(count.to(at::kDouble).div_(update.expected_samples_));
  } else if (weight != 1) {
    weighted = loss.mul(weight);
  }
  return update.scaler_ ? update.scaler_->scaled(weighted) : weighted;
}

bool detail::counts_terms(const Update& update) { return update.options_.accumulate > 1 || update.has_other_ranks(); }

void detail::count_terms(Update& update, const at::Tensor& count) {
  update.add_surplus(count.to(at::kLong).sub(update.batch_samples_));
}

int64_t detail::weight_among_ranks(const Update& update) { return update.expected_samples_; }

void Update::add_surplus(const at::Tensor& surplus) {
  const at::Tensor placed = upload(surplus, optimizer_->parameters().begin()->tensor.device());
  if (std::exchange(has_surplus_, true)) {
    surplus_.add_(placed);
  } else {
    surplus_ = surplus_.defined() && surplus_.device() == placed.device() ? surplus_.copy_(placed) : placed.clone();
  }
}

void Update::pass() {
  static_cast<void>(begin_batch(0));
  end_batch();
}

// The window's gradients are set aside meanwhile, so that a pass that throws half-way leaves nothing in them. With
// several ranks a failure ends the run, and the dense ones stay, to be sent as soon as they are complete.
void Update::backward(const at::Tensor& loss) const {
  std::vector<std::pair<at::Tensor*, at::Tensor>> set_aside;
  for (const auto& parameter : optimizer_->parameters()) {
    at::Tensor& gradient = parameter.tensor.mutable_grad();
    if (pending_ > 0 && (!has_other_ranks() || (gradient.defined() && gradient.is_sparse())))
      set_aside.emplace_back(&gradient, std::exchange(gradient, at::Tensor()));
  }
  try {
    loss.backward();
  } catch (...) {
    for (const auto& [gradient, earlier] : set_aside) *gradient = earlier;
    throw;
  }
  for (const auto& [gradient, earlier] : set_aside) {
    if (earlier.defined()) add_gradient(*gradient, earlier);
  }
}

Update::Share Update::begin_batch(int64_t samples) {
  detail::require_at_least("the number of samples", samples, 0);
  if (pending_ == 0) {
    optimizer_->zero_grad();
    samples_ = 0;
    has_surplus_ = false;
    expected_samples_ = std::max<int64_t>(samples, 1) * options_.accumulate;
  }
  if (sum_) sum_->begin_batch();
  batch_samples_ = samples;
  return {static_cast<double>(samples) / static_cast<double>(expected_samples_), pending_ == 0};
}

void Update::end_batch(bool has_stepped) {
  move_gradients_to_fixed_sums();
  if (batch_samples_ > 0) ++batches_in_phase_;
  samples_ += std::exchange(batch_samples_, 0);
  if (has_stepped) {
    ++count_;
  } else if (++pending_ == options_.accumulate) {
    flush();
  }
}

bool Update::has_other_ranks() const { return engine_ && engine_->group().size() > 1; }

std::optional<std::string> detail::replay_obstacle_of(const Optimizer& optimizer) {
  if (optimizer.capturable()) return std::nullopt;
  return "a stock optimizer keeps its rate and its step count on the host";
}

bool Update::is_plain_step() const {
  return options_.accumulate == 1 && !options_.clip_norm && !options_.clip_value && !scaler_ && !has_other_ranks();
}

// The window's gradients, made the mean over the terms of its losses on all ranks.
std::vector<at::Tensor> Update::mean_gradients() const {
  const at::NoGradGuard no_grad;
  const at::Tensor surplus = has_surplus_ ? surplus_ : at::Tensor();
  const auto totals =
      has_other_ranks() ? sum_->finish(*engine_, expected_samples_, {samples_, surplus}) : detail::WindowTotals();
  auto gradients = optimizer_->gradients();
  if (gradients.empty()) return gradients;
  const auto divide_by = [&](const at::Tensor& terms, const auto& divisor_so_far) {
    const auto dtype = c10::promoteTypes(gradients.front().scalar_type(), at::kFloat);
    detail::scale_all(gradients, terms.clamp_min(1).to(at::kDouble).reciprocal().mul_(divisor_so_far).to(dtype));
  };
  const auto expected = static_cast<double>(expected_samples_);
  if (has_other_ranks()) {
    if (totals.terms.defined()) divide_by(totals.terms, totals.samples);
  } else if (surplus.defined()) {
    divide_by(surplus.add(samples_), expected);
  } else if (samples_ != expected_samples_) {
    at::_foreach_mul_(gradients, expected / static_cast<double>(samples_));
  }
  return gradients;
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
  StateDict window;
  window.set("samples", samples_);
  window.set("expected_samples", expected_samples_);
  if (pending_ > 0 && has_surplus_) window.set("surplus", surplus_);
  for (const auto& [key, parameter] : optimizer_->parameters()) {
    const at::Tensor& gradient = parameter.grad();
    if (pending_ == 0 || !gradient.defined()) continue;
    window.set("gradient/" + key, gradient.is_sparse() ? gradient._values() : gradient);
    if (gradient.is_sparse()) window.set("rows/" + key, gradient._indices()[0]);
  }
  StateDict state;
  state.set("count", count_);
  state.set("pending", pending_);
  state.nest("local", window);
  if (scaler_) state.nest("scaler", scaler_->save());
  if (sum_) state.set("buckets", sum_->layout());
  return state;
}

NamedTensors Update::saved_gradients(const StateDict& window) const {
  const StateDict saved = window.child("gradient");
  NamedTensors values;
  for (const auto& [key, parameter] : optimizer_->parameters()) {
    if (!saved.contains(key)) continue;
    std::vector<int64_t> shape = parameter.sizes().vec();
    if (window.contains("rows/" + key)) shape.at(0) = window.tensor("rows/" + key).numel();
    values.add(key, window.contains("rows/" + key) ? parameter.new_empty(shape) : at::empty_like(parameter));
  }
  values.copy_from(saved.tensors());
  NamedTensors gradients;
  for (const auto& [key, own] : values) {
    const bool is_sparse = window.contains("rows/" + key);
    gradients.add(key, is_sparse ? detail::sparse_rows(upload(window.tensor("rows/" + key), own.device()), own,
                                                       optimizer_->parameters()[key])
                                 : own);
  }
  return gradients;
}

void Update::load(const StateDict& state) {
  const int64_t pending = state.integer("pending");
  if (pending < 0 || pending >= options_.accumulate) {
    throw InputError("it was saved with ", pending, " batches in its window, but accumulate is ", options_.accumulate);
  }
  // On fewer ranks than were saved, it takes over several windows, and on more perhaps none.
  const std::vector<StateDict> windows = detail::local_parts(state);
  std::vector<NamedTensors> gradients(windows.size());
  std::ranges::transform(windows, gradients.begin(),
                         [this](const StateDict& window) { return saved_gradients(window); });
  if (scaler_) scaler_->load(state.child("scaler"));
  if (sum_ && state.contains("buckets")) sum_->set_layout(state.text("buckets"));
  count_ = state.integer("count");
  pending_ = pending;
  samples_ = 0;
  has_surplus_ = false;
  expected_samples_ = windows.empty() ? options_.accumulate : windows.front().integer("expected_samples");
  optimizer_->zero_grad();
  for (size_t i = 0; i < windows.size(); ++i) {
    samples_ += windows[i].integer("samples");
    if (windows[i].contains("surplus")) add_surplus(windows[i].tensor("surplus"));
    const double scale =
        static_cast<double>(windows[i].integer("expected_samples")) / static_cast<double>(expected_samples_);
    for (const auto& [key, gradient] : gradients[i]) {
      if (i > 0) (gradient.is_sparse() ? gradient._values() : gradient).mul_(scale);
      add_gradient(optimizer_->parameters()[key].mutable_grad(), gradient);
    }
  }
}

const Update* detail::update_of(const Engine& engine, const Optimizer& optimizer) {
  for (const Update* update : parts_of(engine).updates.members()) {
    if (update->optimizer().identity() == optimizer.identity()) return update;
  }
  return nullptr;
}

}  // namespace kindling
