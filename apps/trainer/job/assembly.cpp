#include <kindling/apps/trainer/job/assembly.hpp>

#include <set>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/metrics/average.hpp>

namespace kindling::trainer::detail {
namespace {

std::set<std::filesystem::path> files_of(const Json& section) try {
  std::set<std::filesystem::path> files;
  for (const std::string& path : absolute_paths_in(section.value("path", section.value("input", Json())))) {
    const kindling::detail::ShardList list(path);
    for (const std::filesystem::path& file : list.files()) files.insert(file.lexically_normal());
  }
  return files;
} catch (const InputError&) {
  return {};  // A user's source may read a folder in a way of its own.
}

// It is easy to hold out a shard and forget that the folder or the glob of the training data still has it.
void require_apart(const Json& data) {
  for (const char* key : {"validation", "test"}) {
    if (!data.value(key, Json()).is_object()) continue;
    const std::set<std::filesystem::path> training = files_of(data);
    const std::set<std::filesystem::path> held_out = files_of(data[key]);
    const auto shared = std::ranges::find_if(held_out, [&](const auto& file) { return training.contains(file); });
    if (held_out != training && shared != held_out.end())
      throw InputError(shared->string(), " is a shard of both the training and the ", key, " data");
  }
}

}  // namespace

DataRequest request_of(const Recipe& recipe, std::shared_ptr<const InputReader> stored) {
  DataRequest request{.seed = recipe.seed, .takes_ids = recipe.model.value.takes_ids, .stored = std::move(stored)};
  request.embeds_categories = recipe.model.value.embeds_categories;
  request.wants_whole_pictures = recipe.images.value.resizes_crops();
  const bool has_function = recipe.loss && recipe.loss->function;
  if (has_function) request.kind = recipe.loss->kind;
  recipe.model.use([&](const ModelChoice& choice) {
    if (!choice.form) return;
    request.model = choice.form();
    if (has_function && !request.model->prediction_shape)
      throw InputError("the model returns only a loss, so the config cannot name another");
    if (recipe.loss && !has_function && !request.model->returns_loss)
      throw InputError(R"(the loss is "model", but the model returns none)");
  });
  if (recipe.has_no_loss && !recipe.own_step.value)
    throw InputError(recipe.own_step.place, R"(: the supervised step needs a loss; "none" is for a step of your own)");
  request.has_own_loss =
      recipe.loss ? !has_function : !recipe.has_no_loss && request.model && request.model->returns_loss;
  return request;
}

Splits load_splits(const Recipe& recipe, std::shared_ptr<const InputReader> stored, bool is_verbose) {
  DataRequest request = request_of(recipe, std::move(stored));
  request.is_verbose = is_verbose;
  Splits splits = recipe.data.use([&](const DataFactory& read) {
    Data data = read(request);
    if (!data.reader || data.reader->takes_shards()) require_apart(recipe.resolved["data"]);
    const bool has_targets = kindling::detail::find_named(data.train.rows, "target") != nullptr;
    if (!request.has_own_loss && (recipe.has_no_loss || !has_targets)) {
      if (request.kind || !recipe.own_step.value)
        throw InputError(R"(the key "target" is missing; it is required unless the model returns its own loss)");
      data.validation = data.test = {};
      data.notes.emplace_back("with no loss, nothing is validated or tested");
    }
    return prepare(data, request);
  });
  recipe.classes.use([&](const ClassOptions& options) { settle_classes(options, splits); });
  return splits;
}

void set_up_arithmetic(const Recipe& recipe, int ranks_on_machine) {
  at::set_num_threads(static_cast<int>(recipe.threads.value_or(std::max(1, usable_cores() / ranks_on_machine))));
  flush_denormals();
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

std::exception_ptr with_remedies(const std::exception_ptr& failure, const Recipe& recipe) {
  // By its words, because TorchScript and our own checks pass the message on in exceptions of other types.
  const bool is_on_gpu = describe(failure).find("CUDA out of memory") != std::string::npos;
  if (!is_on_gpu && describe(failure).find("can't allocate memory") == std::string::npos) return failure;
  const int64_t batch_size = recipe.batch_size.value;
  return std::make_exception_ptr(Error(
      is_on_gpu ? "the GPU" : "the machine", " has run out of memory with train.batch_size ", batch_size,
      recipe.eval_batch_size > batch_size ? c10::str(" and train.eval_batch_size ", recipe.eval_batch_size) : "",
      "; lower it and raise train.accumulate to match, ",
      recipe.model.value.form && !recipe.recompute.value ? "set train.recompute to true, " : "",
      "set precision to bfloat16, ", is_on_gpu ? "set train.placement to streamed, " : "", "or take a smaller model"));
}

}  // namespace kindling::trainer::detail
