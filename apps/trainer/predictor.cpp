#include <kindling/apps/trainer/predictor.hpp>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>
#include <c10/core/DeviceGuard.h>

#include <kindling/apps/trainer/prediction/onnx_inputs.hpp>
#include <kindling/apps/trainer/prediction/prediction_table.hpp>
#include <kindling/apps/trainer/prediction/trained_run.hpp>
#include <kindling/apps/trainer/task/classify.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/text/text_encoding.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::trainer {
namespace {

// The likeliest class, or -1 if a score is NaN, and its probability.
std::pair<at::Tensor, at::Tensor> likeliest(const at::Tensor& scores) {
  const auto [probability, label] = scores.softmax(1, at::kFloat).max(1);
  return {label.masked_fill(probability.isnan(), -1), probability};
}

// [samples, 2]: the likeliest token after a row's last one, and its probability.
at::Tensor next_tokens(const at::Tensor& scores, const Field* mask) {
  at::Tensor last = at::arange(scores.size(2), scores.options().dtype(at::kLong)).expand({scores.size(0), -1});
  if (mask != nullptr) last = last.mul(mask->tensor.ne(0));
  last = last.amax(1).view({-1, 1, 1}).expand({-1, scores.size(1), 1});
  const auto [token, probability] = likeliest(scores.gather(2, last));
  return at::cat({token.to(at::kDouble), probability.to(at::kDouble)}, 1);
}

// [samples, positions], where the rows are `width` long before a batch is cut.
at::Tensor position_labels(const at::Tensor& scores, const Task& task, const Field* mask, int64_t width) {
  at::Tensor labels = likeliest(scores).first;
  if (task.threshold != 0.5) {
    std::vector<at::Tensor> scored{scores, labels};
    detail::as_binary(task, /*at_threshold=*/true)(scored);
    labels = scored[0].gt(0).eq(task.positive_class == 1).view_as(labels).to(at::kLong).where(labels.ge(0), -1);
  }
  if (mask == nullptr || mask->tensor.sizes() != labels.sizes()) return labels.flatten(1);
  return at::constant_pad_nd(labels.masked_fill(mask->tensor.eq(0), -1), {0, width - labels.size(1)}, -1);
}

// What is kept of a batch's prediction, as a row per sample. A vocabulary's scores would not fit in memory.
at::Tensor kept_of(const at::Tensor& prediction, const Batch& batch, const Task& task, int64_t width) {
  if (task.label_shape.empty()) return prediction.reshape({batch.size(), -1});
  if (task.targets.is_next_token) return next_tokens(prediction, batch.find(task.mask));
  return position_labels(prediction, task, batch.find(task.mask), width);
}

PredictorResult result_of(at::Tensor kept, const Task& task) {
  if (task.kind == TaskKind::regression) return {detail::to_own_units(task)(kept).cpu()};
  kept = kept.cpu();
  if (task.label_shape.empty()) return detail::classify(kept, task);
  if (!task.targets.is_next_token) return {kept.to(at::kLong)};
  return detail::with_labels({kept.narrow(1, 0, 1).to(at::kLong), kept.narrow(1, 1, 1)}, task);
}

// A folder of pictures is no set of shards, and no Parquet file either.
std::filesystem::path first_file_of(const Shards& input) try {
  return kindling::detail::ShardList(input).files().front();
} catch (const InputError&) {
  return {};
}

// Each word gets the label of its first token.
PredictorResult by_word(const PredictorResult& by_token, const Column& word_places, const Task& task) {
  const at::Tensor places = word_places.gather(at::arange(word_places.rows())).to(at::kLong);
  const at::Tensor labels = by_token.values.gather(1, places.clamp_min(0)).masked_fill(places.lt(0), -1);
  return detail::with_labels({labels.masked_select(places.ne(word_places.ragged->padding)).unsqueeze(1)}, task);
}

}  // namespace

struct Predictor::Parts {
  Parts(const std::filesystem::path& folder, const Registry& registry, const PredictorOptions& options)
      : run(folder, options, registry), mode({run.model.module()}), encoding(options.encoding) {
    const auto& form = run.recipe.model.value.form;
    if (form && !form().prediction_shape) throw InputError("the model returns only a loss, so it cannot predict");
  }

