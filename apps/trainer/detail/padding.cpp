#include <kindling/apps/trainer/detail/padding.hpp>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/tensor.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/data/loader.hpp>
#include <kindling/engine/device/generators.hpp>

namespace kindling::trainer::detail {
namespace {

at::Tensor reduced_rows(const Column& column, at::Tensor (*reduce)(const at::Tensor&)) {
  const at::Tensor by_row = reduce(column.values.reshape({column.values.size(0), -1}));
  return column.subset.defined() ? by_row.index_select(0, column.subset) : by_row;
}

at::Tensor lengths_of(const Splits& splits) {
  return reduced_rows(splits.train[splits.task.mask], [](const at::Tensor& rows) { return rows.ne(0).sum(1); });
}

at::Tensor output_for(const Model& model, const Dataset& row, const Task& task, bool is_cut) {
  Loader loader(row, {.device = task.device, .mask = is_cut ? task.mask : "", .max_lengths = 0});
  const Output output = model.outputs(*loader.begin());
  return output[output.find("prediction") != nullptr ? "prediction" : "loss"].to(at::kDouble);
}

// Whether they agree on a row's own positions, but for rounding.
bool agree(at::Tensor cut, at::Tensor full, int64_t length) {
  for (int64_t d = 0; d < std::min(cut.dim(), full.dim()); ++d) {
    if (cut.size(d) == full.size(d)) continue;
    cut = cut.narrow(d, 0, std::min({cut.size(d), full.size(d), length}));
    full = full.narrow(d, 0, cut.size(d));
  }
  return cut.numel() == 0 || cut.sub(full).abs().max().le(full.abs().max().mul(1e-3).add(1e-6)).item<bool>();
}

}  // namespace

bool may_cut_padding(const Model& model, const Splits& splits) {
  const auto restore_generators = c10::make_scope_exit([saved = save_generators()] { load_generators(saved); });
  const EvaluationMode mode({model.module()});
  const at::NoGradGuard no_grad;
  // A last layer that starts at zero would hide all that comes before it.
  std::vector<at::Tensor> zeros;
  const auto restore_zeros = c10::make_scope_exit([&] {
    for (const at::Tensor& each : zeros) each.zero_();
  });
  for (const auto& [name, weight] : model.parameters()) {
    if (!weight.any().item<bool>()) zeros.push_back(weight.normal_(0, 0.02));
  }
  const at::Tensor lengths = lengths_of(splits);
  // The shortest row has the most padding. One of an odd length shows whether the model takes any length.
  const at::Tensor is_odd = lengths.remainder(2).eq(1).logical_and(lengths.gt(8));
  for (const at::Tensor& index : {lengths.argmin(), lengths.where(is_odd, lengths.max()).argmin()}) {
    const Dataset row = splits.train.select(index.view({1}));
    try {
      if (agree(output_for(model, row, splits.task, /*is_cut=*/true),
                output_for(model, row, splits.task, /*is_cut=*/false), lengths[index.item<int64_t>()].item<int64_t>()))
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
