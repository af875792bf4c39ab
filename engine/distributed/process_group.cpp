#include <kindling/engine/distributed/process_group.hpp>

#include <algorithm>
#include <cstring>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/distributed/detail/backends.hpp>
#include <kindling/engine/distributed/detail/interlude.hpp>
#include <kindling/engine/distributed/detail/launch_variables.hpp>

namespace kindling {

void ProcessGroup::sum(at::TensorList tensors) {
  if (size() == 1) return;
  const at::NoGradGuard no_grad;
  std::vector<std::pair<at::Tensor, Wait>> under_way;
  for (const at::Tensor& tensor : tensors) {
    const at::Tensor dense = tensor.contiguous();
    under_way.emplace_back(dense, begin_sum(dense));
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    under_way[i].second();
    if (!tensors[i].is_contiguous()) tensors[i].copy_(under_way[i].first);
  }
}

// As a sum of bytes to which the others add zeros, which is exact for every dtype.
void ProcessGroup::broadcast(at::TensorList tensors) {
  if (size() == 1 || tensors.empty()) return;
  const at::NoGradGuard no_grad;
  const auto padded = [](const at::Tensor& tensor) { return static_cast<int64_t>((tensor.nbytes() + 15) / 16 * 16); };
  int64_t total = 0;
  for (const at::Tensor& tensor : tensors) total += padded(tensor);
  const auto totals = gather("share tensors", std::to_string(total));
  if (std::ranges::count(totals, totals.front()) != size())
    throw RankFailure("the ranks' tensors differ in size, so they cannot have made the same model");
  if (total == 0) return;

  const at::Tensor bytes = at::zeros({total}, tensors[0].options().dtype(at::kByte));
  std::vector<at::Tensor> places;
  int64_t offset = 0;
  for (const at::Tensor& tensor : tensors) {
    const at::Tensor own =
        bytes.narrow(0, std::exchange(offset, offset + padded(tensor)), static_cast<int64_t>(tensor.nbytes()));
    places.push_back(own.view(tensor.scalar_type()).view(tensor.sizes()));
    if (rank() == 0) places.back().copy_(tensor);
  }
  begin_sum(bytes)();
  for (size_t i = 0; rank() != 0 && i < tensors.size(); ++i) tensors[i].copy_(places[i]);
}

std::vector<std::string> ProcessGroup::gather(std::string_view purpose, std::string_view bytes) {
  if (size() > 1) detail::InterludeScope::note_collective();
  const std::string label = std::string(purpose) + '\0';
  std::vector<std::string> all = exchange(std::string(label).append(bytes));
  const auto purpose_of = [&](size_t rank) { return all[rank].substr(0, all[rank].find('\0')); };
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (purpose_of(rank) == purpose_of(0)) continue;
    throw RankFailure("the ranks are out of step: rank 0 wants to ", purpose_of(0), ", and rank ", rank, " to ",
                      purpose_of(rank),
                      ". Every rank must take the same steps and make the same collective calls; for one rank alone "
                      "there is local_metric()");
  }
  for (std::string& each : all) each.erase(0, label.size());
  return all;
}

std::string ProcessGroup::from_first(std::string_view purpose, const std::string& bytes) {
  if (size() == 1) return bytes;
  const int64_t length = std::stoll(gather(purpose, std::to_string(bytes.size())).front());
  if (length == 0) return {};
  const at::Tensor carrier = at::zeros({length}, at::kByte);
  if (rank() == 0) std::memcpy(carrier.data_ptr(), bytes.data(), length);
  begin_sum(carrier)();
  return {static_cast<const char*>(carrier.const_data_ptr()), carrier.nbytes()};
}

std::shared_ptr<ProcessGroup> join_group(const GroupOptions& options) {
  detail::require_positive("the timeout", options.timeout.count());
  const detail::Launch launch = detail::launch_in();
  if (launch.size == 1) return std::make_shared<ProcessGroup>();
  return detail::connect({launch, std::chrono::ceil<std::chrono::milliseconds>(options.timeout)});
}

void detail::require_device_for_each(at::Device device, int ranks) {
  if (device.is_cpu()) return;
  const int present = c10::impl::VirtualGuardImpl(device.type()).deviceCount();
  if (ranks <= present) return;
  throw InputError("each of the ", ranks, " ranks needs a GPU of its own, but this machine has ", present,
                   "; start fewer ranks, or train on the device cpu");
}

at::Device choose_device(const ProcessGroup& group, std::string_view name) {
  at::Device own = choose_device(name);
  if (own.is_cpu()) return own;
  const bool has_index = name.find(':') != std::string_view::npos;
  if (has_index && group.local_size() > 1)
    throw InputError("the ", group.local_size(), " ranks of this machine would all take ", own,
                     "; leave the number out");
  const c10::impl::VirtualGuardImpl devices(own.type());
  // A launcher may show each rank just its own GPU. If they do share one, NCCL says so.
  if (!has_index && devices.deviceCount() > 1) {
    detail::require_device_for_each(own, std::max(group.local_size(), group.local_rank() + 1));
    own.set_index(static_cast<c10::DeviceIndex>(group.local_rank()));
  }
  devices.setDevice(own);
  return own;
}

}  // namespace kindling
