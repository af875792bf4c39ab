#include <kindling/apps/trainer/sweep/out_of_fold.hpp>

#include <fstream>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <c10/util/ScopeExit.h>

#include <kindling/apps/trainer/prediction/prediction_table.hpp>
#include <kindling/apps/trainer/task/classify.hpp>

namespace kindling::trainer::detail {
namespace {

at::Tensor all_of_folds(const std::vector<Safetensors>& folds, const char* name) {
  std::vector<at::Tensor> parts;
  parts.reserve(folds.size());
  for (const Safetensors& fold : folds) parts.push_back(fold.tensors[name]);
  return at::cat(parts);
}

struct IdColumns {
  std::vector<std::string> names;
  std::vector<std::vector<std::string>> cells;
};

// Nothing if the data has id columns, but they cannot be read for just that many rows.
std::optional<IdColumns> ids_of(const Recipe& recipe, const InputReader& reader, size_t rows) {
  const Json path = recipe.resolved["data"].value("path", Json());
  const std::vector<std::string> paths = absolute_paths_in(path);
  if (paths.empty()) return IdColumns{};
  const Input input = Input::of(std::vector<std::filesystem::path>(paths.begin(), paths.end()));
  const auto restore = c10::make_scope_exit([sink = set_warning_sink(nullptr)] { set_warning_sink(sink); });
  const std::vector<std::string> names = reader.id_names(input);
  std::vector<std::vector<std::string>> cells(names.size());
  if (names.empty()) return IdColumns{};
  try {
    reader.read(input, [&](const InputChunk& chunk) {
      for (size_t i = 0; i < cells.size(); ++i)
        cells[i].insert(cells[i].end(), chunk.ids[i].begin(), chunk.ids[i].end());
    });
  } catch (const InputError&) {
    return std::nullopt;  // A row with no target, which training has passed over, may hold anything.
  }
  if (cells.front().size() != rows) return std::nullopt;
  return IdColumns{names, std::move(cells)};
}

}  // namespace

Safetensors settle_fold(Job& job) {
  std::vector<at::Tensor> predictions;
  std::vector<at::Tensor> rows;
  // The test data is the last that the evaluator runs on.
  Handle begins = job.evaluator().on(started, [&] { predictions = rows = {}; });
  Handle collects = job.evaluator().on(iteration_completed, [&](Engine& evaluator) {
    predictions.push_back(evaluator.output()["prediction"].to(at::kDouble, /*non_blocking=*/false, /*copy=*/true));
    rows.push_back(evaluator.batch().indices().clone());
  });
  job.selection().settle(job.data());
  begins.remove();
  collects.remove();

  const Task& task = job.data().task();
  const Dataset& fold = job.data().splits().test;
  const Column& targets = fold[task.targets.scales.empty() ? "target" : kindling::detail::raw_target];
  const at::Tensor in_order = at::cat(predictions).index_select(0, at::cat(rows).argsort().to(task.device));
  Json scores = Json::object();
  for (const Json all = job.selection().metrics(); const auto& [name, value] : all.items()) {
    if (name.starts_with("test/")) scores["val/" + name.substr(5)] = value;
  }
  return {{{"prediction", to_own_units(task)(in_order.reshape({fold.rows(), -1}))},
           {"target", targets.decode(targets.gather(at::arange(fold.rows())))}},
          {{"metrics", to_text(scores)}}};
}

Json score_folds(const std::vector<Safetensors>& folds, const Recipe& recipe, const Task& task) {
  Output all{{"prediction", all_of_folds(folds, "prediction")}, {"target", all_of_folds(folds, "target")}};
  Json result{{"metrics", Json::object()}, {"folds", Json::array()}};
  for (const Safetensors& fold : folds) {
    const Json own = Json::parse(fold.metadata.at("metrics"));
    const double share = static_cast<double>(fold.tensors["target"].size(0)) / static_cast<double>(all.size());
    for (const auto& [name, value] : own.items())
      result["metrics"][name] =
          result["metrics"].value(name, 0.0) + share * (value.is_number() ? value.get<double>() : NAN);
    result["folds"].push_back(own);
  }

  Task in_own_units = task;
  in_own_units.targets.scales = in_own_units.targets.offsets = {};
  Engine scorer([&](const Batch& /*none*/) { return all; });
  for (const auto& metric : recipe.metrics) {
    if (metric.value(task)->inputs() == all.names()) add_task_metric(scorer, metric.name, metric.value, in_own_units);
  }
  scorer.start();
  scorer.step(Batch{{"target", all["target"]}});
  scorer.finish();
  add_metrics_of(scorer, "val/", result["metrics"]);
  return result;
}

bool write_out_of_fold(const std::vector<Safetensors>& folds, const std::vector<int32_t>& folds_of_rows,
                       const Recipe& recipe, const Splits& splits, const std::filesystem::path& path) {
  const Task& task = splits.task;
  at::Tensor outputs = at::full({std::ssize(folds_of_rows), task.outputs}, NAN, at::kDouble);
  const at::Tensor numbers = at::tensor(folds_of_rows);
  for (int64_t fold = 1; fold <= std::ssize(folds); ++fold)
    outputs.index_copy_(0, numbers.eq(fold).nonzero().flatten(), folds[fold - 1].tensors["prediction"]);
  const PredictorResult predictions =
      task.kind == TaskKind::regression ? PredictorResult{outputs} : classify(outputs, task);

  std::optional<IdColumns> ids = ids_of(recipe, *splits.reader, folds_of_rows.size());
  const bool lacks_ids = !ids;
  auto [names, cells] = std::move(ids).value_or(IdColumns{});
  names.emplace_back("fold");
  std::ranges::transform(folds_of_rows, std::back_inserter(cells.emplace_back()),
                         [](int32_t fold) { return fold == 0 ? "" : std::to_string(fold); });
  std::ofstream stream(path);
  const auto table = csv_predictions(task, stream, /*leaves_nan_empty=*/true);
  table->begin(names, predictions.values.size(1));
  table->add(cells, predictions);
  table->end();
  return lacks_ids;
}

}  // namespace kindling::trainer::detail
