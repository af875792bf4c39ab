#include <kindling/apps/trainer/job/padding.hpp>

#include <algorithm>
#include <set>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <c10/util/ScopeExit.h>
#include <torch/nn/module.h>

#include <kindling/apps/trainer/sources/text_reader.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/loader.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::trainer::detail {
namespace {

at::Tensor reduced_rows(const Column& column, at::Tensor (*reduce)(const at::Tensor&)) {
  std::vector<at::Tensor> pieces;
  kindling::detail::for_each_piece(column, [&](const at::Tensor& rows, int64_t /*first*/) {
    pieces.push_back(reduce(rows.reshape({rows.size(0), -1})));
  });
  return at::cat(pieces);
}

at::Tensor lengths_of(const Splits& splits) {
  const Column& mask = splits.train[splits.task.mask];
  return mask.ragged ? mask.ragged->lengths
                     : reduced_rows(mask, [](const at::Tensor& rows) { return rows.ne(0).sum(1); });
}

// Each field whose second dimension is `width` keeps its first places.
Batch shortened_to(int64_t length, const Batch& batch, int64_t width) {
  Batch cut;
  for (const Field& field : batch) {
    const bool is_sequence = field.tensor.dim() > 1 && field.tensor.size(1) == width;
    cut.set({field.name, is_sequence ? field.tensor.slice(1, 0, length) : field.tensor});
  }
  return cut;
}

Batch batch_of_row(const Splits& splits, const at::Tensor& index, bool is_cut) {
  const Task& task = splits.task;
  Loader loader(splits.train.select(index.view({1})),
                {.device = task.device, .mask = is_cut ? task.mask : "", .max_lengths = 0});
  Batch batch;
  const auto first = loader.begin();
  for (const Field& field : *first) batch.set({field.name, field.as_tensor().clone()});
  return batch;
}

// Each pass starts from the same state, and leaves the model and the random generators as they were.
at::Tensor trial_output(const Model& model, const Batch& batch) {
  const EvaluationMode mode({model.module()});
  const at::NoGradGuard no_grad;
  std::vector<std::pair<at::Tensor, at::Tensor>> before;
  const auto restore = c10::make_scope_exit([&, generators = save_generators()] {
    for (const auto& [tensor, values] : before) tensor.copy_(values);
    load_generators(generators);
  });
  for (const at::Tensor& buffer : model.module() ? model.module()->buffers() : std::vector<at::Tensor>()) {
    if (buffer.is_non_overlapping_and_dense()) before.emplace_back(buffer, buffer.clone());
  }
  // A last layer that starts at zero would hide all that comes before it.
  for (const auto& [name, weight] : model.parameters()) {
    if (weight.flatten().slice(0, 0, 64).any().item<bool>() || weight.any().item<bool>()) continue;
    before.emplace_back(weight, weight.clone());
    weight.normal_(0, 0.02);
  }
  const kindling::detail::OwnKernels kernels(/*on=*/true);
  const Output output = model.outputs(batch);
  const at::Tensor& result = output[output.find("prediction") != nullptr ? "prediction" : "loss"];
  constexpr int64_t most_classes = 1024;  // Some of a vocabulary's scores show as much as all.
  return (result.dim() == 3 ? result.slice(1, 0, most_classes) : result).clone();
}

// The share of the largest output by which passes of different shapes may differ.
double rounding_of(const Model& model, const at::Tensor& output) {
  const auto is_narrow = [](const at::Tensor& tensor) { return at::isReducedFloatingType(tensor.scalar_type()); };
  return is_narrow(output) || std::ranges::any_of(model.parameters(), is_narrow, &NamedTensor::tensor) ? 5e-2 : 1e-3;
}

bool are_near(const at::Tensor& first, const at::Tensor& second, double share) {
  if (first.numel() == 0) return true;
  // A model may rule out some classes with a score of minus infinity.
  const at::Tensor a = first.to(at::kDouble).nan_to_num(std::nullopt, 0, 0);
  const at::Tensor b = second.to(at::kDouble).nan_to_num(std::nullopt, 0, 0);
  return a.sub(b).abs().max().le(b.abs().max().mul(share).add(share * 1e-3)).item<bool>();
}

// Whether a row gives the same at its own positions with and without its padding, but for rounding.
bool ignores_padding(const Model& model, const Batch& without, const Batch& with, int64_t length) {
  at::Tensor cut = trial_output(model, without);
  at::Tensor full = trial_output(model, with);
  for (int64_t d = 0; d < std::min(cut.dim(), full.dim()); ++d) {
    if (cut.size(d) == full.size(d)) continue;
    cut = cut.narrow(d, 0, std::min({cut.size(d), full.size(d), length}));
    full = full.narrow(d, 0, cut.size(d));
  }
  return are_near(cut, full, rounding_of(model, full));
}

// Ids that differ from these, and that any vocabulary with these has too.
at::Tensor other_tokens(const at::Tensor& ids) { return ids.sub(1).abs(); }

// Passes of one shape round alike, unless the model routes its tokens.
constexpr double rounding_of_one_shape = 1e-5;
// So many tokens, or so much padding, show as much as more would.
constexpr int64_t trial_length = 128;

}  // namespace

