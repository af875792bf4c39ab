#include <iostream>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/handlers/csv_logger.hpp>
#include <kindling/handlers/json_lines_logger.hpp>
#include <kindling/handlers/mlflow_logger.hpp>
#include <kindling/handlers/report.hpp>
#include <kindling/handlers/table_logger.hpp>
#include <kindling/handlers/tensorboard_logger.hpp>

namespace kindling::trainer::detail {
namespace {

LoggerOptions logger_keys(Section& section) {
  const std::vector<std::pair<std::string, LogDetail>> levels{{"none", LogDetail::none},
                                                              {"total", LogDetail::total},
                                                              {"tensors", LogDetail::tensors},
                                                              {"histograms", LogDetail::histograms}};
  LoggerOptions options;
  options.when = every_key(section, "log");
  if (section.get("batch_loss", false, "Whether to log the last batch's own loss, as output/loss."))
    options.outputs = {"loss"};
  options.learning_rates = section.get("learning_rates", true, "Whether to log the learning rates.");
  options.weights =
      section.choice("weights", levels, "The weights' total norm, also each tensor's, or also histograms.");
  options.gradients = section.choice("gradients", levels, "The same for the gradients.");
  return options;
}

std::filesystem::path full_path_of(const Run& run) {
  return std::filesystem::absolute(run.folder / "").lexically_normal().parent_path();
}

HandlerFactory read_mlflow(Section& section) {
  MlflowOptions server;
  server.uri =
      section.optional<std::string>("uri", "The tracking server. By default MLFLOW_TRACKING_URI.").value_or("");
  if (server.uri.find('@') != std::string::npos) {
    throw InputError(section.place("uri"), ": the config is saved with the run, so give credentials in ",
                     "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, not in the uri");
  }
  server.experiment = section.get("experiment", server.experiment, "It is created if need be.");
  const auto name = section.optional<std::string>("run_name", "By default, the name of the run's folder.");
  return [server, name, options = logger_keys(section)](const Run& run) {
    MlflowOptions own = server;
    own.run_name = name.value_or(full_path_of(run).filename());
    own.run_key = full_path_of(run);
    own.params = run.settings;
    run.trainer.attach(MlflowLogger(own, options));
  };
}

// A classifier's report has a confusion matrix, whether or not the other logs do.
HandlerFactory read_report(Section& section) {
  section.get("cells", false,
              "For a table: whether the page shows the cells of the worst rows, and not only their lines.");
  return [options = logger_keys(section)](const Run& run) {
    LoggerOptions logging = options;
    constexpr const char* matrix = "val/confusion_matrix";
    const bool fits = run.task.kind == TaskKind::multiclass
                          ? run.task.outputs <= 32
                          : run.task.kind == TaskKind::binary && run.task.outputs == 1;
    if (fits && run.evaluator != nullptr && !run.goals.contains(matrix)) {
      const auto counts = run.evaluator->add_metric("report:matrix", confusion_matrix_for(run.task), {.listed = false});
      logging.values = [counts](Engine& trainer) {
        return trainer.event() == epoch_completed ? Output{{matrix, counts->compute(trainer.group()).tensor()}}
                                                  : Output();
      };
    }
    run.trainer.attach(Report(run.folder / run_file::report, {.title = full_path_of(run).filename()}, logging));
  };
}

template <class FileLogger>
auto file_logger(const char* name) {
  return [name](Section& section) {
    return [name, options = logger_keys(section)](const Run& run) {
      run.trainer.attach(FileLogger(run.folder / name, options));
    };
  };
}

}  // namespace

void add_loggers(Catalogue<HandlerFactory>& handlers) {
  handlers.add("jsonl", "Writes metrics.jsonl.", file_logger<JsonLinesLogger>(run_file::json_log));
  handlers.add("csv", "Writes metrics.csv.", file_logger<CsvLogger>(run_file::csv_log));
  handlers.add("tensorboard", "Writes event files in tensorboard/.",
               file_logger<TensorBoardLogger>(run_file::tensorboard));
  handlers.add("mlflow", "Logs to an MLflow server, with the config as parameters.", read_mlflow);
  handlers.add("report", "Writes report.html.", read_report);
  handlers.add("table", "Prints a table on stderr.", [](Section& section) {
    return [options = logger_keys(section)](const Run& run) { run.trainer.attach(TableLogger(std::cerr, options)); };
  });
}

}  // namespace kindling::trainer::detail
