#pragma once

#include <string>
#include <vector>

#include <kindling/engine/base/output.hpp>
#include <kindling/engine/base/state_dict.hpp>

// What it takes to compare a faster step with autograd on one batch. Such a check waits for the device, and changes
// neither weights, gradients, the optimizer nor the generators.
namespace kindling::detail {

struct BatchCheck {
  /// Whether the faster step takes such a batch at all.
  bool is_taken = false;
  /// How its result differs from autograd's. It is empty if the two agree.
  std::string mismatch{};
};

/// What both passes over a batch have given.
struct Trial {
  Output output;
  std::vector<at::Tensor> gradients{};
  /// The model's tensors that the forward pass has changed.
  std::vector<at::Tensor> state{};
};

/// How `trial` differs from `expected`, or nothing. If there is an `other` result that is just as right, a few times
/// its distance is allowed too.
[[nodiscard]] std::string mismatch_of(const Trial& trial, const Trial& expected, const Trial* other = nullptr);

/// Puts one device's generator back at the end of a scope. A thread that loads data may be drawing from another's.
class KeptGenerator {
 public:
  explicit KeptGenerator(at::Device device);
  KeptGenerator(const KeptGenerator&) = delete;
  KeptGenerator& operator=(const KeptGenerator&) = delete;
  ~KeptGenerator() { rewind(); }

  void rewind() const;
  [[nodiscard]] bool has_drawn() const;

 private:
  std::string device_;
  StateDict saved_;
};

/// Turns TF32 off for a scope. NoTF32Guard would reach neither linear layers nor autograd's thread.
class FullFloat32 {
 public:
  FullFloat32();
  FullFloat32(const FullFloat32&) = delete;
  FullFloat32& operator=(const FullFloat32&) = delete;
  ~FullFloat32();

 private:
  /// The kinds of operator that had it on.
  std::vector<int> kinds_;
};

}  // namespace kindling::detail
