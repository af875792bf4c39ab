#include <kindling/apps/trainer/task/splits.hpp>

#include <limits>

#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/apps/trainer/task/bad_values.hpp>
#include <kindling/apps/trainer/task/targets.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/text/tasks/detail/token_rows.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::find_named;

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

std::vector<int64_t> sample_shape(const Column& column) { return at::IntArrayRef(column.shape()).slice(1).vec(); }

void require_same_shape(const Table& table, const Task& task) {
  std::vector<int64_t> shape = sample_shape(first_input(table.rows, task.mask));
  if (!task.mask.empty() && !shape.empty() && !task.input_shape.empty()) shape[0] = task.input_shape[0];
  if (shape == task.input_shape) return;
  throw InputError(table.input_origin, ": a sample has shape ", at::IntArrayRef(shape),
                   ", but one of the training data has shape ", at::IntArrayRef(task.input_shape));
}

Column checked_input(Column column, const Table& table, bool is_for_exported) {
  if (column.values.is_floating_point()) {
    const bool is_plain = column.name == "input" || column.name == "target";
    kindling::detail::for_each_piece(column, [&](const at::Tensor& rows, int64_t first) {
      require_finite(rows, table.input_origin, is_plain ? column.name : "input \"" + column.name + '"', first);
    });
  } else if (is_for_exported && column.divisor == 1 && column.dtype == at::kFloat) {
    column.dtype = at::kLong;  // Such a model converts its inputs itself, and may need integers.
  }
  return column;
}

Dataset checked(const Table& table, Task& task, bool is_for_exported) {
  using kindling::detail::raw_target;
  require_same_shape(table, task);
  Dataset result;
  for (const Column& column : table.rows) {
    if (column.name == "target" && task.has_targets) {
      Column targets = checked_targets(table, task);
      if (task.targets.is_next_token && targets.ragged) {
        kindling::detail::add_next_tokens(targets, result);
        continue;
      }
      if (task.targets.is_next_token) {
        // Hugging Face's models shift their "labels" themselves.
        result.add({"labels", targets.values, targets.dtype});
        targets.values = next_labels(targets);
      }
      result.add(std::move(targets));
    } else if (column.name == "input" && !task.id_counts.empty()) {
      result.add(as_ids(table, task.id_counts));
    } else {
      // What else a user's source delivers for a user's model is theirs to check.
      const bool is_input = column.name == "input" || (is_for_exported && column.name != raw_target);
      result.add(is_input ? checked_input(column, table, is_for_exported) : column);
    }
  }
  const Column* targets = find_named(result, "target");
  if (targets != nullptr && !task.targets.scales.empty() && find_named(result, raw_target) == nullptr)
    result.add({raw_target, unstandardized(targets->values, task.targets)});
  return result;
}

void require_same_columns(const Table& table, const Table& training) {
  for (const Column& column : training.rows) {
    if (column.name != kindling::detail::raw_target && find_named(table.rows, column.name) == nullptr)
      throw InputError(table.input_origin, ": the training data has \"", column.name, "\", and this data needs it too");
  }
}

}  // namespace

const Column& first_input(const Dataset& rows, const std::string& mask) {
  const auto is_input = [&](const Column& column) { return column.name != "target" && column.name != mask; };
  const auto first = std::ranges::find_if(rows, is_input);
  return first == rows.end() || find_named(rows, "input") != nullptr ? rows["input"] : *first;
}

Splits prepare(const Data& data, const DataRequest& request) {
  if (data.train.rows.rows() == 0) throw InputError("there are no training rows");
  if (data.validation.fraction + data.test.fraction >= 1)
    throw InputError("validation and test leave no rows to train on");
  const std::vector<int64_t> shape = sample_shape(first_input(data.train.rows, data.mask));
  Task task{TaskKind::regression, shape, c10::multiply_integers(shape), 0};
  task.mask = data.mask;
  task.category_rows = data.category_rows;
  settle_targets(data, request, task);
  task.id_counts = data.id_counts;
  task.zero_is_unknown = !data.id_counts.empty();
  if (request.takes_ids) task.id_counts.resize(task.inputs);

  const bool is_for_exported = request.model.has_value();
  Splits splits{{}, checked(data.train, task, is_for_exported), {}, {}, data.reader, data.notes, request.has_own_loss};
  if (!splits.reader) splits.reader = array_reader(first_input(splits.train, task.mask));
  const auto all_rows = static_cast<double>(splits.train.rows());
  const auto hold_out = [&](const HeldOut& held_out) {
    Dataset part;
    if (held_out.table) {
      if (is_for_exported) require_same_columns(*held_out.table, data.train);
      return checked(*held_out.table, task, is_for_exported);
    }
    // Both fractions are of all the rows.
    const double share = held_out.fraction * all_rows / static_cast<double>(splits.train.rows());
    if (share > 0) std::tie(splits.train, part) = splits.train.split(share, request.seed);
    return part;
  };
  splits.test = hold_out(data.test);
  splits.validation = hold_out(data.validation);
  if (task.has_targets && task.kind != TaskKind::multiclass)
    task.target_mean =
        sum_over_rows(splits.train["target"]).mean().item<double>() / static_cast<double>(splits.train.rows());
  splits.task = task;
  splits.validates_on_share =
      !data.validation.table || data.validation.table->input_origin.name == data.train.input_origin.name;
  if (const Column* target = find_named(data.train.rows, "target")) splits.target_shape = sample_shape(*target);
  splits.validates_on_latest = data.validates_on_latest;
  return splits;
}

Dataset conform(const Table& table, const Task& task, bool is_for_exported) {
  Task widened = task;
  Dataset rows = checked(table, widened, is_for_exported);
  if (widened.id_counts != task.id_counts) {
    throw InputError(table.input_origin, ": the model has ", at::IntArrayRef(task.id_counts),
                     " ids, but these rows need ", at::IntArrayRef(widened.id_counts));
  }
  return rows;
}

}  // namespace kindling::trainer::detail
