#include <kindling/apps/trainer/task/targets.hpp>

#include <algorithm>
#include <cctype>
#include <set>

#include <ATen/ops/_unique.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <kindling/apps/trainer/task/bad_values.hpp>
#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::ignored_label;

// Some rows of a table, whose targets may be too many to have at once.
struct Piece {
  [[nodiscard]] at::Tensor operator[](std::string_view name) const {
    return kindling::detail::piece_of(table.rows[name], first, count);
  }
  // With a row per sample.
  [[nodiscard]] at::Tensor targets() const {
    const at::Tensor values = (*this)["target"];
    return values.reshape({values.size(0), -1});
  }
  void refuse(const at::Tensor& wrong, const at::Tensor& labels, const std::string& cause) const {
    detail::refuse(wrong, labels, table.target_origin, "label", cause, first);
  }

  const Table& table;
  int64_t first;
  int64_t count;
};

std::vector<Piece> pieces_of(const Table& table) {
  const int64_t step = kindling::detail::rows_per_piece(table.rows["target"]);
  std::vector<Piece> pieces;
  for (int64_t first = 0; first < table.rows.rows(); first += step) pieces.push_back({table, first, step});
  return pieces;
}

int64_t targets_per_row(const Table& table) {
  return c10::multiply_integers(table.rows["target"].values.sizes().slice(1));
}

// One sample's, without its dimensions of size 1.
std::vector<int64_t> target_shape_of(const Table& table) {
  std::vector<int64_t> shape = table.rows["target"].values.sizes().slice(1).vec();
  std::erase(shape, 1);
  return shape;
}

// A size of -1 fits any.
bool sizes_fit(at::IntArrayRef first, at::IntArrayRef second) {
  return std::ranges::equal(first, second, [](int64_t a, int64_t b) { return a == b || a == -1 || b == -1; });
}

bool is_binary(const Table& table) {
  return std::ranges::all_of(pieces_of(table), [](const Piece& piece) {
    const at::Tensor targets = piece.targets();
    return targets.eq(0).logical_or(targets.eq(1)).all().item<bool>();
  });
}

bool is_one_hot(const Table& table) {
  const auto has_one_each = [](const Piece& piece) { return piece.targets().sum(1).eq(1).all().item<bool>(); };
  return targets_per_row(table) > 1 && std::ranges::all_of(pieces_of(table), has_one_each) && is_binary(table);
}

TaskKind kind_of(const Data& data, bool has_fixed_outputs) {
  if (data.classes || is_one_hot(data.train)) return TaskKind::multiclass;
  if (data.train.rows["target"].values.is_floating_point()) return TaskKind::regression;
  if (targets_per_row(data.train) == 1 && !has_fixed_outputs) return TaskKind::multiclass;
  return is_binary(data.train) ? TaskKind::binary : TaskKind::regression;
}

// The classes, if the model returns a score per class for each target.
std::optional<int64_t> classes_of_model(const DataRequest& request, const Table& table) {
  if (!request.model || !request.model->prediction_shape) return std::nullopt;
  const std::vector<int64_t>& scores = *request.model->prediction_shape;
  const auto dimension = class_dimension(scores, target_shape_of(table));
  return dimension && scores[*dimension] > 1 ? std::optional(scores[*dimension]) : std::nullopt;
}

// Throws if a row has several targets, which are neither one-hot nor a label per position.
void require_labels(const Table& table, const Task& task) {
  if (!task.label_shape.empty() || targets_per_row(table) == 1 || is_one_hot(table)) return;
  throw InputError(table.target_origin,
                   ": cross_entropy takes one label or one one-hot row per sample, but the targets have shape ",
                   table.rows["target"].values.sizes(), "; for several targets of 0 and 1 use the loss bce");
}

// For targets that have passed `require_labels`: [rows], or with a label per position [rows, ...], which is -100 at the
// padding.
at::Tensor labels_in(const Piece& piece, const Task& task) {
  at::Tensor targets = piece.targets();
  if (task.label_shape.empty() && targets.size(1) > 1) return targets.to(at::kByte).argmax(1);
  std::vector<int64_t> shape = target_shape_of(piece.table);
  shape.insert(shape.begin(), targets.size(0));
  targets = targets.view(shape);
  require_finite(targets, piece.table.target_origin, "label", piece.first);
  at::Tensor labels = targets.to(at::kLong);
  piece.refuse(labels.ne(targets), targets, "but must be a whole number");
  if (!task.label_shape.empty() && !task.mask.empty()) {
    const at::Tensor mask = piece[task.mask];
    if (mask.sizes() == labels.sizes()) labels = labels.masked_fill(mask.eq(0), ignored_label);
  }
  piece.refuse(
      task.label_shape.empty() ? labels.lt(0) : labels.lt(0).logical_and_(labels.ne(ignored_label)), labels,
      c10::str("which is out of range: labels count from 0", task.label_shape.empty() ? "" : ", and -100 is left out"));
  return labels;
}

