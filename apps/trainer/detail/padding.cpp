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

}  // namespace

bool may_cut_padding(const Model& model, const Splits& splits) {
  const at::Tensor lengths = lengths_of(splits);
  const Dataset shortest = splits.train.select(lengths.argmin().view({1}));
  const auto restore_generators = c10::make_scope_exit([saved = save_generators()] { load_generators(saved); });
  const EvaluationMode mode({model.module()});
  const at::NoGradGuard no_grad;
  const auto output_with = [&](const std::string& mask) {
    Loader loader(shortest, {.device = splits.task.device, .mask = mask});
    const Output output = model.outputs(*loader.begin());
    return output[output.find("prediction") != nullptr ? "prediction" : "loss"].to(at::kDouble);
  };
  at::Tensor cut;
  at::Tensor full;
  try {
    cut = output_with(splits.task.mask);
    full = output_with("");
  } catch (const std::exception&) {
    return false;  // If the full length fails too, the trial batch says why.
  }
  for (int64_t d = 0; d < std::min(cut.dim(), full.dim()); ++d) {
    if (cut.size(d) == full.size(d)) continue;
    cut = cut.narrow(d, 0, std::min(cut.size(d), lengths.min().item<int64_t>()));
    full = full.narrow(d, 0, cut.size(d));
  }
  if (cut.numel() == 0 || cut.sub(full).abs().max().le(full.abs().max().mul(1e-3).add(1e-6)).item<bool>()) return true;
  warn(c10::str(
      "the model's output depends on the padding, so every row is padded to the full length, which is slower; ",
      "let the model take and use \"", splits.task.mask, '"'));
  return false;
}

std::vector<int64_t> extreme_rows(const Splits& splits) {
  const at::Tensor highest =
      reduced_rows(first_input(splits.train, splits.task.mask), [](const at::Tensor& rows) { return rows.amax(1); });
  return {lengths_of(splits).argmax().item<int64_t>(), highest.to(at::kDouble).argmax().item<int64_t>()};
}

}  // namespace kindling::trainer::detail
