#include <fstream>

#include <kindling/apps/bench/features/subjects.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/handlers/csv_logger.hpp>
#include <kindling/handlers/json_lines_logger.hpp>
#include <kindling/handlers/mlflow_logger.hpp>
#include <kindling/handlers/progress.hpp>
#include <kindling/handlers/table_logger.hpp>
#include <kindling/handlers/tensorboard_logger.hpp>

namespace kindling::bench {

Work logger_work(const Json& settings) {
  return [settings, kind = text_of(settings, "kind")] {
    const std::filesystem::path path = fresh_path(settings);
    const LoggerOptions options{.when = iteration_completed, .outputs = {"loss", "accuracy", "rate"}};
    std::ofstream stream;
    Engine engine([](Engine& running) {
      const double loss = 1 / static_cast<double>(running.iteration());
      return Output{{"loss", loss}, {"accuracy", 1 - loss}, {"rate", loss / 7}};
    });
    if (kind == "table" || kind == "progress bar") stream.open(path);
    if (kind == "CSV") engine.attach(CsvLogger(path, options));
    if (kind == "JSON Lines") engine.attach(JsonLinesLogger(path, options));
    if (kind == "table") engine.attach(TableLogger(stream, options));
    if (kind == "TensorBoard") engine.attach(TensorBoardLogger(path, options));
    if (kind == "MLflow") engine.attach(MlflowLogger({.uri = text_of(settings, "uri")}, options));
    if (kind == "progress bar") engine.attach(Progress({.stream = &stream, .bar = true}));
    engine.run(Limits{.epochs = 1, .epoch_length = settings.at("records").get<int64_t>()});
    return static_cast<double>(engine.iteration());
  };
}

}  // namespace kindling::bench