// One stray label, or a column of prices, would otherwise become thousands of empty classes.
int64_t count_classes(const Table& table, const Task& task) {
  if (is_one_hot(table)) return targets_per_row(table);
  require_labels(table, task);
  at::Tensor seen = at::empty({0}, at::kLong);
  for (const Piece& piece : pieces_of(table))
    seen = std::get<0>(at::_unique(at::cat({seen, labels_in(piece, task).flatten().cpu()})));
  const auto highest = seen.max().item<int64_t>();
  const auto present = seen.ge(0).sum().item<int64_t>();
  if (highest >= 2 && present <= highest / 2 + highest % 2) {
    for (const Piece& piece : pieces_of(table)) {
      const at::Tensor labels = labels_in(piece, task);
      piece.refuse(
          labels.eq(highest), labels,
          c10::str("which looks out of range: there are only ", present, " different labels. If it is right, set ",
                   "data.classes; if the targets are quantities, set the loss to mse"));
    }
  }
  if (present <= highest) {
    warn(c10::str(table.target_origin, ": the labels go up to ", highest, ", so there are ", highest + 1,
                  " classes, but only ", present, " occur"));
  }
  return std::max<int64_t>(2, highest + 1);
}

// Whether a row has a target for each position of its mask, and so has padded ones.
bool has_padded_targets(const Table& table, const Task& task) {
  const at::Tensor& targets = table.rows["target"].values;
  return !task.mask.empty() && targets.dim() > 1 && targets.size(1) == table.rows[task.mask].shape().at(1);
}

// Whether such targets are as long as the mask only by chance: a row's many labels, or a sequence with padding of its
// own.
bool has_unrelated_mask(const Table& table, const DataRequest& request, const Task& task) {
  if (!has_padded_targets(table, task)) return false;
  const Column& targets = table.rows["target"];
  const auto& model = request.model;
  if (model && !model->has_fixed_length && model->prediction_shape == std::vector{targets.shape()[1]}) return true;
  if (table.rows[task.mask].shape() != targets.shape() || !targets.values.is_signed()) return false;
  const auto has_ignored = [](const Piece& piece) { return piece["target"].eq(ignored_label).any().item<bool>(); };
  const auto counts_at_padding = [&](const Piece& piece) {
    return piece[task.mask].eq(0).logical_and(piece["target"].ne(ignored_label)).any().item<bool>();
  };
  return std::ranges::any_of(pieces_of(table), has_ignored) && std::ranges::any_of(pieces_of(table), counts_at_padding);
}

// A Hugging Face language model is given its own input as "labels", and shifts that itself.
bool has_unshifted_labels(const Table& table, const DataRequest& request, const Task& task) {
  if (!request.model || request.model->target_name != "labels" || task.label_shape.size() != 1) return false;
  if (kindling::detail::find_named(table.rows, "labels") != nullptr) return false;
  return std::ranges::any_of(table.rows, [&](const Column& input) {
    const auto repeats_input = [&](const Piece& piece) {
      const at::Tensor labels = labels_in(piece, task);
      return labels.eq(piece[input.name]).logical_or(labels.eq(ignored_label)).all().item<bool>();
    };
    return input.name != "target" && input.name != task.mask &&
           input.shape() == std::vector{table.rows.rows(), task.label_shape[0]} &&
           std::ranges::all_of(pieces_of(table), repeats_input);
  });
}

// Whether the trainer has a prediction to hold the targets against.
bool scores_targets(const Data& data, const DataRequest& request) {
  if (kindling::detail::find_named(data.train.rows, "target") == nullptr) return false;
  if (!request.model || !request.has_own_loss) return true;
  if (request.model->target_name.empty()) {
    warn("the model's own loss does not take the targets, so they are not used; to train on them, name a loss");
    return false;
  }
  // Without scores the targets are passed on as they are, and only "labels" are shifted by the model.
  if (data.targets.is_next_token && !request.model->prediction_shape && request.model->target_name != "labels" &&
      !request.stored)
    throw InputError("for next-token prediction, the model must return its scores beside its loss");
  return request.model->prediction_shape.has_value();
}

// For quantities or binary targets, which are paired with an exported model's prediction in row-major order.
void check_pairing(const Table& table, const DataRequest& request, const Task& task) {
  if (!request.model || !request.model->prediction_shape) return;
  std::vector<int64_t> predicted = *request.model->prediction_shape;
  std::erase(predicted, 1);
  const std::vector<int64_t> shape = target_shape_of(table);
  if (shape.size() < 2) return;
  if (predicted.size() > 1 && !sizes_fit(predicted, shape)) {
    throw InputError(table.target_origin, ": a sample's targets have shape ", at::IntArrayRef(shape),
                     ", but the model returns shape ", at::IntArrayRef(*request.model->prediction_shape));
  }
  if (!request.kind && task.kind == TaskKind::regression && !table.rows["target"].values.is_floating_point()) {
    warn(table.target_origin.name +
         ": the targets are integers, but not all 0 or 1, and the model returns no scores of " +
         "classes, so they are taken as quantities; if that is right, set the loss to mse");
  }
}

