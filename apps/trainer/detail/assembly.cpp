#include <kindling/apps/trainer/detail/assembly.hpp>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/metrics/average.hpp>

namespace kindling::trainer::detail {

Splits load_splits(const Recipe& recipe, std::shared_ptr<const InputReader> stored) {
  const DataRequest request{recipe.seed, recipe.loss ? std::optional(recipe.loss->kind) : std::nullopt,
                            recipe.model.value.takes_ids, std::move(stored)};
  Splits splits = recipe.data.use(
      [&](const DataFactory& read) { return prepare(read(request), request.kind, request.takes_ids, request.seed); });
  recipe.classes.use([&](const ClassOptions& options) { settle_classes(options, splits); });
  return splits;
}

void set_up_arithmetic(const Recipe& recipe, int ranks_on_machine) {
  at::set_num_threads(static_cast<int>(recipe.threads.value_or(std::max(1, usable_cores() / ranks_on_machine))));
  flush_denormals();
  keep_freed_memory();
  allow_tf32(recipe.tf32);
  autotune_convolutions(recipe.cudnn_autotune && !recipe.deterministic);
  if (!recipe.deterministic) return;  // A program with a main of its own may have asked LibTorch itself.
  at::globalContext().setDeterministicCuDNN(true);
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  // That would cost a kernel for each new tensor.
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

std::map<std::string, Goal> add_metrics(Engine& engine, const std::vector<Chosen<MetricFactory>>& metrics,
                                        const Task& task) {
  std::map<std::string, Goal> goals{{"loss", engine.add_metric("loss", Average("loss"))->goal()}};
  for (const auto& metric : metrics) {
    metric.use([&](const MetricFactory& make) {
      if (goals.contains(metric.name))
        throw InputError("two metrics are named \"", metric.name, "\"; give this one another \"name\"");
      goals.merge(add_task_metric(engine, metric.name, make, task));
    });
  }
  return goals;
}

}  // namespace kindling::trainer::detail
