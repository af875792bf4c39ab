#include <kindling/metrics/classification.hpp>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

at::Tensor share_or_zero(const at::Tensor& part, const at::Tensor& whole) {
  return part.div(whole).where(whole.ne(0), 0);
}

at::Tensor pooled(const at::Tensor& matrices) {
  return (matrices.dim() == 3 ? matrices.sum(0) : matrices).to(at::kDouble);
}

}  // namespace

at::Tensor detail::ClassRatio::margins(const MetricState& state) const {
  at::Tensor kept = counts(state).to(at::kDouble);
  if (is_binary())
    return at::stack({kept.select(1, 1).sum(1), kept.select(2, 1).sum(1), kept.select(1, 1).select(1, 1)});
  if (ignore_index_ >= 0 && ignore_index_ < kept.size(1)) kept.select(1, *ignore_index_).zero_();
  return kept;
}

at::Tensor detail::ClassRatio::ratio(const MetricState& state, Shares shares, Averaging averaging) const {
  const at::Tensor each = averaging == Averaging::micro ? margins(state).sum(1) : margins(state);
  at::Tensor ratios =
      share_or_zero(each[2], each[0].mul(shares.target).add(each[1], shares.prediction).add(each[2], shares.hit));
  if (averaging == Averaging::micro || averaging == Averaging::per_class) return ratios;
  const at::Tensor weights = averaging == Averaging::weighted ? each[0] : each.sum(0).gt(0).to(at::kDouble);
  return share_or_zero(ratios.dot(weights), weights.sum());
}

FBetaScore::FBetaScore(double beta, Averaging averaging, const ClassificationOptions& options)
    : ClassRatio("FBetaScore", {beta * beta / (1 + beta * beta), 1 / (1 + beta * beta)}, averaging, options) {
  detail::require_not_negative("beta", beta);
}

at::Tensor ClassificationReport::score(const MetricState& state) const {
  const at::Tensor targets = margins(state)[0];
  const auto rows = [&](Averaging averaging, const at::Tensor& support) {
    return at::stack({ratio(state, {0, 1}, averaging), ratio(state, {1, 0}, averaging),
                      ratio(state, {0.5, 0.5}, averaging), support},
                     -1)
        .view({-1, 4});
  };
  return at::cat({rows(Averaging::per_class, targets), rows(Averaging::macro, targets.sum()),
                  rows(Averaging::weighted, targets.sum())});
}

std::string ClassificationReport::table(const Value& value, const std::vector<std::string>& class_names) {
  const at::Tensor rows = value.tensor();
  if (rows.dim() != 2 || rows.size(0) < 3 || rows.size(1) != 4)
    throw InputError("this is not a ClassificationReport's value");
  std::vector<std::string> names = class_names;
  names.resize(std::min<int64_t>(std::ssize(names), rows.size(0) - 2));
  while (std::ssize(names) < rows.size(0) - 2) names.push_back(std::to_string(names.size()));
  names.insert(names.end(), {"macro", "weighted"});
  const auto width = static_cast<int>(std::ranges::max(names, {}, &std::string::size).size());
  std::ostringstream text;
  text << std::string(width, ' ') << "  precision     recall         f1    targets\n" << std::fixed;
  for (int64_t row = 0; row < rows.size(0); ++row) {
    text << std::setw(width) << names[row];
    for (int64_t column = 0; column < 4; ++column)
      text << std::setw(11) << std::setprecision(column < 3 ? 4 : 0) << rows[row][column].item<double>();
    text << '\n';
  }
  return text.str();
}

at::Tensor CohenKappa::score(const MetricState& state) const {
  const at::Tensor observed = pooled(counts(state));
  const at::Tensor by_chance = observed.sum(1).outer(observed.sum(0)).div(observed.sum());
  const at::Tensor classes = at::arange(observed.size(0), at::kDouble);
  const at::Tensor distance = classes.unsqueeze(1).sub(classes).abs();
  const at::Tensor weights =
      weights_ == Disagreement::equal ? distance.sign() : distance.pow(weights_ == Disagreement::linear ? 1 : 2);
  return weights.mul(observed).sum().div(weights.mul(by_chance).sum()).neg().add(1);
}

at::Tensor MatthewsCorrelation::score(const MetricState& state) const {
  at::Tensor each = pooled(counts(state));
  if (is_binary()) each = at::stack({each.sum(1), each.sum(0), each.diagonal()});
  const at::Tensor samples = each[0].sum();
  const auto covariance = [&](const at::Tensor& agreed, const at::Tensor& a, const at::Tensor& b) {
    return agreed.mul(samples).sub(a.dot(b));
  };
  return share_or_zero(covariance(each[2].sum(), each[0], each[1]),
                       covariance(samples, each[0], each[0]).mul(covariance(samples, each[1], each[1])).sqrt());
}

}  // namespace kindling
