#include <kindling/apps/trainer/detail/splits.hpp>

#include <limits>

#include <ATen/ops/_unique.h>
#include <ATen/ops/tensor.h>

#include <kindling/apps/trainer/detail/array_reader.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling::trainer::detail {
namespace {

at::Tensor as_rows(const at::Tensor& values) { return values.reshape({values.size(0), -1}); }

at::Tensor targets_of(const Table& table) {
  const Column& targets = table.rows["target"];
  return as_rows(targets.subset.defined() ? targets.values.index_select(0, targets.subset) : targets.values);
}

// Throws for the first element of `values` that the mask `wrong` marks. They begin at the row `first`.
void refuse(const at::Tensor& wrong, const at::Tensor& values, const std::string& origin, const char* what,
            const std::string& cause, int64_t first = 0) {
  if (!wrong.any().item<bool>()) return;
  const auto at = wrong.flatten().to(at::kByte).argmax().item<int64_t>();
  const at::Tensor value = values.flatten()[at];
  throw InputError(
      origin, ": the ", what, " of row ", first + at / (values.numel() / values.size(0)), " (counting from 0) is ",
      value.is_floating_point() ? c10::str(value.item<double>()) : c10::str(value.item<int64_t>()), ", ", cause);
}

void require_finite(const at::Tensor& values, const std::string& origin, const char* what, int64_t first = 0) {
  // A sum shows whether there is anything to look for, without a mask as large as the data.
  if (!values.is_floating_point() || values.sum().isfinite().item<bool>()) return;
  refuse(values.isfinite().logical_not(), values, origin, what, "but must be a finite float32 number", first);
}

bool is_binary(const at::Tensor& targets) { return targets.eq(0).logical_or(targets.eq(1)).all().item<bool>(); }
bool is_one_hot(const at::Tensor& targets) {
  return targets.size(1) > 1 && is_binary(targets) && targets.sum(1).eq(1).all().item<bool>();
}

TaskKind kind_of(const Data& data) {
  const at::Tensor targets = targets_of(data.train);
  if (data.classes) return TaskKind::multiclass;
  if (targets.is_floating_point() && !is_one_hot(targets)) return TaskKind::regression;
  if (targets.size(1) == 1 || is_one_hot(targets)) return TaskKind::multiclass;
  return is_binary(targets) ? TaskKind::binary : TaskKind::regression;
}

at::Tensor labels_in(const Table& table) {
  const at::Tensor targets = targets_of(table);
  if (is_one_hot(targets)) return targets.to(at::kByte).argmax(1);
  if (targets.size(1) != 1) {
    throw InputError(table.target_origin,
                     ": cross_entropy takes one label or one one-hot row per sample, but the targets have shape ",
                     table.rows["target"].values.sizes(), "; for several targets of 0 and 1 use the loss bce");
  }
  require_finite(targets, table.target_origin, "label");
  at::Tensor labels = targets.view(-1).to(at::kLong);
  refuse(labels.ne(targets.view(-1)), targets, table.target_origin, "label", "but must be a whole number");
  refuse(labels.lt(0), labels, table.target_origin, "label", "which is out of range: labels count from 0");
  return labels;
}

// One stray label, or a column of prices, would otherwise become thousands of empty classes.
int64_t count_classes(const Table& table) {
  if (const at::Tensor targets = targets_of(table); is_one_hot(targets)) return targets.size(1);
  const at::Tensor labels = labels_in(table);
  const auto highest = labels.max().item<int64_t>();
  const int64_t present = std::get<0>(at::_unique(labels)).numel();
  if (highest >= 2 && present <= highest / 2 + highest % 2) {
    refuse(labels.eq(highest), labels, table.target_origin, "label",
           c10::str("which looks out of range: there are only ", present, " different labels. If it is right, set ",
                    "data.classes; if the targets are quantities, set the loss to mse"));
  }
  if (present <= highest) {
    warn(c10::str(table.target_origin, ": the labels go up to ", highest, ", so there are ", highest + 1,
                  " classes, but only ", present, " occur"));
  }
  return std::max<int64_t>(2, highest + 1);
}

// Raises `counts` to cover the table's ids.
Column as_ids(const Table& table, std::vector<int64_t>& counts) {
  constexpr int64_t most_ids = 1'000'000'000;
  const Column& input = table.rows["input"];
  const at::Tensor& values = input.values;
  if (values.is_floating_point() || values.dim() != 2) {
    throw InputError(table.input_origin, ": this model takes columns of integer ids, but the input is ",
                     values.scalar_type(), " of shape ", values.sizes());
  }
  kindling::detail::for_each_piece(input, [&](const at::Tensor& rows, int64_t first) {
    const at::Tensor ids = rows.to(at::kLong);
    refuse(ids.lt(0).logical_or(ids.ge(most_ids)), ids, table.input_origin, "id",
           "but ids count from 0, and stay below a billion", first);
    const at::Tensor highest = ids.amax(0);
    for (size_t i = 0; i < counts.size(); ++i)
      counts[i] = std::max(counts[i], highest[static_cast<int64_t>(i)].item<int64_t>() + 1);
  });
  if (kindling::detail::is_mapped(values)) return {"input", values, at::kLong, 1, input.subset};
  return {.name = "input", .values = values.to(at::kLong), .subset = input.subset};
}

// For a source that has standardized its targets, and has not kept them as they were.
at::Tensor unstandardized(const at::Tensor& targets, const TargetMeaning& meaning) {
  const at::Tensor offsets = at::tensor(meaning.offsets, targets.options().dtype(at::kDouble));
  const at::Tensor raw = offsets.addcmul(targets.to(at::kDouble), at::tensor(meaning.scales, offsets.options()));
  // A 0 comes back from float32 as a tiny number, which a percentage error would divide by.
  return raw.masked_fill(raw.abs().le(offsets.abs().mul(std::numeric_limits<float>::epsilon())), 0);
}

Dataset checked(const Table& table, Task& task) {
  const Column& input = table.rows["input"];
  if (input.values.sizes().slice(1) != at::IntArrayRef(task.input_shape)) {
    throw InputError(table.input_origin, ": a sample has shape ", input.values.sizes().slice(1),
                     ", but one of the training data has shape ", at::IntArrayRef(task.input_shape));
  }
  if (input.values.is_floating_point()) {
    kindling::detail::for_each_piece(input, [&](const at::Tensor& rows, int64_t first) {
      require_finite(rows, table.input_origin, "input", first);
    });
  }

  const bool has_targets = kindling::detail::find_named(table.rows, "target") != nullptr;
  at::Tensor targets;
  if (has_targets && task.kind == TaskKind::multiclass) {
    targets = labels_in(table);
    refuse(targets.ge(task.outputs), targets, table.target_origin, "label",
           c10::str("which is out of range: the classes are 0 to ", task.outputs - 1));
  } else if (has_targets) {
    targets = targets_of(table).to(at::kFloat);
    if (targets.size(1) != task.outputs) {
      throw InputError(table.target_origin, ": it has ", targets.size(1),
                       " targets per row, but the training data has ", task.outputs);
    }
    require_finite(targets, table.target_origin, "target");
  }
  if (has_targets && task.kind == TaskKind::binary) {
    refuse(targets.ne(0).logical_and(targets.ne(1)), targets, table.target_origin, "label",
           "which is out of range: bce takes 0 and 1");
  }

  Dataset result;
  for (const Column& column : table.rows) {
    const bool is_ids = column.name == "input" && !task.id_counts.empty();
    result.add(column.name == "target" ? Column{"target", targets} : (is_ids ? as_ids(table, task.id_counts) : column));
  }
  using kindling::detail::raw_target;
  if (has_targets && !task.targets.scales.empty() && kindling::detail::find_named(result, raw_target) == nullptr)
    result.add({raw_target, unstandardized(targets, task.targets)});
  return result;
}

}  // namespace