  detail::TrainedRun run;
  EvaluationMode mode;
  std::string encoding;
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
  const int64_t width = task().mask.empty() ? 0 : rows[task().mask].shape().at(1);
  std::vector<at::Tensor> outputs;
  std::vector<at::Tensor> order;
  run.for_each_batch(run.checked({rows, origin}), [&](const Batch& batch) {
    const kindling::detail::OwnKernels kernels(!run.recipe.step.exact_replay);
    std::optional<Autocast> autocast;
    if (run.recipe.step.precision != Precision::float32) autocast.emplace(task().device, run.recipe.step.precision);
    outputs.push_back(kept_of(run.model(batch), batch, task(), width));
    if (task().cuts_padding) order.push_back(batch.indices());
  });
  at::Tensor joined = (outputs.size() == 1 ? outputs[0] : at::cat(outputs)).to(at::kDouble, false, /*copy=*/true);
  if (task().cuts_padding) joined = joined.index_select(0, at::cat(order).argsort());
  const Column* places = kindling::detail::find_named(rows, TextEncoding::word_places);
  return places != nullptr ? by_word(result_of(joined, task()), *places, task()) : result_of(joined, task());
}

PredictorResult Predictor::predict_records(const std::vector<TableRecord>& records) const {
  return predict_rows(parts_->run.fitted.reader->encode(records), "the records");
}

PredictorResult Predictor::predict(const at::Tensor& samples) const {
  return predict_rows({{"input", samples, at::kFloat}}, "the samples");
}

void Predictor::predict_file(const Shards& input, detail::PredictionTable& table) const {
  const InputReader& reader = *parts_->run.fitted.reader;
  // The header waits for the first rows, so that an input that is refused gives no output.
  Input file = parts_->run.input_of(input);
  file.encoding = parts_->encoding;
  const std::vector<std::string> ids = reader.id_names(file);
  int64_t row = 0;
  reader.read(file, [&](const InputChunk& chunk) {
    const PredictorResult result = predict_rows(chunk.rows, detail::origin_from(input, row));
    if (row == 0) table.begin(ids, result.values.size(1));
    table.add(chunk.ids, result);
    row += chunk.rows.rows();
  });
  if (row == 0) table.begin(ids, task().kind == TaskKind::multiclass ? 1 : task().outputs);
  table.end();
}

void Predictor::write_csv(const Shards& input, std::ostream& out) const {
  predict_file(input, *detail::csv_predictions(task(), out));
}

void Predictor::write_parquet(const Shards& input, const std::filesystem::path& out) const {
  predict_file(input, *detail::parquet_predictions(task(), out, first_file_of(input)));
}

void Predictor::write_onnx(const std::filesystem::path& out) const {
  if (!task().device.is_cpu()) throw InputError("only a Predictor on the CPU can write an ONNX file");
  const detail::TrainedRun& run = parts_->run;
  const detail::OnnxInputs inputs = detail::onnx_inputs(run);
  const TargetMeaning& targets = task().targets;
  // A language model's tokens stay ids, since a token need not be whole characters.
  const std::vector<std::string> labels = targets.is_next_token ? std::vector<std::string>() : targets.classes;
  const auto numbers = detail::as_integers(labels);
  const auto predict = [&](const std::vector<at::Tensor>& tensors) {
    const Batch batch = inputs.to_batch(tensors);
    const int64_t width = task().mask.empty() ? 0 : batch[task().mask].size(1);
    const PredictorResult result = result_of(kept_of(run.model(batch), batch, task(), width).to(at::kDouble), task());
    at::Tensor values = result.values.squeeze(1);
    if (numbers && !labels.empty()) values = at::tensor(*numbers).index({values}).where(values.ge(0), -1);
    NamedTensors outputs{{"prediction", values}};
    if (result.probabilities.defined()) outputs.add("probabilities", result.probabilities.to(at::kFloat));
    return outputs;
  };
  kindling::detail::onnx::Function function{inputs.inputs, predict, {}, inputs.metadata};
  if (!numbers) function.labels = labels;
  if (!labels.empty()) function.metadata["classes"] = detail::to_text(labels);
  if (!targets.names.empty()) function.metadata["targets"] = detail::to_text(targets.names);
  for (const int64_t longest : inputs.longest) try {
      function.longest = longest;
      function.metadata["max_length"] = std::to_string(longest);
      return kindling::detail::onnx::export_function(function, out);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): if one fixed length fails too, that says why.
    }
  function.longest = 0;
  function.metadata.erase("max_length");
  kindling::detail::onnx::export_function(function, out);
}

}  // namespace kindling::trainer
