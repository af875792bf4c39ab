#pragma once

#include <optional>
#include <string>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <kindling/engine/base/named_tensors.hpp>
#include <kindling/engine/distributed/process_group.hpp>

namespace kindling {
class Engine;
}

namespace kindling::detail {

/// How many terms the losses of an accumulation window have: `samples + surplus`.
struct WindowSize {
  int64_t samples = 0;
  /// A 0-dim int64 tensor on the device. Undefined stands for 0.
  at::Tensor surplus{};
};

/// The same for all ranks together, as 0-dim int64 tensors on the device. Both are undefined if no rank has a surplus.
struct WindowTotals {
  at::Tensor samples{};
  at::Tensor terms{};
};

/// Averages gradients over the ranks. Dense ones travel in buckets, each as soon as backward has filled it. What each
/// rank has, and from how many samples, goes between the hosts, so that no device is ever read. Each
/// collective call is in an interlude, and a rank makes the same calls whether or not its step is replayed.
class GradientSum {
 public:
  explicit GradientSum(const NamedTensors& parameters);

  /// Runs a window's last backward pass, and sends the buckets that it fills. `weight` is as in `finish`.
  void overlap(ProcessGroup& group, int64_t weight, c10::function_ref<void()> backward);
  /// Makes each gradient the sum over all ranks, divided by their samples, and returns the sum of their sizes. This
  /// rank's gradients are sums that have been divided by `weight`. A parameter that no rank has used keeps having none.
  [[nodiscard]] WindowTotals finish(const Engine& engine, int64_t weight, const WindowSize& size);

  /// Forgets a round that a failed recording has left half done.
  void begin_batch() noexcept { is_open_ = false; }

  /// Which parameters are in the buckets. That decides the order of the additions, so it is saved with a run.
  [[nodiscard]] const std::string& layout() const noexcept { return layout_; }
  void set_layout(const std::string& layout);
  /// It changes whenever the buckets do.
  [[nodiscard]] int64_t version() const noexcept { return version_; }

 private:
  class Hook;
  struct Bucket {
    at::Tensor values{};
    std::vector<size_t> members{};
    size_t unfilled = 0;
    ProcessGroup::Wait wait{};
  };
  struct Slot {
    at::Tensor parameter;
    /// Its part of a bucket, if it has one.
    at::Tensor place{};
    size_t bucket = 0;
    bool is_filled = false;
  };
  /// What the ranks have told each other of a window.
  struct Census {
    int64_t samples = 0;
    bool is_stale = false;
    bool has_surplus = false;
    /// By parameter and rank.
    std::vector<std::vector<int64_t>> gradients;
  };

  void make_buckets();
  void begin_round();
  void fill(size_t index, int64_t weight);
  void send(ProcessGroup& group, size_t first, size_t end);
  void send_filled(ProcessGroup& group);
  [[nodiscard]] size_t fill_rest(ProcessGroup& group, int64_t weight);
  void receive();
  [[nodiscard]] std::vector<int64_t> own_entry(const WindowSize& size) const;
  [[nodiscard]] int64_t foretold(size_t index) const;
  void take_census(ProcessGroup& group, const std::vector<int64_t>& own);
  [[nodiscard]] std::string exchange(const Engine& engine, size_t first_unsent, const std::vector<int64_t>& own);
  void sum_rows(ProcessGroup& group, size_t index, int64_t weight) const;

  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  std::string layout_;
  int64_t version_ = 0;
  /// The last window's.
  Census census_;
  WindowTotals totals_;
  size_t sent_ = 0;
  bool is_open_ = false;
  /// Whether a gradient has changed after it was sent, as under nested backward passes.
  bool is_stale_ = false;
};

}  // namespace kindling::detail
