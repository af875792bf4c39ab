#include <kindling/apps/trainer/job/early_checks.hpp>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>

#include <kindling/apps/trainer/catalogue/room.hpp>
#include <kindling/apps/trainer/task/targets.hpp>
#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/data/loader.hpp>
#include <kindling/engine/detail/engine_parts.hpp>
#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/bundled_optimizer.hpp>
#include <kindling/metrics/order_statistics.hpp>
#include <kindling/metrics/regression.hpp>

namespace kindling::trainer::detail {
namespace {

// It leaves the model's buffers and the random generators as they were.
bool fails_in_batch_norm(const Model& model, const Loader& loader) {
  NamedTensors buffers;
  for (const auto& [name, tensor] : model.tensors()) {
    if (!tensor.requires_grad()) buffers.add(name, tensor);
  }
  const Model changing(nullptr, buffers);
  const StateDict before = changing.save();
  const StateDict generators = save_generators();
  std::string failure;
  try {
    const at::NoGradGuard no_grad;
    LoaderOptions options = loader.options();
    options.drop_last = false;
    Loader one_row(loader.data().select(at::zeros({1}, at::kLong)), options);
    model(*one_row.begin());
  } catch (const std::exception&) {
    failure = describe(std::current_exception());
  }
  changing.load(before);
  load_generators(generators);
  return failure.find("more than 1 value per channel") != std::string::npos;
}

// A metric may never see `left_out` of the rows.
void require_nonzero(const Dataset& rows, const char* set, const Task& task, int64_t left_out = 0) {
  if (rows.rows() == 0) return;
  const at::Tensor zeros = sum_over_rows(rows[task.targets.scales.empty() ? "target" : kindling::detail::raw_target],
                                         [](const at::Tensor& some) { return some.eq(0); });
  const auto worst = zeros.argmax().item<int64_t>();
  if (zeros[worst].item<int64_t>() <= left_out) return;
  const auto& names = task.targets.names;
  throw InputError("this metric divides by the target, but ",
                   worst < std::ssize(names) ? '"' + names[worst] + '"' : "the target", " is 0 in ",
                   kindling::detail::counted(zeros[worst].item<int64_t>(), set), "; take smape or mae instead");
}

bool divides_by_target(Engine& engine, const std::string& name) {
  const Metric* metric =
      kindling::detail::find_named(kindling::detail::parts_of(engine).values.metrics, name)->metric.get();
  return dynamic_cast<const MeanAbsolutePercentageError*>(metric) != nullptr ||
         dynamic_cast<const MedianAbsolutePercentageError*>(metric) != nullptr ||
         dynamic_cast<const MeanNormalizedBias*>(metric) != nullptr;
}

// The training rows that the first epoch does not reach.
int64_t rows_left_out(const Recipe& recipe, int64_t rows) {
  const int64_t size = recipe.batch_size.value;
  const int64_t batches = (recipe.drop_last ? rows : rows + size - 1) / size;
  return std::max<int64_t>(0, rows - size * std::min(batches, recipe.limits.iterations.value_or(batches)));
}

}  // namespace

void require_room_to_train(const Recipe& recipe, const Model& model, const Optimizer& optimizer, at::Device device) {
  const auto bytes_of = [](const NamedTensors& tensors) {
    std::map<const void*, int64_t> distinct;
    for (const NamedTensor& each : tensors) distinct[each.tensor.unsafeGetTensorImpl()] = each.tensor.nbytes();
    int64_t bytes = 0;
    for (const auto& each : distinct) bytes += each.second;
    return bytes;
  };
  const int64_t weights = bytes_of(model.tensors());
  int64_t trained = 0;
  for (const NamedTensor& each : optimizer.parameters())
    trained += each.tensor.requires_grad() ? each.tensor.nbytes() : 0;

  const auto* fused = dynamic_cast<const kindling::detail::BundledOptimizer*>(&optimizer);
  const int64_t state = fused != nullptr ? trained * static_cast<int64_t>(fused->moment_count()) : 0;
  const int64_t gradients = recipe.model.value.takes_ids ? 0 : trained;  // Those of embeddings are sparse.
  const bool saves = kindling::detail::find_named(recipe.handlers, "checkpoint") != nullptr;
  const int64_t snapshot = saves ? bytes_of(kindling::detail::without_unsaved(model, model.tensors())) + state : 0;
  const auto free = kindling::detail::backend()->free_memory(device);
  if (!device.is_cpu() && !free) return;
  require_room("with its gradients, the optimizer's state and any checkpoint it needs",
               static_cast<double>(weights + state + gradients + snapshot),
               device.is_cpu() ? kindling::detail::usable_memory() : *free + weights, device);
}

void require_trainable_batches(const Recipe& recipe, const Model& model, const Loader& loader, int ranks) {
  const bool is_synced = recipe.step.sync_batch_norm && ranks > 1;
  const auto leaves_one = [&](int64_t samples) { return samples > 0 && samples < (is_synced ? ranks : 2 * ranks); };
  const int64_t rows = loader.data().rows();
  const int64_t size = recipe.batch_size.value;
  const bool in_each_batch = rows >= size && leaves_one(size);
  const bool in_last_batch = rows_left_out(recipe, rows) == 0 && leaves_one(rows % size);
  if (is_synced && (in_each_batch || in_last_batch)) {
    throw InputError(recipe.batch_size.place,
                     ": with train.sync_batch_norm, each batch needs a sample for each of the ", ranks, " ranks; ",
                     in_each_batch ? "raise the size" : "set train.drop_last to true, or choose another size");
  }
  if (!(in_each_batch || in_last_batch) || !fails_in_batch_norm(model, loader)) return;
  throw InputError(recipe.batch_size.place, ": ", in_each_batch ? "each" : "an epoch's last", " batch has one sample",
                   ranks > 1 ? " on some rank" : "", ", which leaves a BatchNorm layer one value per channel; ",
                   in_each_batch ? "raise the size" : "set train.drop_last to true, or choose another size");
}

void require_nonzero_targets(const Recipe& recipe, const Splits& splits, Engine& trainer, Engine& evaluator) {
  for (const auto& metric : recipe.metrics) {
    if (!divides_by_target(evaluator, metric.name)) continue;
    metric.use([&](const MetricFactory& /*made*/) {
      require_nonzero(splits.validation, "validation row", splits.task);
      require_nonzero(splits.test, "test row", splits.task);
    });
  }
  for (const auto& metric : recipe.train_metrics) {
    if (!divides_by_target(trainer, metric.name)) continue;
    metric.use([&](const MetricFactory& /*made*/) {
      require_nonzero(splits.train, "training row", splits.task, rows_left_out(recipe, splits.train.rows()));
    });
  }
}

}  // namespace kindling::trainer::detail
