#include <kindling/engine/metric/metric.hpp>

#include <algorithm>
#include <typeinfo>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/distributed/process_group.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling {

bool MetricSnapshot::ready() const { return std::ranges::all_of(parts_, &Readback::ready); }

Metric::Metric(std::string name, std::vector<std::string> inputs)
    : name_(std::move(name)), inputs_(std::move(inputs)) {}

Accumulator Metric::declare(std::string name, AccumulatorOptions options) {
  if (!states_.empty() || unplaced_) throw Error(name_, ": \"", name, "\" must be declared before the first update");
  if (detail::find_named(*declarations_, name) != nullptr) throw Error(name_, ": \"", name, "\" is declared twice");
  declarations_->push_back({std::move(name), std::move(options)});
  return Accumulator{declarations_->size() - 1};
}

void Metric::set_inputs(std::vector<std::string> inputs) {
  if (inputs.size() != inputs_.size()) {
    throw InputError(name_, " takes ", inputs_.size(), " inputs (", detail::join(inputs_), "), not ", inputs.size());
  }
  inputs_ = std::move(inputs);
}

void Metric::reset() {
  for (MetricState& state : states_) state.reset();
  unplaced_.reset();
  value_.reset();
}

bool Metric::empty() const noexcept { return !unplaced_ && std::ranges::none_of(states_, &MetricState::used_); }

void Metric::update(const Output& output, const Batch& batch) {
  MetricInputs inputs{.fields = {}, .samples = output.size(), .count = output.count()};
  for (const std::string& input : inputs_) {
    const Field* field = output.find(input);
    if (field == nullptr) field = batch.find(input);
    if (field == nullptr) {
      const auto names = output.names();
      throw InputError(name_, " needs \"", input, "\", but the step's output has ",
                       names.empty() ? "no fields" : detail::join(names));
    }
    inputs.fields.push_back(field);
  }
  update_from(inputs);
}

void Metric::update(const at::Tensor& value) { update_in_order({{"", value}}); }
void Metric::update(double value) { update_in_order({{"", value}}); }
void Metric::update(const at::Tensor& prediction, const at::Tensor& target) {
  update_in_order({{"", prediction}, {"", target}});
}

void Metric::update_in_order(std::initializer_list<Field> fields) {
  if (fields.size() != inputs_.size()) {
    throw InputError(name_, " takes ", inputs_.size(), " inputs (", detail::join(inputs_), "), not ", fields.size());
  }
  MetricInputs inputs{.fields = {}, .samples = 1};
  for (const Field& field : fields) {
    if (!field.number && !field.tensor.defined()) throw InputError(name_, " was given an undefined tensor");
    inputs.fields.push_back(&field);
  }
  if (const Field& first = *fields.begin(); !first.number && first.tensor.dim() > 0) {
    inputs.samples = first.tensor.size(0);
  }
  update_from(inputs);
}

void Metric::update_from(const MetricInputs& inputs) {
  std::optional<at::Device> device;
  for (const Field* field : inputs.fields) {
    if (field->number) continue;
    if (device && *device != field->tensor.device()) {
      throw InputError(name_, ": its inputs (", detail::join(inputs_), ") are on ", *device, " and ",
                       field->tensor.device(), "; put them on one device");
    }
    device = field->tensor.device();
  }
  if (inputs.samples == 0) return;
  detail::OpWatcher::announce_host_work("it updates a metric by itself; add the metric to the engine instead");
  const at::NoGradGuard no_grad;
  MetricState& state = state_on(device.value_or(at::kCPU));
  value_.reset();
  try {
    transform_ ? accumulate_transformed(state, inputs) : accumulate(state, inputs);
  } catch (const InputError& error) {
    throw InputError(name_, ": ", error.what());
  } catch (c10::Error& error) {
    error.add_context("in the metric " + name_);
    throw;
  }
  state.used_ = true;
}

void Metric::accumulate_transformed(MetricState& state, const MetricInputs& inputs) const {
  std::vector<at::Tensor> tensors;
  tensors.reserve(inputs.fields.size());
  for (const Field* field : inputs.fields) tensors.push_back(field->as_tensor());
  transform_(tensors);
  if (tensors.size() != inputs.fields.size()) throw InputError("its transform must keep the number of inputs");
  c10::SmallVector<Field, 4> fields;
  MetricInputs changed{.fields = {}, .samples = inputs.samples, .count = inputs.count};
  for (at::Tensor& tensor : tensors) fields.emplace_back("", std::move(tensor));
  for (const Field& field : fields) changed.fields.push_back(&field);
  accumulate(state, changed);
}

bool Metric::capturable() const {
  const auto grows = [](const detail::Declaration& each) { return each.options.merge == Merge::append; };
  return !inputs_.empty() && std::ranges::none_of(*declarations_, grows);
}

std::optional<std::string> Metric::replay_obstacle() const {
  return capturable() ? std::nullopt : std::optional(name_ + " cannot be updated within a replay");
}

void Metric::note_replay(const Counters& /*increase*/, c10::Device device) {
  state_on(device).used_ = true;
  value_.reset();
}

