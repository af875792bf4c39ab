#include <kindling/apps/trainer/config/starting_weights.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/models/freeze.hpp>
#include <kindling/models/weights.hpp>

namespace kindling::trainer::detail {
namespace {

std::vector<std::string> start_from(const Model& model, const std::filesystem::path& path,
                                    const WeightsOptions& options) {
  const LoadedWeights result = load_weights(model, path, options);
  std::vector<std::string> notes{c10::str("starts from ", result.loaded.size(), " tensors of ", path.string())};
  if (!result.new_head.empty()) {
    notes.push_back(c10::str("has a new head (", kindling::detail::join(result.new_head),
                             "), as the file's has another number of outputs"));
  }
  if (!result.summed.empty())
    notes.push_back(c10::str("takes grey images, so ", result.summed.front(), " is summed over the colours"));
  return notes;
}

// A run on small images has the small stem, but one that starts from its weights has the standard one by default.
const char* stem_hint(std::string_view message) {
  const bool is_stem = message.find("\"conv1.weight\" has shape") != std::string_view::npos &&
                       message.find("7, 7] in the model") != std::string_view::npos;
  return is_stem && message.ends_with("3, 3] in the weights") ? R"(; for such a resnet, set "stem": "small")" : "";
}

// What was frozen before, as by peft, stays so.
void freeze_for(std::optional<int64_t> epochs, const Model& model, const std::vector<std::string>& patterns,
                StartingWeights& start) {
  for (const NamedTensor& each : model.parameters()) {
    if (epochs && each.tensor.requires_grad()) start.thawing.push_back(each.tensor);
  }
  int64_t count = 0;
  for (const NamedTensor& frozen : freeze(model, patterns)) count += frozen.tensor.numel();
  std::erase_if(start.thawing, [](const at::Tensor& each) { return each.requires_grad(); });
  start.frozen_epochs = epochs.value_or(0);
  start.notes.push_back(c10::str("has ", kindling::detail::with_commas(count), " frozen parameters (",
                                 kindling::detail::join(patterns), ')',
                                 epochs ? c10::str(", which train from epoch ", *epochs + 1, " on") : ""));
}

}  // namespace

ImportOptions import_keys(Section& model) {
  return {
      model.get("widen", true, "Whether 16-bit weights become float32. In 16 bits, most of an update is rounded away."),
      model.get("allow_one_mode", false,
                "Accepts a file that holds only the training mode or only the evaluation mode, though they differ.")};
}

std::optional<std::filesystem::path> weights_key(Section& model) {
  return model.optional<std::filesystem::path>("weights",
                                               "A safetensors file, or an index of shards, to start from. Its last "
                                               "layer is left out if it has another number of outputs.");
}

std::function<StartingWeights(const Model&)> starting_weights_keys(Section& model) {
  const auto path = weights_key(model);
  const WeightsOptions options{model.get<std::map<std::string, std::string>>(
      "renames", {}, "From a name in the weights, or its leading dotted parts, to the model's.")};
  const auto patterns = model.names(
      "freeze", "What is not trained: layers, names in which * is any text, or backbone for all but the last layer.");
  const auto epochs = model.optional<int64_t>(
      "freeze_epochs", "The epochs after which that trains too. By default it never does.", {.at_least = 1});
  return [path, options, patterns, epochs, weights_place = model.place("weights"),
          renames_place = model.place("renames"), freeze_place = model.place("freeze")](const Model& made) {
    if (!path && !options.renames.empty()) warn(renames_place + ": there are no \"weights\" to rename");
    StartingWeights start;
    try {
      if (path) start.notes = start_from(made, *path, options);
    } catch (const InputError& error) {
      throw InputError(weights_place, ": ", error.what(), stem_hint(error.what()));
    }
    try {
      if (epochs && patterns.empty()) throw InputError("it names nothing, but freeze_epochs is set");
      if (!patterns.empty()) freeze_for(epochs, made, patterns, start);
    } catch (const InputError& error) {
      throw InputError(freeze_place, ": ", error.what());
    }
    return start;
  };
}

}  // namespace kindling::trainer::detail
