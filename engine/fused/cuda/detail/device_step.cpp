#include <kindling/engine/fused/cuda/detail/device_step.hpp>

#include <atomic>
#include <cstring>

#include <ATen/ops/empty.h>

#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling::detail::cuda {
namespace {

int prepare_device(at::Device device) {
  if (!launcher()) throw NotFused("Kindling was built without nvcc, so it has no fused CUDA steps");
  return launcher()->prepare(device);
}

template <class T>
int64_t bytes_of(size_t count) {
  return static_cast<int64_t>(count * sizeof(T));
}

}  // namespace

DeviceStep::DeviceStep(std::vector<at::Tensor> parameters, Update& update, std::string fault_message)
    : parameters_(std::move(parameters), update),
      update_(update),
      max_shared_floats_(prepare_device(parameters_.device())),
      fault_(pinned_empty({}, at::kInt).zero_()),
      fault_message_(std::move(fault_message)),
      sources_(parameters_.tensors().size()),
      sources_on_device_(allocate({bytes_of<RuleSource>(sources_.size())}, at::kByte)),
      rules_(allocate({bytes_of<UpdateRule>(sources_.size())}, at::kByte)),
      scales_(allocate({bytes_of<Scales>(1)}, at::kByte)) {}

void DeviceStep::throw_if_faulty() const {
  const std::atomic_ref flag(*fault());
  if (flag.load(std::memory_order_relaxed) == 0) return;
  wait();  // Or else the steps that are still queued would set it again.
  flag.store(0);
  throw InputError(fault_message_);
}

void DeviceStep::wait() const {
  const AllowSync deliberate;
  current_stream(parameters_.device()).synchronize();
}

at::Tensor DeviceStep::allocate(at::IntArrayRef shape, at::ScalarType dtype) const {
  return at::empty(shape, at::device(parameters_.device()).dtype(dtype));
}

DeviceStep::Rules DeviceStep::rules(bool updates) {
  Rules result{};
  Prepare& prepare = result.prepare;
  prepare.scales = static_cast<Scales*>(scales_.data_ptr());
  for (const at::Tensor& parameter : parameters_.tensors())
    result.trained.push_back({parameter.data_ptr<float>(), {}, nullptr});
  if (!updates) return result;

  prepare.settings = parameters_.rule_settings();
  prepare.parameters = static_cast<int>(sources_.size());
  prepare.sources = static_cast<const RuleSource*>(sources_on_device_.const_data_ptr());
  prepare.rules = static_cast<UpdateRule*>(rules_.data_ptr());
  const std::vector<DeviceUpdate> states = parameters_.begin_device_update();
  bool have_moved = false;
  for (size_t i = 0; i < states.size(); ++i) {
    result.trained[i].moments = states[i].moments;
    result.trained[i].rule = prepare.rules + i;
    if (std::exchange(sources_[i], states[i].source) != states[i].source) have_moved = true;
  }
  if (have_moved) {
    const at::Tensor pinned = pinned_empty(sources_on_device_.sizes(), at::kByte);
    std::memcpy(pinned.data_ptr(), sources_.data(), pinned.nbytes());
    sources_on_device_.copy_(pinned, /*non_blocking=*/true);
  }
  return result;
}

}  // namespace kindling::detail::cuda