// For each name: its place among the model's, or -1. Case counts only where it has to.
std::vector<int64_t> places_among(const std::vector<std::string>& names, const std::vector<std::string>& known) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::vector<int64_t> places;
  for (const std::string& name : names) {
    const auto is_alike = [&](const std::string& other) { return std::ranges::equal(name, other, {}, lower, lower); };
    auto found = std::ranges::find(known, name);
    if (found == known.end() && std::ranges::count_if(known, is_alike) == 1 &&
        std::ranges::count_if(names, is_alike) == 1)
      found = std::ranges::find_if(known, is_alike);
    places.push_back(found == known.end() ? -1 : found - known.begin());
  }
  return places;
}

// Gives each class the output that the model's id2label has for it. The model may have further classes.
void follow_labels_of_model(const kindling::detail::ExportedForm& model, Task& task) {
  const bool has_classes = task.kind == TaskKind::multiclass;
  const std::vector<std::string> names = has_classes ? task.targets.classes : task.targets.names;
  std::vector<int64_t> shape = task.label_shape;
  shape.push_back(std::ssize(model.labels));
  if (names.size() < 2 || !model.prediction_shape || model.prediction_shape->size() != shape.size() ||
      model.prediction_shape->back() != shape.back())
    return;
  const std::vector<int64_t> places = places_among(names, model.labels);
  if (has_classes && std::ranges::count(places, -1) == 0) {
    task.class_outputs = places;
    task.outputs = std::ssize(model.labels);
    task.targets.classes = model.labels;
    for (size_t i = 0; i < names.size(); ++i) task.targets.classes[places[i]] = names[i];
    if (task.outputs == 2) task.positive_class = places[1];  // What precision and recall are about is up to the data.
    return;
  }
  for (int64_t i = 0; names.size() == model.labels.size() && i < std::ssize(names); ++i) {
    if (places[i] == -1 || places[i] == i) continue;
    throw InputError('"' + names[i], "\" would be the model's output ", i, ", but its id2label has it as output ",
                     places[i], "; ", has_classes ? "name the classes" : "list the targets", " as the model does (",
                     kindling::detail::short_list(model.labels), "), or set model.id2label to false");
  }
}

Column checked_ragged_labels(const Table& table, const Task& task) {
  Column labels = table.rows["target"];
  const int64_t classes = task.class_outputs.empty() ? task.outputs : std::ssize(task.class_outputs);
  if (const auto highest = labels.values.max().item<int64_t>(); highest >= classes) {
    throw InputError(table.target_origin, ": it has the label ", highest,
                     ", which is out of range: the classes are 0 to ", classes - 1);
  }
  if (task.class_outputs.empty()) return labels;
  const at::Tensor outputs = at::tensor(task.class_outputs).to(labels.values.scalar_type());
  labels.values = outputs.index_select(0, labels.values.clamp_min(0)).where(labels.values.ge(0), ignored_label);
  return labels;
}

at::Tensor checked_labels(const Piece& piece, const Task& task) {
  at::Tensor labels = labels_in(piece, task);
  const int64_t classes = task.class_outputs.empty() ? task.outputs : std::ssize(task.class_outputs);
  piece.refuse(labels.ge(classes), labels, c10::str("which is out of range: the classes are 0 to ", classes - 1));
  if (!task.class_outputs.empty()) labels = at::tensor(task.class_outputs, labels.options()).index_select(0, labels);
  return task.label_shape.empty() ? labels : labels.to(at::kInt);
}

at::Tensor checked_numbers(const Piece& piece, const Task& task) {
  at::Tensor targets = piece.targets().to(at::kFloat);
  require_finite(targets, piece.table.target_origin, "target", piece.first);
  if (task.kind == TaskKind::binary)
    piece.refuse(targets.ne(0).logical_and(targets.ne(1)), targets, "which is out of range: bce takes 0 and 1");
  return targets;
}

}  // namespace

std::optional<size_t> class_dimension(at::IntArrayRef scores, at::IntArrayRef labels) {
  if (scores.size() != labels.size() + 1) return std::nullopt;
  const bool may_be_first = scores.front() != -1 && sizes_fit(scores.slice(1), labels);
  const bool may_be_last = scores.back() != -1 && sizes_fit(scores.slice(0, labels.size()), labels);
  // Where both fit, it goes by custom: a sequence has its classes last, and an image first.
  if (may_be_last && (!may_be_first || labels.size() == 1)) return labels.size();
  return may_be_first ? std::optional<size_t>(0) : std::nullopt;
}

