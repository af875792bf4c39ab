// What a Job says about itself.
#include <set>

#include <ATen/Parallel.h>

#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/version.hpp>
#include <kindling/handlers/early_stopping.hpp>
#include <kindling/handlers/time_limit.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::printable;
using kindling::detail::with_commas;

std::string name_of(StepPath path) {
  if (path == StepPath::compiled) return "compiled";
  return std::ranges::find(step_paths(), path, &std::pair<std::string, StepPath>::second)->first;
}

std::string indented(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += "\n           " + printable(note);
  return text;
}

std::string describe_task(const Task& task) {
  std::string inputs =
      c10::str("samples of shape ", at::IntArrayRef(task.input_shape), task.cuts_padding ? " at most" : "");
  if (!task.has_targets) return inputs;
  if (!task.label_shape.empty())
    return c10::str(inputs, ", labels of shape ", at::IntArrayRef(task.label_shape), " in ", task.outputs, " classes");
  if (task.kind == TaskKind::multiclass) return c10::str(inputs, ", ", task.outputs, " classes");
  return inputs + ", " +
         kindling::detail::counted(task.outputs, task.kind == TaskKind::binary ? "binary target" : "numeric target");
}

}  // namespace

int64_t Job::iterations_within(const Limits& limits) const {
  const int64_t by_epochs = *loader_.size() * limits.epochs.value_or(0);
  return std::min(by_epochs, limits.iterations.value_or(by_epochs));
}

std::string Job::plan() const {
  const Splits& splits = data_.splits();
  int64_t parameters = 0;
  int64_t trained = 0;
  std::set<const void*> seen;  // Tied weights count once.
  for (const auto& [name, tensor] : model().parameters()) {
    if (!seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
    parameters += tensor.numel();
    trained += tensor.requires_grad() ? tensor.numel() : 0;
  }
  const int64_t batches = *loader_.size();
  const int64_t by_epochs = batches * *recipe_.limits.epochs;
  const auto type_of = [&](const char* key) { return config()[key]["type"].get<std::string>(); };
  const std::string objective = recipe_.own_step.value ? "the step " + type_of("step")
                                                       : (learner_.loss ? type_of("loss") : "the model's own loss");
  std::vector<std::string> logged;
  logged.reserve(goals_.size());
  for (const auto& each : goals_) logged.push_back(each.first);
  return c10::str(
      "data       ", recipe_.data.name, ": ", with_commas(splits.train.rows()), " training, ",
      with_commas(splits.validation.rows()), " validation and ", with_commas(splits.test.rows()), " test rows; ",
      describe_task(splits.task), indented(splits.notes), "\nmodel      ", recipe_.model.name, ": ",
      with_commas(parameters), " parameters",
      trained < parameters ? ", of which " + with_commas(trained) + " are trained" : "", indented(learner_.start.notes),
      "\ntraining   ", objective, " with ", type_of("optimizer"), "; ", *recipe_.limits.epochs, " epochs of ",
      with_commas(batches), " batches of ", with_commas(recipe_.batch_size.value), "; ",
      with_commas(iterations_within(recipe_.limits)), " iterations",
      by_epochs < 100 ? indented({"that is too few for most models: raise train.epochs, or lower train.batch_size"})
                      : "",
      config()["model"].value("fine_tune", false)
          ? indented({"the defaults are for a pretrained model; to train from scratch, set model.fine_tune to false"})
          : "",
      refits() ? indented({"then a refit with the validation rows too, which is exported"}) : "", "\nmetrics    ",
      printable(kindling::detail::join(logged)), "\nhandlers   ",
      kindling::detail::join(kindling::detail::names_of(recipe_.handlers)), "\nmachine    ",
      options_.group->size() > 1 ? c10::str(options_.group->size(), " ranks, the first on ") : "", device(), ", ",
      at::get_num_threads(), " threads, the ", name_of(planned_.path), " step",
      planned_.reason.empty() ? "" : " (" + printable(planned_.reason) + ')',
      loader_.is_streamed() ? ", data streamed from the host\n" : "\n");
}

Json Job::outcome() const {
  const Status status = trainer_.state().status;
  if (status != Status::terminated) return {{"status", status == Status::interrupted ? "interrupted" : "completed"}};
  Json outcome{{"status", "early_stopped"}};
  if (std::ranges::any_of(handlers().time_limits, &TimeLimit::has_stopped)) outcome["stopped_by"] = "time_limit";
  if (std::ranges::any_of(handlers().stoppers, &EarlyStopping::has_stopped)) outcome["stopped_by"] = "early_stopping";
  return outcome;
}

Json Job::summary() const {
  const Splits& splits = data_.splits();
  Json summary{
      {"epochs", summary_.epoch_seconds().size()},
      {"iterations", trainer_.iteration()},
      {"device", device().str()},
      {"ranks", options_.group->size()},
      {"step", name_of(trainer_.step_report().path)},
      {"rows", {{"train", splits.train.rows()}, {"val", splits.validation.rows()}, {"test", splits.test.rows()}}},
      {"selected_epoch", summary_.selected_epoch()},
      {"metrics", selection_->metrics()},
      {"kindling", build_info().version},
      {"epoch_seconds", summary_.epoch_seconds()}};
  if (options_.check_sync)
    summary["syncs"] = {{"unexpected", trainer_.syncs().unexpected}, {"requested", trainer_.syncs().requested}};
  return summary;
}

}  // namespace kindling::trainer::detail
