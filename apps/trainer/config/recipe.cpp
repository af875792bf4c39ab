#include <kindling/apps/trainer/config/recipe.hpp>

#include <algorithm>
#include <array>
#include <bit>

#include <kindling/apps/trainer/config/sweep_options.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/metrics/entities.hpp>

namespace kindling::trainer::detail {
namespace {

using Names = std::vector<std::string>;

// Two of one of these would write the same file, or the same weights.
bool is_single(std::string_view handler) {
  constexpr std::array<std::string_view, 6> types{"checkpoint", "csv",         "jsonl",
                                                  "report",     "tensorboard", "weight_average"};
  return std::ranges::count(types, handler) > 0;
}

// Declares the keys of the config, but for those of the registry's types.
class RecipeReader {
 public:
  RecipeReader(Recipe& recipe, const Registry& registry, const Splits* data)
      : recipe_(recipe), registry_(registry), data_(data) {}

  void operator()(Section& root) const {
    root.optional<std::string>("$schema", "For editors: a file with the output of kindling schema.");
    read_machine(root);
    read_parts(root);
    root.section("train", "How to train.", [this](Section& train) { read_training(train); });
    root.parts(
        "handlers", "A list of what else to do while training. An entry replaces the default of its type.",
        {.types = registry_.handlers.types(), .always = {"progress", "jsonl", "nan_guard", "checkpoint", "report"}},
        [this](const std::string& type, Section& section) {
          auto handler = choose(registry_.handlers, type, section);
          if (!section.get("enabled", true, "false turns it off.")) return;
          if (is_single(type) && kindling::detail::find_named(recipe_.handlers, type) != nullptr)
            throw InputError(handler.place, ": there is already a handler \"", type, "\", and a run can have only one");
          recipe_.handlers.push_back(std::move(handler));
        });
    recipe_.usual_select = usual_select();
    read_metrics(
        root,
        "A list of what to compute on the validation data, beside the loss. By default accuracy, or mae, rmse and r2. "
        "Tokens also get perplexity, and tags like B-PER get entity_f1.",
        {.types = registry_.metrics.types(), .fallback = default_metrics(), .always = metric_to_select_by()},
        recipe_.metrics);
    static_cast<void>(sweep_keys(root));
  }

  void read_model(Section& root) const {
    root.part("model", "What to train. Its input and output sizes come from the data.",
              {.types = registry_.models.types(), .required = true}, [this](const std::string& type, Section& section) {
                recipe_.model = choose(registry_.models, type, section);
                recipe_.starting_weights = starting_weights_keys(section);
              });
  }

 private:
  template <class T>
  static Chosen<T> choose(const Catalogue<T>& catalogue, const std::string& type, Section& section) {
    return {catalogue.read(type, section), section.place(), type};
  }

  [[nodiscard]] Names default_loss() const {
    if (data_ == nullptr) return {};
    if (data_->has_own_loss) return {"model"};
    if (!data_->task.has_targets) return {"none"};
    const TaskKind kind = data_->task.kind;
    return {kind == TaskKind::regression ? "mse" : (kind == TaskKind::binary ? "bce" : "cross_entropy")};
  }

  [[nodiscard]] Names default_metrics() const {
    if (data_ == nullptr || !data_->task.has_targets || recipe_.has_no_loss) return {};
    const Column* target = kindling::detail::find_named(data_->train, "target");
    if (data_->task.targets.is_next_token || (target != nullptr && target->ragged && target->ragged->has_own_length))
      return {"perplexity", "accuracy"};
    if (!data_->task.label_shape.empty() && EntityF1::takes(data_->task.targets.classes))
      return {"entity_f1", "accuracy"};
    return data_->task.kind == TaskKind::regression ? Names{"mae", "rmse", "r2"} : Names{"accuracy"};
  }

