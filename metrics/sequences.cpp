#include <kindling/metrics/sequences.hpp>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

// Predictions [N, 1, length] and references [N, references, length].
struct Sentences {
  explicit Sentences(const MetricInputs& inputs) {
    const at::Tensor& given = inputs[0];
    const at::Tensor& target = inputs[1];
    if (given.dim() != 2 || target.dim() < 2 || target.dim() > 3 || given.size(0) != target.size(0) ||
        given.is_floating_point() || target.is_floating_point()) {
      throw InputError(
          "expected integer token ids [N, length], and references [N, length] or [N, references, length], ", "but got ",
          given.scalar_type(), ' ', given.sizes(), " and ", target.scalar_type(), ' ', target.sizes());
    }
    predicted = given.to(at::kLong).unsqueeze(1);
    references = (target.dim() == 2 ? target.unsqueeze(1) : target).to(at::kLong);
    predicted_lengths = predicted.ge(0).sum(2);
    reference_lengths = references.ge(0).sum(2);
  }

  at::Tensor predicted;
  at::Tensor references;
  at::Tensor predicted_lengths;
  at::Tensor reference_lengths;
};

// Whether the n-gram at each place of `a` is the one at each place of `b`, as [N, references, places, places].
at::Tensor same_ngrams(const at::Tensor& a, const at::Tensor& b, int64_t n) {
  const auto padded = [n](const at::Tensor& ids) { return at::constant_pad_nd(ids, {0, n - 1}, -1); };
  const at::Tensor rows = padded(a).unsqueeze(3);
  const at::Tensor same_tokens = rows.eq(padded(b).unsqueeze(2)).logical_and_(rows.ge(0));
  at::Tensor same;
  for (int64_t shift = 0; shift < n; ++shift) {
    const at::Tensor shifted = same_tokens.narrow(2, shift, a.size(2)).narrow(3, shift, b.size(2));
    same = shift == 0 ? shifted : same.logical_and(shifted);
  }
  return same;
}

// [N, references, places]: whether a predicted n-gram is matched. Its k-th use is, if the reference has k of them.
at::Tensor matched_ngrams(const Sentences& sentences, int64_t n) {
  const at::Tensor use = same_ngrams(sentences.predicted, sentences.predicted, n).tril().sum(3);
  return use.le(same_ngrams(sentences.predicted, sentences.references, n).sum(3)).logical_and_(use.gt(0));
}

at::Tensor ngrams_in(const at::Tensor& lengths, int64_t n) { return lengths.sub(n - 1).clamp_min_(0); }

at::Tensor with_zero_first(const at::Tensor& row) { return at::constant_pad_nd(row, {1, 0}); }

// The usual table, a row at a time. A running maximum stands for the dependence on the cell to the left.
at::Tensor longest_common_subsequences(const Sentences& sentences) {
  const at::Tensor same = same_ngrams(sentences.predicted, sentences.references, 1);
  at::Tensor row = with_zero_first(sentences.references.mul(0));
  for (const at::Tensor& matches : same.unbind(2))
    row = std::get<0>(row.maximum(with_zero_first(row.slice(2, 0, -1).add(matches))).cummax(2));
  return row.select(2, -1);
}

at::Tensor edit_distances(const Sentences& sentences) {
  const at::Tensor columns = at::arange(sentences.references.size(2) + 1, sentences.references.options());
  at::Tensor row = with_zero_first(sentences.references.mul(0)).add_(columns);
  for (const at::Tensor& token : sentences.predicted.split(1, 2)) {
    const at::Tensor deleted = row.add(1);
    const at::Tensor replaced = row.slice(2, 0, -1).add(sentences.references.ne(token));
    const at::Tensor cheaper = at::cat({deleted.narrow(2, 0, 1), deleted.slice(2, 1).minimum(replaced)}, 2);
    row = std::get<0>(cheaper.sub(columns).cummin(2)).add_(columns).where(token.ge(0), row);
  }
  return row.gather(2, sentences.reference_lengths.unsqueeze(2));
}

}  // namespace

