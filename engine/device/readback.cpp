#include <kindling/engine/device/readback.hpp>

#include <cstring>

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling {

Readback::Readback(const NamedTensors& tensors) {
  if (tensors.empty()) return;
  const at::Device device = tensors.begin()->tensor.device();
  std::vector<at::Tensor> pieces;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.device() != device) throw Error("one Readback takes one device, not ", device, " and ", tensor.device());
    parts_.push_back({name, tensor.sizes().vec(), tensor.scalar_type()});
    // A tensor of one element counts as contiguous whatever its stride, but a view of its bytes needs a stride of 1.
    pieces.push_back(tensor.detach().contiguous().as_strided({tensor.numel()}, {1}).view(at::kByte));
  }
  bytes_ = at::cat(pieces);
  if (device.is_cpu()) return;
  bytes_ = detail::pinned_empty(bytes_.sizes(), at::kByte).copy_(bytes_, /*non_blocking=*/true);
  arrived_ = std::make_shared<c10::Event>(detail::mark(detail::current_stream(device)));
}

bool Readback::ready() const { return !arrived_ || arrived_->query(); }

NamedTensors Readback::get() const {
  if (!ready()) arrived_->synchronize();
  const c10::InferenceMode ordinary_tensors(false);
  NamedTensors tensors;
  size_t offset = 0;
  for (const auto& [name, shape, dtype] : parts_) {
    const at::Tensor tensor = at::empty(shape, dtype);
    if (tensor.nbytes() > 0) std::memcpy(tensor.data_ptr(), bytes_.const_data_ptr<uint8_t>() + offset, tensor.nbytes());
    offset += tensor.nbytes();
    tensors.add(name, tensor);
  }
  return tensors;
}

}  // namespace kindling
