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
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>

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

Json score_input(const TrainedRun& run, const Arguments& arguments) {
  Input input = run.input_of(arguments.input);
  const bool has_target_file = run.fitted.reader->type() == "array";
  input.with_targets = run.fitted.task.has_targets || !has_target_file || !arguments.target.empty();
  input.target_path = arguments.target;
  input.encoding = arguments.encoding;
  const Shards targets = arguments.target.empty() ? arguments.input : arguments.target;
  Json scores = run.score([&](const auto& score) {
    int64_t row = 0;
    run.fitted.reader->read(input, [&](const InputChunk& chunk) {
      score(run.checked({chunk.rows, origin_from(arguments.input, row), origin_from(targets, row)}));
      row += chunk.rows.rows();
    });
  });
  if (scores.is_null()) throw InputError(arguments.input.string(), " has no row with a target");
  return scores;
}

// The exported weights of a refit have trained on the validation rows.
Json scores_of_first_fit(const Json& summary) {
  warn(
      "the exported weights are those of a refit, which has trained on the validation rows, so these are the scores "
      "of the first fit; to score the exported weights, name a file");
  Json scores = Json::object();
  for (const auto& [name, value] : summary["metrics"].items()) {
    if (name.starts_with("val/")) scores[name.substr(4)] = value;
  }
  return scores;
}

Json score_validation_data(const TrainedRun& run, const Arguments& arguments) {
  if (!arguments.target.empty()) throw InputError("--target goes with an INPUT");
  const std::vector<std::filesystem::path> runs = runs_in(arguments.subject);
  const std::filesystem::path& folder = runs.front();
  if (const Json summary = stored_summary(folder); arguments.checkpoint.empty() && summary.contains("refit")) {
    if (runs.size() > 1)
      throw InputError("the averaged runs have been refitted with their validation rows; name the file to evaluate on");
    return scores_of_first_fit(summary);
  }
  return run.score([&](const auto& score) { score(own_validation_data(run, folder)); });
}

}  // namespace

int eval(const Arguments& arguments, const Registry& registry) {
  const TrainedRun run(arguments.subject, predictor_options(arguments), registry);
  set_up_arithmetic(run.recipe);
  print_line(std::cout,
             to_text(arguments.input.empty() ? score_validation_data(run, arguments) : score_input(run, arguments)));
  return 0;
}

int predict(const Arguments& arguments, const Registry& registry) {
  const std::filesystem::path folder = runs_in(arguments.subject).front();
  const Predictor predictor(arguments.subject, registry, predictor_options(arguments));
  std::error_code ignored;
  if (arguments.out.empty()) {
    predictor.write_csv(arguments.input, data_output());
  } else if (std::ranges::any_of(arguments.input.paths(),
                                 [&](const auto& input) { return equivalent(arguments.out, input, ignored); })) {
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
  const std::vector<std::filesystem::path> runs = runs_in(arguments.subject);
  const std::filesystem::path& folder = runs.front();
  const Predictor predictor(arguments.subject, registry, {arguments.checkpoint});
  const std::filesystem::path home = runs.size() > 1 ? arguments.subject : folder;
  const std::filesystem::path out = arguments.out.empty() ? home / run_file::onnx : arguments.out;
  prepare_output_file(out, OutputKind::onnx, Document(folder / run_file::config));
  predictor.write_onnx(out);
  print_line(std::cerr, "wrote " + out.string());
  return 0;
}

}  // namespace kindling::trainer::detail