Splits prepare(const Data& data, std::optional<TaskKind> kind, bool takes_ids, uint64_t seed) {
  if (!kind) kind = data.kind;
  if (takes_ids && !kind) kind = TaskKind::regression;
  if (data.train.rows.rows() == 0) throw InputError("there are no training rows");
  if (data.validation.fraction + data.test.fraction >= 1)
    throw InputError("validation and test leave no rows to train on");
  const at::Tensor& inputs = data.train.rows["input"].values;
  Task task{kind ? *kind : kind_of(data), inputs.sizes().slice(1).vec(), inputs.numel() / inputs.size(0),
            targets_of(data.train).size(1)};
  if (task.kind == TaskKind::multiclass) task.outputs = data.classes ? *data.classes : count_classes(data.train);

  task.targets = data.targets;
  task.id_counts = data.id_counts;
  task.zero_is_unknown = !data.id_counts.empty();
  if (takes_ids) task.id_counts.resize(task.inputs);

  Splits splits{{}, checked(data.train, task), {}, {}, data.reader, data.notes};
  if (!splits.reader) splits.reader = array_reader(splits.train["input"]);
  const auto all_rows = static_cast<double>(splits.train.rows());
  const auto hold_out = [&](const HeldOut& held_out) {
    if (held_out.table) return checked(*held_out.table, task);
    Dataset part;
    // Both fractions are of all the rows.
    const double share = held_out.fraction * all_rows / static_cast<double>(splits.train.rows());
    if (share > 0) std::tie(splits.train, part) = splits.train.split(share, seed);
    return part;
  };
  splits.test = hold_out(data.test);
  splits.validation = hold_out(data.validation);
  if (task.kind != TaskKind::multiclass)
    task.target_mean = splits.train["target"].values.mean(at::kDouble).item<double>();
  splits.task = task;
  return splits;
}

Dataset conform(const Table& table, const Task& task) {
  Task widened = task;
  Dataset rows = checked(table, widened);
  if (widened.id_counts != task.id_counts) {
    throw InputError(table.input_origin, ": the model has ", at::IntArrayRef(task.id_counts),
                     " ids, but these rows need ", at::IntArrayRef(widened.id_counts));
  }
  return rows;
}

}  // namespace kindling::trainer::detail