void settle_targets(const Data& data, const DataRequest& request, Task& task) {
  task.has_targets = scores_targets(data, request);
  task.kind = TaskKind::regression;
  task.outputs = task.inputs;
  if (!task.has_targets) return;
  task.targets = data.targets;
  if (const auto& ragged = data.train.rows["target"].ragged) {
    if (!data.classes) throw InputError("ragged targets are labels, whose source must give the number of classes");
    task.kind = TaskKind::multiclass;
    task.label_shape = {ragged->width};
    task.outputs = *data.classes;
    if (request.model && !task.targets.is_next_token) follow_labels_of_model(*request.model, task);
    return;
  }
  if (has_unrelated_mask(data.train, request, task)) task.mask.clear();

  const std::optional<int64_t> model_classes = classes_of_model(request, data.train);
  const at::Tensor& targets = data.train.rows["target"].values;
  const auto by_targets = [&] {
    if (request.takes_ids) return TaskKind::regression;
    const bool are_tags = !request.model && has_padded_targets(data.train, task) && !targets.is_floating_point();
    return model_classes || are_tags ? TaskKind::multiclass : kind_of(data, request.model.has_value());
  };
  task.kind = request.kind ? *request.kind : (data.kind ? *data.kind : by_targets());
  task.outputs = targets_per_row(data.train);
  if (task.kind == TaskKind::regression && !request.kind && !data.kind && !request.takes_ids && !request.has_own_loss &&
      targets.is_floating_point() && is_binary(data.train))
    warn(R"(the targets are only 0 and 1, and as floats are taken as quantities; for yes or no, set "loss" to "bce")");
  if (task.kind == TaskKind::multiclass) {
    // A few columns of 0 and 1 are more likely one-hot, or meant for bce.
    const bool may_be_columns =
        !model_classes && target_shape_of(data.train).size() == 1 && !has_padded_targets(data.train, task);
    if (!may_be_columns || !is_binary(data.train)) task.label_shape = target_shape_of(data.train);
    task.outputs = data.classes ? *data.classes : (model_classes ? *model_classes : count_classes(data.train, task));
    task.targets.is_next_token |= has_unshifted_labels(data.train, request, task);
  } else if (has_padded_targets(data.train, task)) {
    if (!request.has_own_loss) {
      throw InputError(data.train.target_origin, ": the built-in losses cannot leave out padded targets that are not ",
                       "class labels; let the model return a score per class, or its own loss");
    }
    task.has_targets = false;
  } else {
    check_pairing(data.train, request, task);
  }
  if (request.model && task.has_targets && task.label_shape.empty()) follow_labels_of_model(*request.model, task);
}

at::Tensor sum_over_rows(const Column& column, const std::function<at::Tensor(const at::Tensor&)>& measure) {
  at::Tensor total;
  kindling::detail::for_each_piece(column, [&](const at::Tensor& rows, int64_t first) {
    const at::Tensor sum = measure(rows).sum(0, /*keepdim=*/false, at::kDouble);
    total = first == 0 ? sum : total.add(sum);
  });
  return total;
}

at::Tensor next_labels(const Column& labels) {
  return kindling::detail::changed_in_pieces(labels, [](const at::Tensor& rows, int64_t /*first*/) {
    at::Tensor next = rows.roll(-1, 1);
    next.select(1, -1).fill_(ignored_label);
    return next;
  });
}

Column checked_targets(const Table& table, const Task& task) {
  const Column& given = table.rows["target"];
  if (given.ragged) return checked_ragged_labels(table, task);
  if (task.kind == TaskKind::multiclass) {
    require_labels(table, task);
    const at::Tensor labels = kindling::detail::changed_in_pieces(given, [&](const at::Tensor& rows, int64_t first) {
      return checked_labels({table, first, rows.size(0)}, task);
    });
    return task.label_shape.empty() ? Column{"target", labels} : Column{"target", labels, at::kLong};
  }
  if (targets_per_row(table) != task.outputs) {
    throw InputError(table.target_origin, ": it has ", targets_per_row(table),
                     " targets per row, but the training data has ", task.outputs);
  }
  if (given.subset.defined() || given.values.scalar_type() != at::kFloat) {
    return {"target", kindling::detail::changed_in_pieces(given, [&](const at::Tensor& rows, int64_t first) {
              return checked_numbers({table, first, rows.size(0)}, task);
            })};
  }
  for (const Piece& piece : pieces_of(table)) checked_numbers(piece, task);
  return {"target", given.values.view({-1, task.outputs})};
}

}  // namespace kindling::trainer::detail