MetricState& Metric::state_on(at::Device device) {
  const auto found = std::ranges::find(states_, device, &MetricState::device);
  if (found != states_.end()) return *found;
  MetricState& state = states_.emplace_back(declarations_, device);
  if (unplaced_) state.assign(std::exchange(unplaced_, std::nullopt)->tensors());
  return state;
}

MetricSnapshot Metric::snapshot() const {
  MetricSnapshot result;
  if (unplaced_) result.parts_.emplace_back(unplaced_->tensors());
  for (const MetricState& state : states_) {
    if (state.used_) result.parts_.emplace_back(state.tensors());
  }
  return result;
}

std::vector<NamedTensors> Metric::receive(const MetricSnapshot& snapshot) {
  std::vector<NamedTensors> parts;
  parts.reserve(snapshot.parts_.size());
  for (const Readback& part : snapshot.parts_) parts.push_back(part.get());
  return parts;
}

std::optional<MetricState> Metric::combined(const std::vector<NamedTensors>& parts) const {
  std::optional<MetricState> total;
  for (const NamedTensors& part : parts) {
    MetricState state(declarations_, at::kCPU);
    state.assign(part);
    if (total) {
      combine(*total, state);
    } else {
      total = std::move(state);
    }
  }
  return total;
}

Value Metric::value_of(const std::vector<NamedTensors>& parts) const {
  const auto state = combined(parts);
  if (!state) throw EmptyMetric(name_, " has seen no data since it was last reset");
  return finish(*state);
}

Value Metric::compute(const MetricSnapshot& snapshot) const {
  const detail::HostWork on_the_host;
  return value_of(receive(snapshot));
}

Value Metric::compute() {
  if (value_) return *value_;
  const AllowSync deliberate;
  if (states_.size() != 1 || !states_.front().used_ || !states_.front().device().is_cpu())
    return *(value_ = compute(snapshot()));
  // A snapshot would copy every sample that is kept three more times.
  const detail::HostWork on_the_host;
  return *(value_ = finish(states_.front().copy()));
}

Value Metric::compute(ProcessGroup& group) {
  if (group.size() == 1) return compute();
  const AllowSync deliberate;
  // Never cached: another rank may have had an update that this one has not.
  const auto local = combined(receive(snapshot()));
  std::vector<NamedTensors> parts;
  for (const std::string& bytes :
       group.gather("compute " + name_, local ? encode_safetensors({local->tensors()}) : "")) {
    if (!bytes.empty()) parts.push_back(decode_safetensors(bytes).tensors);
  }
  return value_of(parts);
}

void Metric::merge(const Metric& other) {
  if (typeid(*this) != typeid(other)) throw InputError("cannot merge ", other.name_, " into ", name_);
  merge(other.save());
}

void Metric::merge(const StateDict& saved) {
  const AllowSync deliberate;
  auto parts = receive(snapshot());
  if (!saved.empty()) parts.push_back(migrated(saved.tensors()));
  if (const auto total = combined(parts)) replace_state(total->tensors());
}

void Metric::replace_state(const NamedTensors& tensors) {
  MetricState checked(declarations_, at::kCPU);
  checked.assign(tensors);
  reset();
  if (states_.empty()) {
    unplaced_ = std::move(checked);
  } else {
    states_.front().assign(tensors);
  }
}

StateDict Metric::save() const {
  const AllowSync deliberate;
  StateDict state;
  if (const auto total = combined(receive(snapshot()))) {
    for (const auto& [key, tensor] : total->tensors()) state.set(key, tensor);
  }
  return state;
}

void Metric::load(const StateDict& state) {
  if (state.empty()) {
    reset();
  } else {
    replace_state(migrated(state.tensors()));
  }
}

Metric::Part Metric::include(std::shared_ptr<const Metric> metric) {
  const size_t first = declarations_->size();
  for (const auto& [key, options] : *metric->declarations_) declare(c10::str(first, '/', key), options);
  return {std::move(metric), first};
}

void Metric::Part::accumulate(MetricState& state, const MetricInputs& inputs) const {
  state.with_part(metric->declarations_, first, [&](MetricState& own) {
    metric->transform_ ? metric->accumulate_transformed(own, inputs) : metric->accumulate(own, inputs);
  });
}

void Metric::Part::combine(MetricState& state, const MetricState& other) const {
  state.with_part(metric->declarations_, first, [&](MetricState& own) {
    other.with_part(metric->declarations_, first, [&](const MetricState& theirs) { metric->combine(own, theirs); });
  });
}

Value Metric::Part::finish(const MetricState& state) const {
  Value value = 0;
  state.with_part(metric->declarations_, first, [&](const MetricState& own) { value = metric->finish(own); });
  return value;
}

double Metric::mean(const MetricState& state, Accumulator total, Accumulator count) const {
  if (state.number(count) == 0) throw EmptyMetric(name_, " has seen no sample that counts since it was last reset");
  return state.number(total) / state.number(count);
}

}  // namespace kindling
