#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <kindling/engine/base/detail/replayable.hpp>
#include <kindling/engine/optim/loss_scaler.hpp>
#include <kindling/engine/optim/optimizer.hpp>

namespace kindling {

class Engine;
class Update;
namespace detail {
class GradientSum;

/// Whether the Update needs the number of terms in each batch's loss. If not, one batch's mean is the window's mean.
bool counts_terms(const Update& update);
/// Gives the Update that number of terms, between `begin_batch` and `end_batch`. The gradient must be that of (sum of
/// the terms) / (the batch's samples).
void count_terms(Update& update, const at::Tensor& count);
/// Begins a batch whose backward pass is the caller's, and returns its loss as that pass must take it. `count` is as
/// for `count_terms`, or undefined.
at::Tensor begin_backward(Update& update, const at::Tensor& loss, int64_t samples, const at::Tensor& count);
/// During its backward pass: what this rank's gradient weighs in the mean over the ranks.
int64_t weight_among_ranks(const Update& update);
}  // namespace detail

struct UpdateOptions {
  /// Batches per optimizer step. The gradient is the mean over their samples, as for one large batch.
  int64_t accumulate = 1;
  /// The largest total norm of the gradient.
  std::optional<double> clip_norm{};
  /// The largest magnitude of any element of the gradient.
  std::optional<double> clip_value{};
  /// Turns on dynamic loss scaling, for float16.
  std::optional<LossScaleOptions> loss_scale{};
};

/// Turns a loss into new weights: backward pass, accumulation, loss scaling, averaging over ranks, clipping and the
/// optimizer's step. Call `update(loss)` in the step, and attach the Update to the engine.
///
/// A window is the batches of one optimizer step. Gradients are dropped when a window begins, not when it ends, so
/// handlers see the gradients that the optimizer used.
class Update : public Borrowable, public detail::Replayable {
 public:
  static constexpr std::string_view name = "update";

  explicit Update(OptimizerRef optimizer, const UpdateOptions& options = {});

  /// `loss` is the mean over the engine's current batch.
  void operator()(const at::Tensor& loss);
  /// `loss` is the mean over that many samples.
  void operator()(const at::Tensor& loss, int64_t samples);
  /// `loss` is the mean over `count` terms, such as the labels that are not padding. The count is a 0-dim integer
  /// tensor on the device, and the host does not read it. `most` is what the count would be without any padding, and
  /// defaults to the batch's size. It does not change the result, but keeps float16 gradients in range.
  void operator()(const at::Tensor& loss, const at::Tensor& count, int64_t most = 0);
  /// Takes part in the step with no samples, for a rank whose share of the batch is empty. A loss over 0 samples does
  /// the same.
  void pass();
  /// Takes an optimizer step for a partly filled window. An engine calls this at the end of each epoch.
  void flush();

  /// How a batch's gradient contributes to its window.
  struct Share {
    /// What its mean loss is multiplied by.
    double weight;
    /// Whether it begins the window, so that there are no gradients to add to.
    bool is_first;
  };
  /// For a fused step, which writes the gradients itself between `begin_batch` and `end_batch`. If `is_plain_step`, it
  /// may also take the optimizer's step, and then tells `end_batch` so.
  [[nodiscard]] Share begin_batch(int64_t samples);
  void end_batch(bool has_stepped = false);
  /// Whether each batch's gradient goes to the optimizer as it is.
  [[nodiscard]] bool is_plain_step() const;

  /// Tracks the optimizer, and makes the engine a trainer. When a run starts, all ranks get rank 0's weights.
  void attach(Engine& engine);

  /// The number of optimizer steps so far, including those that the loss scaler skipped.
  [[nodiscard]] int64_t count() const noexcept { return count_; }
  /// The number of batches in the open window.
  [[nodiscard]] int64_t pending() const noexcept { return pending_; }
  /// The last gradient's norm before clipping, on the device. Undefined without `clip_norm`.
  [[nodiscard]] const at::Tensor& gradient_norm() const noexcept { return gradient_norm_; }
  [[nodiscard]] const std::optional<LossScaler>& scaler() const noexcept { return scaler_; }
  [[nodiscard]] Optimizer& optimizer() const { return *optimizer_; }
  [[nodiscard]] const UpdateOptions& options() const noexcept { return options_; }

  /// The saved state includes the gradients of a partly filled window.
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  friend int64_t detail::weight_among_ranks(const Update& update);
  friend at::Tensor detail::begin_backward(Update& update, const at::Tensor& loss, int64_t samples,
                                           const at::Tensor& count);
  friend bool detail::counts_terms(const Update& update);
  friend void detail::count_terms(Update& update, const at::Tensor& count);

  [[nodiscard]] std::optional<std::string> replay_obstacle() const override;
  [[nodiscard]] uint64_t begin_phase() override;
  [[nodiscard]] int64_t replay_version() const override;
  [[nodiscard]] std::optional<Counters> replay_counters() const override;
  void note_replay(const Counters& increase, c10::Device device) override;
  void move_gradients_to_fixed_sums();

  [[nodiscard]] bool has_other_ranks() const;
  void add_batch(const at::Tensor& loss, int64_t samples, const at::Tensor& count);
  void add_surplus(const at::Tensor& surplus);
  void backward(const at::Tensor& loss) const;
  [[nodiscard]] std::vector<at::Tensor> mean_gradients() const;
  [[nodiscard]] NamedTensors saved_gradients(const StateDict& window) const;

  OptimizerRef optimizer_;
  UpdateOptions options_;
  std::optional<LossScaler> scaler_;
  detail::Ref<Engine> engine_;
  /// Null on one rank.
  std::shared_ptr<detail::GradientSum> sum_;
  at::Tensor gradient_norm_;
  int64_t count_ = 0;
  int64_t pending_ = 0;
  /// Those of the window's batches that have ended, and those of the batch that has begun.
  int64_t samples_ = 0;
  int64_t batch_samples_ = 0;
  /// The terms of the window's losses, minus `samples_`, on the device. It is valid if a batch has had a count.
  at::Tensor surplus_;
  bool has_surplus_ = false;
  /// The samples that the window would hold if all its batches were like the first. Losses are weighted against this,
  /// so that a regular window needs no pass over the gradients to normalize them.
  int64_t expected_samples_ = 0;
  /// Under a replay, each window's gradients are summed in the same tensors, one per parameter. Otherwise it is empty.
  std::vector<at::Tensor> fixed_sums_;
  /// The batches since the phase began, and whether a step has ever brought more than one.
  int64_t batches_in_phase_ = 0;
  bool takes_several_batches_per_step_ = false;
};

namespace detail {
/// Why an optimizer's steps or rates cannot be part of a replay, if they cannot.
std::optional<std::string> replay_obstacle_of(const Optimizer& optimizer);

/// The engine's Update for that optimizer, or null.
const Update* update_of(const Engine& engine, const Optimizer& optimizer);
}  // namespace detail

}  // namespace kindling