  // On few rows, one or two confident mistakes raise the log loss while the model still improves. But only the loss
  // knows of class weights.
  [[nodiscard]] std::string usual_select() const {
    if (data_ == nullptr || data_->validation.rows() == 0 || recipe_.own_step.value) return "last";
    const Task& task = data_->task;
    const bool has_plain_classes =
        task.has_targets && task.kind != TaskKind::regression && task.label_shape.empty() && task.class_weights.empty();
    return has_plain_classes && kindling::detail::find_named(recipe_.handlers, "early_stopping") == nullptr
               ? "val/brier"
               : "val/loss";
  }

  // It has to be computed, whatever others the config lists.
  [[nodiscard]] Names metric_to_select_by() const {
    for (const PartType& type : registry_.metrics.types()) {
      if (recipe_.select.value.value_or(recipe_.usual_select) == "val/" + type.name) return {type.name};
    }
    return {};
  }

  // A file of validation rows has been kept apart on purpose.
  [[nodiscard]] bool usually_refits() const {
    if (data_ == nullptr || data_->validation.rows() == 0) return false;
    const bool is_share = data_->validates_on_share && data_->train.rows() + data_->validation.rows() < 1'000'000;
    return data_->validates_on_latest || (recipe_.model.value.refits && is_share);
  }

  // A small table would otherwise get only a few steps in all.
  [[nodiscard]] int64_t default_batch_size() const {
    return std::clamp<int64_t>(std::bit_floor<uint64_t>((data_ != nullptr ? data_->train.rows() : 2048) / 16), 16, 128);
  }

  void read_machine(Section& root) const {
    recipe_.seed =
        root.get<int64_t>("seed", 0, "Decides the first weights, the split, the order and dropout.", {.at_least = 0});
    recipe_.device = {
        root.get<std::string>("device", "auto", "cpu, cuda, cuda:1 and so on; auto takes a GPU if there is one."),
        root.place("device")};
    recipe_.threads = root.integer_or_auto(
        "threads", "LibTorch's CPU threads; auto is one per core, shared out among the machine's ranks.",
        {.at_least = 1, .at_most = 1024});
    recipe_.step.precision = root.choice<Precision>(
        "precision",
        {{"float32", Precision::float32}, {"bfloat16", Precision::bfloat16}, {"float16", Precision::float16}},
        "The arithmetic of products and convolutions. Weights stay float32, and float16 comes with loss scaling.");
    root.section("distributed", "For runs on several ranks.", [this](Section& section) {
      recipe_.group.timeout = std::chrono::duration<double>(
          section.get("timeout", recipe_.group.timeout.count(),
                      "The seconds to wait for another rank before the job fails.", {.above = 0, .at_most = 1e6}));
    });
    recipe_.tf32 =
        root.get("tf32", false, "Lets a GPU compute float32 products and convolutions with a 10-bit mantissa.");
    recipe_.cudnn_autotune =
        root.get("cudnn_autotune", true,
                 "Lets cuDNN pick its algorithms by timing, which can change the rounding between runs.");
    recipe_.deterministic = root.get(
        "deterministic", false,
        "Makes a run on a GPU repeat and resume bit for bit, at some cost in speed. It overrules cudnn_autotune.");
  }

