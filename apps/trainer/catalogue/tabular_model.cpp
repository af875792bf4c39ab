#include <kindling/apps/trainer/catalogue/tabular_model.hpp>

#include <algorithm>
#include <bit>

#include <kindling/apps/trainer/catalogue/room.hpp>
#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/models/tabular.hpp>

namespace kindling::trainer::detail {
namespace {

std::string tabular_defaults(int64_t version, const Task& task, int64_t training_rows, int64_t /*validation_rows*/) {
  constexpr int64_t usual_steps = 2000;
  const int64_t rows = std::max<int64_t>(training_rows, 1);
  const auto batch_size = std::clamp<int64_t>(std::bit_floor<uint64_t>(rows / 16), 32, 256);
  const int64_t batches = (rows + batch_size - 1) / batch_size;
  // A small table is soon learnt by heart, but even it needs a few hundred steps.
  const int64_t epochs = std::clamp<int64_t>(usual_steps / batches, 5, std::max<int64_t>(40, 200 / batches));
  // The decay over the whole run stays the same for a long one.
  const double decay = 2.5 * std::min(1.0, static_cast<double>(usual_steps) / static_cast<double>(epochs * batches));

  Json defaults = Json::parse(R"({
    "optimizer": {"type": "adamw", "lr": 0.002, "betas": [0.9, 0.99],
                  "groups": [{"match": "*.bias", "weight_decay": 0}]},
    "schedule": {"type": "one_cycle", "rise": 0.05}})");
  if (version == 1) {  // A sweep that has begun with these goes on with them.
    defaults["model"] = {{"type", "tabular"}, {"hidden", {128, 64, 64}}};
    defaults["optimizer"]["betas"][1] = 0.95;
  } else {
    if (task.kind == TaskKind::regression) defaults["model"] = {{"type", "tabular"}, {"dropout", 0.05}};
    // An epoch of a small table takes less time than its checkpoint.
    defaults["handlers"] = Json::parse(R"([{"type": "checkpoint", "min_seconds": 5}])");
  }
  defaults["optimizer"]["weight_decay"] = decay;
  if (task.category_rows.empty() ||
      std::ranges::any_of(task.category_rows, [](const auto& rows) { return rows.empty(); }))
    defaults["optimizer"]["groups"].push_back(
        {{"match", "cosines.*"}, {"weight_decay", 0}});  // Only numbers have them.
  // Each input becomes many values, which should stay in the cache. A thread of version 2 takes 64 samples at a time.
  const auto eval_batch_size =
      std::clamp<int64_t>(std::bit_floor<uint64_t>(16'384 / (task.inputs + 1)), version == 1 ? 64 : 256, 1024);
  defaults["train"] = {{"eval_batch_size", eval_batch_size}, {"epochs", epochs}, {"batch_size", batch_size}};
  return to_text(defaults);
}

}  // namespace

ModelChoice read_tabular(Section& section) {
  TabularOptions options{};
  options.hidden = section.get("hidden", options.hidden, "The widths of each member's hidden layers.",
                               {.at_least = 1, .at_most = 1'000'000});
  options.members =
      section.get("members", options.members, "The networks in the ensemble.", {.at_least = 1, .at_most = 1024});
  options.dropout =
      section.get("dropout", options.dropout,
                  "The probability of dropout after each hidden layer. For regression, the default is half of this.",
                  {.at_least = 0, .below = 1});
  options.version = section.get("version", options.version,
                                "Weights fit only their own version. In 1, the members share their embeddings.",
                                {.at_least = 1, .at_most = 2});
  ModelChoice choice([options](const Task& task) {
    if (!task.label_shape.empty()) throw InputError("tabular predicts one label per row, and not one per position");
    require_room_for_weights(static_cast<double>(options.members) *
                             weights_between(task.inputs, options.hidden, task.outputs));
    TabularOptions fitted = options;
    fitted.category_rows = task.category_rows;
    fitted.category_rows.resize(task.inputs);
    fitted.outputs = task.outputs;
    return tabular(fitted);
  });
  choice.embeds_categories = true;
  choice.refits = options.version > 1;
  choice.defaults = std::bind_front(tabular_defaults, options.version);
  return choice;
}

}  // namespace kindling::trainer::detail
