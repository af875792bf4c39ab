#pragma once

#include <kindling/apps/trainer/task/splits.hpp>
#include <kindling/engine/base/model.hpp>

// Trial passes, which show how a model treats rows of tokens and their padding.
namespace kindling::trainer::detail {

/// Whether batches may be cut to their rows' lengths. If the model takes only the full length, or its output depends on
/// the padding, every row keeps the full length, so that no result depends on the batching. A warning tells of the
/// latter.
[[nodiscard]] bool may_cut_padding(const Model& model, const Splits& splits);

/// Throws if the padding token of text is only a guess, and the model's output depends on it.
void require_known_padding(const Model& model, const Splits& splits);

/// Throws if the task is to predict the next token, and the model's scores depend on later tokens.
void require_causal(const Model& model, const Splits& splits);

/// The first two training rows, and those that a model is the most likely to refuse: the longest, and if it is not made
/// to fit the data, those with the highest and the lowest of each column of integers.
[[nodiscard]] std::vector<int64_t> trial_rows(const Splits& splits, bool has_unchecked_ids);

}  // namespace kindling::trainer::detail