  void read_parts(Section& root) const {
    root.part("data", "What to learn from.", {.types = registry_.data.types(), .required = true},
              [this](const std::string& type, Section& section) {
                recipe_.data = choose(registry_.data, type, section);
                recipe_.images = {ImageKeys(section), section.place()};
              });
    read_model(root);
    root.part(
        "loss",
        "By default the model's own, if it returns one. Or else cross_entropy for labels (text, one-hot rows, 0 and 1, "
        "or in an array any integers), bce for several columns of 0 and 1, and otherwise mse.",
        {.types = registry_.losses.types(), .fallback = default_loss()},
        [this](const std::string& type, Section& section) {
          recipe_.has_no_loss = type == "none";
          if (!recipe_.has_no_loss) recipe_.loss = registry_.losses.read(type, section);
        });
    root.section("classes", "For classification: how the classes count.", [this](Section& section) {
      recipe_.classes = {
          {section.choice_or_numbers(
               "weights", "What a sample weighs in the loss, by label; balanced makes all classes weigh the same.",
               {.at_least = 0, .choices = {"balanced"}}),
           section.label("positive",
                         "With two classes: the one that precision, recall and the threshold are about. By default the "
                         "second in order."),
           section.optional<double>("threshold", "The probability above which that class is predicted. By default 0.5.",
                                    {.above = 0, .below = 1})},
          section.place()};
    });
    root.part("optimizer", "How gradients change the weights.",
              {.types = registry_.optimizers.types(), .fallback = {"adam"}},
              [this](const std::string& type, Section& section) {
                recipe_.optimizer = choose(registry_.optimizers, type, section);
              });
    root.part("schedule", "How the learning rate changes.", {.types = registry_.schedules.types()},
              [this](const std::string& type, Section& section) {
                recipe_.handlers.push_back(choose(registry_.schedules, type, section));
                recipe_.has_schedule = true;
              });
    root.part("step", "What is done with a batch. A program of your own can add types, such as a GAN's.",
              {.types = registry_.steps.types(), .fallback = {"supervised"}},
              [this](const std::string& type, Section& section) {
                recipe_.own_step = choose(registry_.steps, type, section);
              });
  }

  void read_training(Section& train) const {
    const Rule count{.at_least = 1, .at_most = 1e9};
    recipe_.limits.epochs = train.get<int64_t>("epochs", 10, "The passes over the training data.", count);
    recipe_.limits.iterations =
        train.optional<int64_t>("iterations", "Stops after this many batches, if that comes first.", {.at_least = 1});
    recipe_.batch_size = {
        train.get<int64_t>("batch_size", default_batch_size(),
                           "The samples in a batch, over all ranks. The default is smaller for under 2,048 rows.",
                           count),
        train.place("batch_size")};
    recipe_.recompute = {train.get("recompute", false,
                                   "Whether an exported model keeps only each block's input, and computes the block "
                                   "again in the backward pass. That saves most of the memory for activations."),
                         train.place("recompute")};
    recipe_.eval_batch_size =
        train
            .optional<int64_t>(
                "eval_batch_size",
                "The same for validation and test data. By default batch_size, or with recompute a quarter of it.",
                count)
            .value_or(recipe_.recompute.value ? (recipe_.batch_size.value + 3) / 4 : recipe_.batch_size.value);
    recipe_.shuffle = train.get("shuffle", true, "Whether each epoch has a new order.");
    recipe_.shuffles_blocks = train.get(
        "shuffle_blocks", true,
        "Whether data of over 256 MiB is shuffled within windows of random blocks, which a disk reads quickly.");
    recipe_.drop_last = train.get("drop_last", false, "Whether to leave out an epoch's last batch if it is short.");
    recipe_.step.accumulate = train.get<int64_t>("accumulate", 1, "The batches per optimizer step.", count);
    recipe_.step.clip_norm =
        train.optional<double>("clip_norm", "The largest total norm of the gradient.", {.above = 0});
    recipe_.step.clip_value =
        train.optional<double>("clip_value", "The largest magnitude of any element of the gradient.", {.above = 0});
    recipe_.step.path =
        train.choice("step", step_paths(), "How a step is run; auto takes the fastest way that applies.");
    recipe_.compiled = {
        train.optional<std::filesystem::path>(
            "compiled",
            "A file from kindling.compile(config, out), whose native code runs both passes of an exported model."),
        train.place("compiled")};
    if (recipe_.recompute.value) {
      // A replay could not set the random generators back.
      if (recipe_.compiled.value || recipe_.step.path == StepPath::graph || recipe_.step.path == StepPath::fused)
        throw InputError(recipe_.recompute.place, ": such a step cannot also be replayed, fused or compiled");
      recipe_.step.path = StepPath::eager;
    }
    recipe_.step.exact_replay = train.get("exact_replay", false,
                                          "If true, steps and predictions use LibTorch's kernels and no passes. They "
                                          "are slower, and round as PyTorch does.");
    recipe_.step.sync_batch_norm = train.get(
        "sync_batch_norm", false, "On several ranks: whether BatchNorm takes its statistics over the whole batch.");
    recipe_.step_place = train.place("step");
    recipe_.placement = train.choice<Placement>(
        "placement",
        {{"auto", Placement::automatic}, {"resident", Placement::resident}, {"streamed", Placement::streamed}},
        "Whether the data lies on the GPU or is streamed to it; auto keeps it there if it takes at most half of the "
        "free memory.");
    recipe_.select = {
        train.optional<std::string>("select",
                                    "Whose weights are exported and tested: the last epoch's, or the best one's by a "
                                    "metric such as val/loss. By default early stopping's metric, or else val/brier "
                                    "for plain classes, val/loss for other tasks, and last with no validation data."),
        train.place("select")};
    recipe_.refit = train
                        .optional<bool>("refit",
                                        "Whether to train again with the validation rows too, and export that model. "
                                        "By default, if they are a table's latest rows, and for tabular if they are a "
                                        "share of under a million rows.")
                        .value_or(usually_refits());
    read_metrics(train, "A list of what to compute on the training batches, beside the loss.",
                 {.types = registry_.metrics.types()}, recipe_.train_metrics);
  }

