#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

namespace kindling {

/// Returns the mean loss over a batch's samples, as a 0-dim tensor. Where the target is integer labels, the mean is
/// over those that are not -100.
using LossFunction = std::function<at::Tensor(const at::Tensor& prediction, const at::Tensor& target)>;

/// The built-in losses. They accept `[N, 1]` against `[N]`. Any other shape mismatch throws, and is not broadcast.
namespace loss {

at::Tensor mse(const at::Tensor& prediction, const at::Tensor& target);
at::Tensor l1(const at::Tensor& prediction, const at::Tensor& target);
/// The Huber loss, with a delta of 1.
at::Tensor huber(const at::Tensor& prediction, const at::Tensor& target);
/// Takes logits `[N, C, ...]`, and either integer labels `[N, ...]` or probabilities of the logits' shape. The label
/// -100 is ignored. If every label is -100, the loss is 0.
at::Tensor cross_entropy(const at::Tensor& prediction, const at::Tensor& target);
/// Binary cross-entropy. Takes logits, and targets between 0 and 1.
at::Tensor bce(const at::Tensor& prediction, const at::Tensor& target);

// These multiply each sample's loss by its class's weight, and take the plain mean. LibTorch's would divide by the
// batch's total weight, and so depend on the batching. The weights must be on the logits' device.

/// `weights` has one weight per class.
[[nodiscard]] LossFunction weighted_cross_entropy(at::Tensor weights);
/// Takes that share of each label's probability, and spreads it evenly over all classes. `weights` are optional.
[[nodiscard]] LossFunction smoothed_cross_entropy(double label_smoothing, at::Tensor weights = {});
/// Binary cross-entropy. `weights` has the weights of class 0 and class 1, as `[2]` or `[2, targets]`.
[[nodiscard]] LossFunction weighted_bce(at::Tensor weights);

}  // namespace loss

namespace detail {

/// `loss::cross_entropy` for labels of which none is -100. It spares a small model the kernels that count them.
at::Tensor cross_entropy_of_all(const at::Tensor& prediction, const at::Tensor& target);

struct CountedLoss {
  at::Tensor mean;
  /// The labels that count, as a 0-dim int64 tensor. Undefined if the loss is a mean over the samples.
  at::Tensor count{};
};

/// A batch's loss, which is 0 if no label counts.
CountedLoss counted_loss(const LossFunction& loss, const at::Tensor& prediction, const at::Tensor& target);
/// The same for a loss that is computed already. `prediction` may be undefined.
CountedLoss counted_mean(const at::Tensor& mean, const at::Tensor& prediction, const at::Tensor& target);
/// `target` in the shape of `prediction`, if the two differ at most by a last dimension of 1. Throws otherwise.
at::Tensor shaped_like(const at::Tensor& prediction, const at::Tensor& target);
/// `labels` in the shape that goes with `scores`, which have the classes in dimension 1. Throws if there is none.
at::Tensor labels_for(const at::Tensor& scores, const at::Tensor& labels);
/// Scores `[N, C, ...]` and their labels as `[rows, C]` and `[rows]`, if the classes are last in memory, as a language
/// model's are. LibTorch would otherwise copy all the scores, and then take its slower kernels.
std::pair<at::Tensor, at::Tensor> as_rows_if_classes_last(const at::Tensor& scores, const at::Tensor& labels);

/// Whether it holds that very function.
[[nodiscard]] bool is_function(const LossFunction& loss, decltype(&loss::mse) function);
/// Whether it is one of `kindling::loss`, or null.
[[nodiscard]] bool is_bundled(const LossFunction& loss);
}  // namespace detail

}  // namespace kindling
