// The commands that use a trained run.
#include <fstream>
#include <iostream>

#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/job/resume.hpp>
#include <kindling/apps/trainer/prediction/trained_run.hpp>
#include <kindling/apps/trainer/predictor.hpp>
#include <kindling/apps/trainer/run_folder/output_file.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/sweep/folder.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/monitor.hpp>
#include <kindling/handlers/detail/value_json.hpp>

namespace kindling::trainer::detail {
namespace {

PredictorOptions predictor_options(const Arguments& arguments) {
  return {arguments.checkpoint, choose_device(ProcessGroup(), arguments.device), arguments.encoding};
}

Dataset own_validation_data(const TrainedRun& run, const std::filesystem::path& folder) {
  const Splits splits = load_splits(run.recipe, run.fitted.reader);
  if (!run.fitted.describes(splits) || !fingerprint_of(splits).matches(run.fitted.data))
    throw InputError("the data has changed since ", folder.string(), " was trained; name the file to evaluate on");
  if (splits.validation.rows() == 0) throw InputError("this run has no validation data; name the file to evaluate on");
  return splits.validation;
}

}  // namespace

int eval(const Arguments& arguments, const Registry& registry) {
  const std::filesystem::path folder = run_in(arguments.subject);
  const TrainedRun run(folder, predictor_options(arguments), registry);
  if (!run.recipe.loss) throw InputError("this run has no loss, so it cannot be scored");
  set_up_arithmetic(run.recipe);
  Engine evaluator(evaluation_step(run.model, loss_for(*run.recipe.loss, run.fitted.task), {run.recipe.step.precision}),
                   {.exact = run.recipe.step.exact_replay});
  add_metrics(evaluator, run.recipe.metrics, run.fitted.task);
  evaluator.start();
  const auto score = [&](const Dataset& rows) {
    run.for_each_batch(rows, [&](const Batch& batch) { evaluator.step(batch); });
  };
  if (arguments.input.empty()) {
    if (!arguments.target.empty()) throw InputError("--target goes with an INPUT");
    if (arguments.checkpoint.empty() && stored_summary(folder).contains("refit")) {
      throw InputError("the exported weights are those of a refit, which has trained on the validation rows; name the ",
                       "file to evaluate on, or see summary.json for the validation scores of the first fit");
    }
    score(own_validation_data(run, folder));
  } else {
    const auto& targets = arguments.target.empty() ? arguments.input : arguments.target;
    int64_t row = 0;
    const bool has_target_file = run.fitted.reader->type() == "array";
    const bool with_targets = run.fitted.task.has_targets || !has_target_file || !arguments.target.empty();
    run.fitted.reader->read(
        {arguments.input, with_targets, arguments.target, arguments.encoding}, [&](const InputChunk& chunk) {
          score(run.checked({chunk.rows, origin_from(arguments.input, row), origin_from(targets, row)}));
          row += chunk.rows.rows();
        });
  }
  evaluator.finish();
  if (evaluator.iteration() == 0) throw InputError(arguments.input.string(), " has no row with a target");
  Json result = Json::object();
  for (const std::string& name : evaluator.metric_names())
    result[name] = kindling::detail::as_json(kindling::detail::metric_or_nan(evaluator, name));
  print_line(std::cout, to_text(result));
  return 0;
}

int predict(const Arguments& arguments, const Registry& registry) {
  const std::filesystem::path folder = run_in(arguments.subject);
  const Predictor predictor(folder, registry, predictor_options(arguments));
  std::error_code ignored;
  if (arguments.out.empty()) {
    predictor.write_csv(arguments.input, data_output());
  } else if (std::filesystem::equivalent(arguments.out, arguments.input, ignored)) {
    throw InputError("--out would replace the input");
  } else if (std::filesystem::is_other(arguments.out, ignored)) {  // A pipe or a device cannot be replaced.
    std::ofstream stream(arguments.out);
    predictor.write_csv(arguments.input, stream);
  } else {
    prepare_output_file(arguments.out, OutputKind::predictions, Document(folder / run_file::config));
    kindling::detail::AtomicFile file(arguments.out);
    if (arguments.out.extension() == ".parquet") {
      predictor.write_parquet(arguments.input, file.temporary());
    } else {
      std::ofstream stream(file.temporary());
      predictor.write_csv(arguments.input, stream);
    }
    file.commit();
  }
  return 0;
}

int export_model(const Arguments& arguments, const Registry& registry) {
  const std::filesystem::path folder = run_in(arguments.subject);
  const Predictor predictor(folder, registry, {arguments.checkpoint});
  const std::filesystem::path out = arguments.out.empty() ? folder / run_file::onnx : arguments.out;
  prepare_output_file(out, OutputKind::onnx, Document(folder / run_file::config));
  predictor.write_onnx(out);
  print_line(std::cerr, "wrote " + out.string());
  return 0;
}

}  // namespace kindling::trainer::detail
