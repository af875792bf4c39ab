#include <kindling/engine/metric/metric_state.hpp>

#include <algorithm>
#include <limits>

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/host.hpp>

namespace kindling {
namespace {

at::Scalar initial_value(const AccumulatorOptions& options) {
  if (options.merge != Merge::min && options.merge != Merge::max) return 0;
  const int64_t sign = options.merge == Merge::min ? 1 : -1;
  if (options.dtype == at::kLong) return sign * std::numeric_limits<int64_t>::max();
  return static_cast<double>(sign) * std::numeric_limits<double>::infinity();
}

// On the CPU an operator call costs a hundred times the addition that it makes, and there is no device to wait for.
template <class T>
T* host_scalar(const at::Tensor& tensor) {
  const bool fits = tensor.is_cpu() && tensor.dim() == 0 && tensor.scalar_type() == c10::CppTypeToScalarType<T>::value;
  return fits ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

at::Tensor joined_as(at::ScalarType dtype, const std::vector<at::Tensor>& pieces) {
  if (!pieces.front().is_cpu()) return at::cat(pieces).to(dtype);
  std::vector<int64_t> shape = pieces.front().sizes().vec();
  shape.front() = 0;
  for (const at::Tensor& piece : pieces) shape.front() += piece.size(0);
  at::Tensor whole = pieces.front().new_empty(shape, dtype);
  detail::prefer_huge_pages(whole.data_ptr(), whole.nbytes());
  return at::cat_out(whole, pieces);
}

}  // namespace

MetricState::MetricState(std::shared_ptr<const detail::Declarations> declarations, at::Device device)
    : declarations_(std::move(declarations)), device_(device), storage_(declarations_->size()) {
  for (size_t i = 0; i < storage_.size(); ++i) {
    const AccumulatorOptions& options = (*declarations_)[i].options;
    if (options.shape && options.merge != Merge::append) shaped(Accumulator{i}, *options.shape);
  }
}

MetricState::MetricState(std::shared_ptr<const detail::Declarations> declarations, const MetricState& whole,
                         size_t first)
    : declarations_(std::move(declarations)), device_(whole.device_), storage_(declarations_->size()) {
  std::swap_ranges(storage_.begin(), storage_.end(), whole.storage_.begin() + static_cast<std::ptrdiff_t>(first));
}

void MetricState::with_part(const std::shared_ptr<const detail::Declarations>& declarations, size_t first,
                            const std::function<void(MetricState&)>& work) const {
  MetricState part(declarations, *this, first);
  const auto take_back = c10::make_scope_exit(
      [&] { std::ranges::move(part.storage_, storage_.begin() + static_cast<std::ptrdiff_t>(first)); });
  work(part);
}

const detail::Declaration& MetricState::declaration(Accumulator which) const {
  return declarations_->at(static_cast<size_t>(which));
}

const at::Tensor& MetricState::operator[](Accumulator which) const {
  auto& [tensor, appended] = storage_.at(static_cast<size_t>(which));
  if (!appended.empty()) {
    const c10::InferenceMode ordinary_tensors(false);
    if (tensor.defined()) appended.insert(appended.begin(), tensor);
    tensor = joined_as(declaration(which).options.dtype, appended);
    appended.clear();
  }
  return tensor;
}

const at::Tensor& MetricState::shaped(Accumulator which, at::IntArrayRef shape) {
  const auto& [name, options] = declaration(which);
  at::Tensor& tensor = storage_[static_cast<size_t>(which)].tensor;
  if (!tensor.defined()) {
    const c10::InferenceMode ordinary_tensors(false);
    tensor = at::full(shape, initial_value(options), at::device(device_).dtype(options.dtype));
  } else if (tensor.sizes() != shape) {
    throw InputError("the accumulator \"", name, "\" has shape ", tensor.sizes(), ", but now needs ", shape);
  }
  return tensor;
}

const at::Tensor& MetricState::sum(Accumulator which) const {
  const auto& [name, options] = declaration(which);
  if (options.merge != Merge::sum)
    throw Error("add() is for a sum, but the accumulator \"", name, "\" merges otherwise");
  const at::Tensor& total = (*this)[which];
  if (!total.defined()) throw Error("the accumulator \"", name, "\" has no shape yet; call shaped() first");
  return total;
}

void MetricState::add(Accumulator which, const at::Tensor& value, double scale) {
  const at::Tensor& total = sum(which);
  if (const auto* single = host_scalar<float>(value); single != nullptr && total.is_cpu()) {
    add(which, scale * *single);
  } else if (scale == 1) {
    total.add_(value);
  } else {
    total.add_(value, scale);
  }
}

void MetricState::add(Accumulator which, double value) {
  const at::Tensor& total = sum(which);
  if (auto* host = host_scalar<double>(total)) {
    *host += value;
  } else {
    total.add_(value);
  }
}

void MetricState::add(Accumulator which, int64_t value) {
  const at::Tensor& total = sum(which);
  if (auto* host = host_scalar<int64_t>(total)) {
    *host += value;
  } else {
    total.add_(value);
  }
}

void MetricState::append(Accumulator which, const at::Tensor& rows) {
  const auto& [name, options] = declaration(which);
  if (options.merge != Merge::append) throw Error("the accumulator \"", name, "\" was not declared with Merge::append");
  const c10::InferenceMode ordinary_tensors(false);
  // float32 takes half the memory, and loses nothing if it is widened only when the rows are joined.
  const at::ScalarType dtype =
      options.dtype == at::kDouble && rows.scalar_type() == at::kFloat ? at::kFloat : options.dtype;
  const at::Tensor copy = upload(rows.detach(), device_).to(dtype, /*non_blocking=*/false, /*copy=*/true);
  const at::Tensor added = copy.dim() == 0 ? copy.unsqueeze(0) : copy;
  auto& [joined, appended] = storage_[static_cast<size_t>(which)];
  const at::Tensor& earlier = appended.empty() ? joined : appended.back();
  if (earlier.defined() && earlier.sizes().slice(1) != added.sizes().slice(1))
    throw InputError("a batch of shape ", added.sizes(), " cannot follow one of shape ", earlier.sizes());
  appended.push_back(added);
}

double MetricState::number(Accumulator which) const {
  if (!device_.is_cpu()) throw Error("the accumulator \"", declaration(which).name, "\" can be read only in finish()");
  return (*this)[which].item<double>();
}

NamedTensors MetricState::tensors() const {
  NamedTensors result;
  for (size_t i = 0; i < storage_.size(); ++i) {
    const at::Tensor& tensor = (*this)[Accumulator{i}];
    if (tensor.defined()) result.add((*declarations_)[i].name, tensor);
  }
  return result;
}

MetricState MetricState::copy() const {
  const c10::InferenceMode ordinary_tensors(false);
  MetricState result = *this;
  for (auto& [tensor, appended] : result.storage_) {
    // Joining makes a new tensor in any case.
    if (tensor.defined() && appended.empty()) tensor = tensor.clone(at::MemoryFormat::Contiguous);
  }
  return result;
}

// Copies in place, because a recording holds the accumulators' addresses.
void MetricState::assign(const NamedTensors& source) {
  reset();
  for (const auto& [name, options] : *declarations_) {
    const bool required = options.shape && options.merge != Merge::append;
    if (required && !source.contains(name)) throw InputError("the accumulator \"", name, "\" is missing");
  }
  for (const auto& [name, tensor] : source) {
    const detail::Declaration* found = detail::find_named(*declarations_, name);
    if (found == nullptr) throw InputError("there is no accumulator \"", name, "\" to load into");
    const Accumulator which{static_cast<size_t>(found - declarations_->data())};
    if (found->options.merge == Merge::append) {
      append(which, tensor);
    } else {
      shaped(which, tensor.sizes()).copy_(upload(tensor, device_));
    }
  }
  used_ = true;
}

void MetricState::merge(const MetricState& other) {
  for (size_t i = 0; i < storage_.size(); ++i) {
    const Accumulator which{i};
    const at::Tensor& theirs = other[which];
    if (!theirs.defined()) continue;
    const Merge rule = declaration(which).options.merge;
    if (rule == Merge::append) {
      append(which, theirs);
      continue;
    }
    const at::Tensor& ours = shaped(which, theirs.sizes());
    ours.copy_(rule == Merge::sum ? ours.add(theirs)
                                  : (rule == Merge::min ? at::minimum(ours, theirs) : at::maximum(ours, theirs)));
  }
}

void MetricState::reset() {
  for (size_t i = 0; i < storage_.size(); ++i) {
    const AccumulatorOptions& options = (*declarations_)[i].options;
    if (options.merge == Merge::append) storage_[i] = {};
    if (storage_[i].tensor.defined()) storage_[i].tensor.fill_(initial_value(options));
  }
  used_ = false;
}

}  // namespace kindling