  void read_metrics(Section& parent, const std::string& summary, const Section::PartOptions& options,
                    std::vector<Chosen<MetricFactory>>& metrics) const {
    parent.parts("metrics", summary, options, [&](const std::string& type, Section& section) {
      metrics.push_back(choose(registry_.metrics, type, section));
      metrics.back().name = section.get("name", type, "Its name in the logs.");
    });
  }

  Recipe& recipe_;
  const Registry& registry_;
  const Splits* data_;
};

Document with_defaults_of_model(Document document, const Registry& registry, const Splits* data) {
  if (!document.root().contains("model")) return document;
  Recipe recipe;
  read_root(document.only("model"), [&](Section& root) { RecipeReader(recipe, registry, data).read_model(root); });
  const Splits none{};
  const Splits& known = data != nullptr ? *data : none;
  if (!recipe.model.value.defaults) return document;
  Json defaults = Json::parse(recipe.model.value.defaults(known.task, known.train.rows(), known.validation.rows()));
  // Those of an optimizer with no type are for any.
  const Json chosen = document.value("optimizer");
  if (defaults.contains("optimizer") && defaults["optimizer"].is_object() &&
      (chosen.is_string() || chosen.contains("type")))
    defaults["optimizer"].emplace("type", Json(chosen.is_string() ? chosen : chosen["type"]));
  document.fill_in(defaults);
  return document;
}

}  // namespace

Recipe read_recipe(const Document& document, const Registry& registry, const Splits* data) {
  Recipe recipe;
  recipe.resolved = read_root(with_defaults_of_model(document, registry, data), RecipeReader(recipe, registry, data));
  recipe.resolved["train"]["refit"] = recipe.refit;
  for (const char* not_of_the_run : {"$schema", "sweep"}) recipe.resolved.erase(not_of_the_run);
  return recipe;
}

const std::vector<std::pair<std::string, StepPath>>& step_paths() {
  static const std::vector<std::pair<std::string, StepPath>> paths{{"auto", StepPath::automatic},
                                                                   {"eager", StepPath::eager},
                                                                   {"fused", StepPath::fused},
                                                                   {"graph", StepPath::graph}};
  return paths;
}

bool is_validation_metric(const Json& name) { return name.is_string() && name.get<std::string>().starts_with("val/"); }

// Those that stop or slow down a run follow the validation loss by default.
bool follows_validation(const Json& part) {
  if (!part.is_object() || part.value("enabled", Json()) == false) return false;
  const Json metric = part.value("metric", Json());
  return is_validation_metric(metric) ||
         (metric.is_null() && (part["type"] == "early_stopping" || part["type"] == "plateau"));
}

Json recipe_schema(const Registry& registry) {
  Recipe unused;
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "Kindling trainer config"}};
  schema.update(describe_root(RecipeReader(unused, registry, nullptr)));
  return schema;
}

}  // namespace kindling::trainer::detail