Bleu::Bleu(const BleuOptions& options) : Metric("Bleu", {"prediction", "target"}), options_(options) {
  detail::require_at_least("order", options.order, 1);
  if (options.averaging != Averaging::micro && options.averaging != Averaging::macro)
    throw InputError("BLEU's averaging is micro or macro");
}

void Bleu::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const Sentences sentences(inputs);
  const at::Tensor length = sentences.predicted_lengths.squeeze(1);
  std::vector<at::Tensor> columns;
  for (int64_t n = 1; n <= options_.order; ++n) columns.push_back(matched_ngrams(sentences, n).any(1).sum(1));
  for (int64_t n = 1; n <= options_.order; ++n) columns.push_back(ngrams_in(length, n));
  // Of two references that are equally close in length, the shorter counts.
  const at::Tensor& lengths = sentences.reference_lengths;
  const at::Tensor excess = lengths.sub(sentences.predicted_lengths);
  const at::Tensor distance = excess.abs().mul_(2).add_(excess.gt(0)).masked_fill_(lengths.eq(0), INT64_MAX);
  columns.push_back(lengths.gather(1, distance.argmin(1, /*keepdim=*/true)).squeeze(1));

  const at::Tensor counts = at::stack(columns, 1);
  state.shaped(counts_, counts.size(1)).add_(counts.sum(0));
  state.add(sentences_, counts.size(0));
  if (options_.averaging == Averaging::macro) state.add(total_, scores(counts).sum());
}

at::Tensor Bleu::scores(const at::Tensor& counts) const {
  const std::vector<at::Tensor> parts = counts.to(at::kDouble).split(options_.order, 1);
  const at::Tensor& matches = parts[0];
  const at::Tensor& ngrams = parts[1];
  at::Tensor precisions = matches.div(ngrams.clamp_min(1));
  if (options_.smoothing == BleuSmoothing::epsilon) precisions = matches.clamp_min(0.1).div(ngrams.clamp_min(1));
  if (options_.smoothing == BleuSmoothing::add_one)
    precisions = at::cat({precisions.narrow(1, 0, 1), matches.add(1).div(ngrams.add(1)).slice(1, 1)}, 1);
  const at::Tensor brevity = parts[2].squeeze(1).div(ngrams.select(1, 0)).neg_().add_(1).clamp_max_(0);
  return precisions.log().mean(1).add_(brevity).exp_().where(matches.select(1, 0).gt(0), 0);
}

Value Bleu::finish(const MetricState& state) const {
  if (options_.averaging == Averaging::macro) return mean(state, total_, sentences_);
  return Value(scores(state[counts_].unsqueeze(0))[0]);
}

Rouge::Rouge(const RougeOptions& options) : MeanMetric("Rouge"), options_(options) {
  detail::require_at_least("n", options.n.value_or(1), 1);
  if (!(options.alpha >= 0 && options.alpha <= 1)) throw InputError("alpha must be from 0 to 1, not ", options.alpha);
}

MeanMetric::Terms Rouge::terms(const MetricInputs& inputs) const {
  const Sentences sentences(inputs);
  const int64_t n = options_.n.value_or(1);
  const at::Tensor matches =
      (options_.n ? matched_ngrams(sentences, n).sum(2) : longest_common_subsequences(sentences)).to(at::kDouble);
  const at::Tensor predicted = ngrams_in(sentences.predicted_lengths, n).mul(sentences.reference_lengths.gt(0));
  const at::Tensor wanted = ngrams_in(sentences.reference_lengths, n);
  const auto reduced = [&](const at::Tensor& counts) {
    if (!options_.best_reference) return counts.sum(1, /*keepdim=*/true, at::kDouble);
    return counts.gather(1, matches.div(wanted.clamp_min(1)).argmax(1, /*keepdim=*/true)).to(at::kDouble);
  };
  const at::Tensor found = reduced(matches);
  return found.div(reduced(wanted).lerp(reduced(predicted), options_.alpha)).where(found.gt(0), 0);
}

void TokenErrorRate::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const Sentences sentences(inputs);
  if (sentences.references.size(1) != 1)
    throw InputError("it takes one reference for each prediction, but the target has shape ", inputs[1].sizes());
  state.add(edits_, edit_distances(sentences).sum());
  state.add(tokens_, sentences.reference_lengths.sum());
}

}  // namespace kindling
