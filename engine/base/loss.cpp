#include <kindling/engine/base/loss.hpp>

#include <algorithm>

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling {
namespace {

bool same_but_for_last_one(at::IntArrayRef a, at::IntArrayRef b) {
  if (a.size() < b.size()) std::swap(a, b);
  return a == b || (a.size() == b.size() + 1 && a.back() == 1 && a.slice(0, b.size()) == b);
}

// Half precision cannot hold the square of 300, so a loss is taken in float32 at least.
at::Tensor widened(const at::Tensor& prediction) {
  return at::isReducedFloatingType(prediction.scalar_type()) ? prediction.to(at::kFloat) : prediction;
}

template <class Loss>
at::Tensor elementwise(const at::Tensor& prediction, const at::Tensor& target, Loss loss) {
  const at::Tensor wide = widened(prediction);
  const at::Tensor matched = detail::shaped_like(wide, target);
  return loss(wide, matched.scalar_type() == wide.scalar_type() ? matched : matched.to(wide.scalar_type()));
}

at::Tensor count_labels(const at::Tensor& labels) { return labels.to(at::kLong).ne(detail::ignored_label).sum(); }

// Integers with a score per class for each. A user's loss may have the classes last, or the tokens flattened.
bool are_labels(const at::Tensor& target, const at::Tensor& prediction) {
  if (!at::isIntegralType(target.scalar_type(), /*includeBool=*/false)) return false;
  if (!prediction.defined()) return true;
  if (prediction.dim() < 2) return false;
  const auto has_classes_in = [&](int64_t dimension) {
    return prediction.size(dimension) > 1 && target.numel() * prediction.size(dimension) == prediction.numel();
  };
  return has_classes_in(1) || has_classes_in(-1);
}

// The scores, and the labels or the probabilities, as LibTorch takes them.
std::pair<at::Tensor, at::Tensor> for_cross_entropy(const at::Tensor& prediction, const at::Tensor& target) {
  if (!target.is_floating_point()) {
    const auto [scores, labels] = detail::as_rows_if_classes_last(prediction, detail::labels_for(prediction, target));
    return {widened(scores), labels.scalar_type() == at::kLong ? labels : labels.to(at::kLong)};
  }
  if (prediction.sizes() != target.sizes()) {
    throw InputError("cross_entropy takes integer labels, or probabilities of the prediction's shape ",
                     prediction.sizes(), ", but the target is ", target.scalar_type(), " of shape ", target.sizes());
  }
  const at::Tensor scores = widened(prediction);
  return {scores, target.to(scores.scalar_type())};
}

// Marks a loss with settings as one of ours.
struct ConfiguredLoss {
  LossFunction function;

  at::Tensor operator()(const at::Tensor& prediction, const at::Tensor& target) const {
    return function(prediction, target);
  }
};

}  // namespace

bool detail::is_function(const LossFunction& loss, decltype(&loss::mse) function) {
  const auto* held = loss.target<decltype(function)>();
  return held != nullptr && *held == function;
}

bool detail::is_bundled(const LossFunction& loss) {
  const auto functions = {&loss::mse, &loss::l1, &loss::huber, &loss::bce, &loss::cross_entropy, &cross_entropy_of_all};
  return !loss || loss.target<ConfiguredLoss>() != nullptr ||
         std::ranges::any_of(functions, [&](auto function) { return is_function(loss, function); });
}

detail::CountedLoss detail::counted_loss(const LossFunction& loss, const at::Tensor& prediction,
                                         const at::Tensor& target) {
  const bool counts_itself = is_function(loss, loss::cross_entropy);
  const at::Tensor mean = counts_itself ? cross_entropy_of_all(prediction, target) : loss(prediction, target);
  return is_function(loss, cross_entropy_of_all) ? CountedLoss{mean} : counted_mean(mean, prediction, target);
}

detail::CountedLoss detail::counted_mean(const at::Tensor& mean, const at::Tensor& prediction,
                                         const at::Tensor& target) {
  if (!are_labels(target, prediction) || !mean.defined()) return {mean};
  const at::Tensor count = count_labels(target);
  return {mean.masked_fill(count.eq(0), 0), count};
}

at::Tensor detail::shaped_like(const at::Tensor& prediction, const at::Tensor& target) {
  if (prediction.sizes() == target.sizes()) return target;
  if (!same_but_for_last_one(prediction.sizes(), target.sizes())) {
    throw InputError("the prediction has shape ", prediction.sizes(), ", but the target has shape ", target.sizes());
  }
  return target.reshape(prediction.sizes());
}

at::Tensor detail::labels_for(const at::Tensor& scores, const at::Tensor& labels) {
  c10::SmallVector<int64_t, 5> shape(scores.sizes().begin(), scores.sizes().end());
  if (shape.size() >= 2) shape.erase(shape.begin() + 1);
  if (scores.dim() < 2 || !same_but_for_last_one(shape, labels.sizes())) {
    throw InputError("expected scores [N, classes, ...] and labels [N, ...], but the prediction has shape ",
                     scores.sizes(), " and the target has shape ", labels.sizes());
  }
  return labels.dim() == std::ssize(shape) ? labels : labels.reshape(shape);
}

std::pair<at::Tensor, at::Tensor> detail::as_rows_if_classes_last(const at::Tensor& scores, const at::Tensor& labels) {
  if (scores.dim() < 3 || scores.stride(1) != 1) return {scores, labels};
  return {scores.movedim(1, -1).flatten(0, -2), labels.flatten()};
}

at::Tensor loss::mse(const at::Tensor& prediction, const at::Tensor& target) {
  return elementwise(prediction, target, [](const auto& p, const auto& t) { return at::mse_loss(p, t); });
}

at::Tensor loss::l1(const at::Tensor& prediction, const at::Tensor& target) {
  return elementwise(prediction, target, [](const auto& p, const auto& t) { return at::l1_loss(p, t); });
}

at::Tensor loss::huber(const at::Tensor& prediction, const at::Tensor& target) {
  return elementwise(prediction, target, [](const auto& p, const auto& t) { return at::huber_loss(p, t); });
}

at::Tensor loss::bce(const at::Tensor& prediction, const at::Tensor& target) {
  return elementwise(prediction, target,
                     [](const auto& p, const auto& t) { return at::binary_cross_entropy_with_logits(p, t); });
}

at::Tensor loss::cross_entropy(const at::Tensor& prediction, const at::Tensor& target) {
  return detail::counted_loss(cross_entropy, prediction, target).mean;
}

at::Tensor detail::cross_entropy_of_all(const at::Tensor& prediction, const at::Tensor& target) {
  const auto [scores, truth] = for_cross_entropy(prediction, target);
  return at::cross_entropy_loss(scores, truth);
}

LossFunction loss::weighted_cross_entropy(at::Tensor weights) { return smoothed_cross_entropy(0, std::move(weights)); }

LossFunction loss::smoothed_cross_entropy(double label_smoothing, at::Tensor weights) {
  detail::require_fraction("label_smoothing", label_smoothing);
  return ConfiguredLoss{
      [label_smoothing, by_class = std::move(weights)](const at::Tensor& prediction, const at::Tensor& target) {
        const auto [scores, truth] = for_cross_entropy(prediction, target);
        if (by_class.defined() && by_class.sizes() != at::IntArrayRef{scores.size(1)})
          throw InputError("there are ", scores.size(1), " classes, but the weights have shape ", by_class.sizes());
        const at::Tensor sum =
            at::cross_entropy_loss(scores, truth, by_class.defined() ? by_class.to(scores.scalar_type()) : by_class,
                                   at::Reduction::Sum, detail::ignored_label, label_smoothing);
        return truth.is_floating_point() ? sum.div(scores.numel() / scores.size(1))
                                         : sum.div(count_labels(truth).clamp_min_(1));
      }};
}

LossFunction loss::weighted_bce(at::Tensor weights) {
  if (weights.dim() == 0 || weights.size(0) != 2)
    throw InputError("bce takes weights of shape [2] or [2, targets], not ", weights.sizes());
  return ConfiguredLoss{
      [of_zero = weights[0], of_one = weights[1]](const at::Tensor& prediction, const at::Tensor& target) {
        return elementwise(prediction, target, [&](const at::Tensor& p, const at::Tensor& t) {
          return at::binary_cross_entropy_with_logits(p, t, t.mul(of_one.sub(of_zero)).add(of_zero));
        });
      }};
}

}  // namespace kindling
