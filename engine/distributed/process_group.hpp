#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

#include <kindling/engine/base/error.hpp>

namespace kindling {

/// Another rank has failed, has exited, does not answer, or has made a different collective call. The group cannot be
/// used afterwards.
class RankFailure : public Error {
 public:
  using Error::Error;
};

/// The processes that train one model together. This base class is a group of one process, whose collectives do
/// nothing, so that callers need no special case. Every rank must make the same collective calls in the same order.
class ProcessGroup {
 public:
  /// Makes later work on the tensor's device wait for a collective. The host waits only for one on the CPU.
  using Wait = std::function<void()>;

  virtual ~ProcessGroup() = default;

  [[nodiscard]] virtual int rank() const { return 0; }
  [[nodiscard]] virtual int size() const { return 1; }
  /// The rank among the processes on this machine.
  [[nodiscard]] virtual int local_rank() const { return rank(); }
  [[nodiscard]] virtual int local_size() const { return size(); }

  /// Begins to replace a contiguous tensor by its sum over the ranks.
  [[nodiscard]] virtual Wait begin_sum(const at::Tensor& /*tensor*/) {
    return [] {};
  }
  /// Replaces each tensor by its sum over the ranks.
  void sum(at::TensorList tensors);
  /// Gives each tensor rank 0's values.
  void broadcast(at::TensorList tensors);

  // These go between the hosts, and never wait for a device. Ranks whose purposes differ get a RankFailure that says
  // so.

  /// Every rank's bytes, in the order of the ranks.
  [[nodiscard]] std::vector<std::string> gather(std::string_view purpose, std::string_view bytes);
  /// Rank 0's bytes.
  [[nodiscard]] std::string from_first(std::string_view purpose, const std::string& bytes);

  /// Leaves an error message for the other ranks, which would otherwise only know that this rank is gone. It does not
  /// wait.
  virtual void announce_failure(const std::string& /*cause*/) noexcept {}

 protected:
  /// Every rank's bytes, in the order of the ranks. It must not wait for the sums that are under way.
  [[nodiscard]] virtual std::vector<std::string> exchange(const std::string& bytes) { return {bytes}; }
};

struct GroupOptions {
  /// How long to wait for another rank, at the start and in each collective.
  std::chrono::duration<double> timeout = std::chrono::minutes(10);
};

/// Joins the other processes of a launch by torchrun, mpirun, srun or `launch_ranks`. Without a launcher, it returns a
/// group of one process.
[[nodiscard]] std::shared_ptr<ProcessGroup> join_group(const GroupOptions& options = {});

/// As `choose_device`, but "auto" and "cuda" are this rank's own GPU, which also becomes the thread's current one.
[[nodiscard]] at::Device choose_device(const ProcessGroup& group, std::string_view name = "auto");

namespace detail {
/// Throws if `device` is an accelerator, and this machine has fewer of them than ranks.
void require_device_for_each(at::Device device, int ranks);
}  // namespace detail

}  // namespace kindling