void require_known_padding(const Model& model, const Splits& splits) {
  const auto* reader = dynamic_cast<const TextReader*>(splits.reader.get());
  if (reader == nullptr || reader->encoding.settings().padding) return;
  if (const TextTask task = reader->encoding.settings().task; task != TextTask::label && task != TextTask::number)
    return;
  // Even if no training row is padded, one that is predicted may be.
  const at::Tensor lengths = lengths_of(splits);
  const int64_t length = std::min(lengths.min().item<int64_t>(), reader->encoding.settings().max_length - 1);
  Batch padded = batch_of_row(splits, lengths.argmin(), /*is_cut=*/false);
  padded["input"].slice(1, length).fill_(reader->encoding.padding());
  padded[TextEncoding::mask].slice(1, length).zero_();
  Batch other = padded;
  other.set({"input", padded["input"].where(padded[TextEncoding::mask].ne(0), other_tokens(padded["input"]))});
  if (are_near(trial_output(model, other), trial_output(model, padded), rounding_of_one_shape)) return;

  // The guess is right after all if the model takes it for no text.
  try {
    if (ignores_padding(model, shortened_to(length, padded, padded["input"].size(1)), padded, length)) return;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a model of one length cannot show that.
  }
  throw InputError(
      "the model's output depends on the token that rows are padded with, and neither the model's file nor ",
      "a tokenizer_config.json names it; set data.pad_token");
}

void require_causal(const Model& model, const Splits& splits) {
  const Task& task = splits.task;
  if (!task.has_targets || !task.targets.is_next_token) return;
  const auto count_labels = [](const at::Tensor& rows) { return rows.ge(0).sum(1); };
  Batch row = batch_of_row(splits, reduced_rows(splits.train["labels"], count_labels).argmax(), task.cuts_padding);
  const bool is_ragged = splits.train["labels"].ragged.has_value();
  if (is_ragged && task.cuts_padding) row = shortened_to(trial_length, row, row["labels"].size(1));
  const at::Tensor& labels = row["labels"];
  const at::Tensor places = at::arange(labels.size(1), labels.options());
  const auto last = places.mul(is_ragged ? row[task.mask].ne(0) : labels.ge(0)).max().item<int64_t>();
  const at::Tensor scores = trial_output(model, row);  // [1, vocabulary, length]
  for (const int64_t first : std::set<int64_t>{1, last / 2, last}) {
    if (first == 0 || first > last) continue;
    Batch changed = row;
    for (const Field& field : row) {
      const at::Tensor& ids = field.tensor;
      if (field.name == task.mask || field.name == "labels" || ids.sizes() != labels.sizes()) continue;
      if (ids.eq(labels).logical_or(labels.lt(0)).all().item<bool>())
        changed.set({field.name, ids.where(places.lt(first), other_tokens(ids))});
    }
    if (are_near(trial_output(model, changed).slice(2, 0, first), scores.slice(2, 0, first), rounding_of_one_shape))
      continue;
    throw InputError(
        "next-token prediction needs a causal model, but this one sees the tokens that it is to predict: its ",
        "scores changed when only later tokens did. Export a causal model, or set data.target to classify the texts");
  }
}

bool may_cut_padding(const Model& model, const Splits& splits) {
  const at::Tensor lengths = lengths_of(splits);
  // The shortest row has the most padding. One of an odd length shows whether the model takes any length.
  const at::Tensor is_odd = lengths.remainder(2).eq(1).logical_and(lengths.gt(8));
  for (const at::Tensor& index : {lengths.argmin(), lengths.where(is_odd, lengths.max()).argmin()}) {
    try {
      const auto length = lengths[index.item<int64_t>()].item<int64_t>();
      const Batch padded = batch_of_row(splits, index, /*is_cut=*/false);
      const int64_t width = padded[splits.task.mask].size(1);
      const bool is_ragged = splits.train[splits.task.mask].ragged.has_value();
      if (ignores_padding(model, batch_of_row(splits, index, /*is_cut=*/true),
                          is_ragged ? shortened_to(length + trial_length, padded, width) : padded, length))
        continue;
      warn(c10::str("the model's output depends on the padding, so every row is padded to the full length, which is ",
                    "slower; let the model take and use \"", splits.task.mask, '"'));
      return false;
    } catch (const std::exception&) {
      return false;  // If the full length fails too, the trial batch says why.
    }
  }
  return true;
}

std::vector<int64_t> trial_rows(const Splits& splits, bool has_unchecked_ids) {
  std::vector<int64_t> rows{0};
  if (splits.train.rows() > 1) rows.push_back(1);
  if (!splits.task.mask.empty()) rows.push_back(lengths_of(splits).argmax().item<int64_t>());
  for (const Column& column : splits.train) {
    if (!has_unchecked_ids || column.dtype != at::kLong || column.values.element_size() == 1) continue;
    rows.push_back(reduced_rows(column, [](const at::Tensor& ids) { return ids.amax(1); }).argmax().item<int64_t>());
    rows.push_back(reduced_rows(column, [](const at::Tensor& ids) { return ids.amin(1); }).argmin().item<int64_t>());
  }
  return rows;
}

}  // namespace kindling::trainer::detail
