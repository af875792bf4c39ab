#include <kindling/apps/trainer/predictor.hpp>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <c10/core/DeviceGuard.h>

#include <kindling/apps/trainer/detail/prediction_csv.hpp>
#include <kindling/apps/trainer/detail/trained_run.hpp>

namespace kindling::trainer {
namespace {

PredictorResult classify(const at::Tensor& logits, const Task& task) {
  PredictorResult result;
  const bool is_one_target = task.kind == TaskKind::multiclass || task.outputs == 1;
  if (task.kind == TaskKind::multiclass) {
    result.probabilities = logits.softmax(1);
  } else {
    result.probabilities = is_one_target ? at::cat({logits.neg(), logits}, 1).sigmoid() : logits.sigmoid();
  }
  if (task.kind == TaskKind::multiclass && task.threshold == 0.5) {
    result.values = logits.argmax(1, /*keepdim=*/true);
  } else {
    std::vector<at::Tensor> scored{logits, logits};
    detail::as_binary(task, /*at_threshold=*/true)(scored);
    result.values = scored[0].gt(0).eq(task.positive_class == 1).to(at::kLong).view({logits.size(0), -1});
  }
  const at::Tensor is_nan = result.probabilities.isnan();
  result.values.masked_fill_(is_one_target ? is_nan.any(1, /*keepdim=*/true) : is_nan, -1);
  for (int64_t row = 0; is_one_target && row < logits.size(0); ++row)
    result.labels.push_back(detail::class_label(task, result.values.const_data_ptr<int64_t>()[row]));
  return result;
}

}  // namespace

struct Predictor::Parts {
  Parts(const std::filesystem::path& folder, const Registry& registry, const PredictorOptions& options)
      : run(folder, options.checkpoint, options.device, registry), mode({run.model.module()}) {}

  detail::TrainedRun run;
  EvaluationMode mode;
};

Predictor::Predictor(const std::filesystem::path& run_folder, const PredictorOptions& options)
    : Predictor(run_folder, Registry(), options) {}

Predictor::Predictor(const std::filesystem::path& run_folder, const Registry& registry, const PredictorOptions& options)
    : parts_(std::make_shared<Parts>(run_folder, registry, options)) {}

const Task& Predictor::task() const noexcept { return parts_->run.fitted.task; }

PredictorResult Predictor::predict_rows(const Dataset& rows, const std::string& origin) const {
  if (rows.rows() == 0) throw InputError("there are no samples to predict");
  const detail::TrainedRun& run = parts_->run;
  const c10::DeviceGuard on_device(task().device);
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> outputs;
  run.for_each_batch({rows, origin}, [&](const Batch& batch) {
    std::optional<Autocast> autocast;
    if (run.recipe.step.precision != Precision::float32) autocast.emplace(task().device, run.recipe.step.precision);
    outputs.push_back(run.model(batch).reshape({batch.size(), -1}));
  });
  const at::Tensor joined = at::cat(outputs).to(at::kDouble);
  if (task().kind == TaskKind::regression) return {detail::to_own_units(task())(joined).cpu()};
  return classify(joined.cpu(), task());
}

PredictorResult Predictor::predict_records(const std::vector<TableRecord>& records) const {
  return predict_rows(parts_->run.fitted.reader->encode(records), "the records");
}

PredictorResult Predictor::predict(const at::Tensor& samples) const {
  return predict_rows({{"input", samples, at::kFloat}}, "the samples");
}

void Predictor::write_csv(const std::filesystem::path& input, std::ostream& out) const {
  const InputReader& reader = *parts_->run.fitted.reader;
  // The header waits for the first rows, so that an input that is refused gives no output.
  std::string text = detail::prediction_header(reader.id_names({input}), task());
  int64_t row = 0;
  reader.read({input}, [&](const InputChunk& chunk) {
    detail::append_predictions(chunk.ids, predict_rows(chunk.rows, detail::origin_from(input, row)), task(), text);
    row += chunk.rows.rows();
    if (!(out << std::exchange(text, {}))) throw Error("cannot write the predictions");
  });
  if (!(out << text << std::flush)) throw Error("cannot write the predictions");
}

}  // namespace kindling::trainer
