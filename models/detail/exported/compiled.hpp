#pragma once

#include <filesystem>
#include <functional>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/step/detail/compiled_passes.hpp>
#include <kindling/models/detail/exported/layers.hpp>
#include <kindling/models/detail/exported/signature.hpp>

// The trainer's side of `kindling.compile`, which has AOTInductor generate both passes of an exported model.
namespace kindling::detail::pt2 {

/// An exported model in training mode. It refers to the model's own parts.
struct TrainingProgram {
  const torch::nn::Module& root;
  const Signature& signature;
  const Graph& graph;
  const GraphInputs& inputs;
  /// What is done to the prediction. It may be null.
  std::function<at::Tensor(const at::Tensor&)> arrange;
  bool needs_prediction;
  /// Reads the graph from the archive again.
  std::function<nlohmann::json()> read_graph;
};

/// The module of an exported model.
struct Compilable : MayBeCompiled {
  [[nodiscard]] virtual TrainingProgram training_program() const = 0;
};

/// What the code's inputs and outputs are for the model as it now is, under the keys "inputs" and "outputs". The first
/// output is the one that the loss comes from.
[[nodiscard]] nlohmann::json interface_of(const TrainingProgram& program, bool has_own_loss);
/// For each of the graph's inputs, its shape on that batch, or null if it is no tensor.
[[nodiscard]] nlohmann::json shapes_on(const TrainingProgram& program, const Batch& batch);

/// What `kindling.compile` has noted in its file. This runs none of the file's code.
[[nodiscard]] nlohmann::json notes_of_compiled(const std::filesystem::path& file);
/// The file must have been made for this interface. Its code is loaded with the first batch, and if that fails, the
/// error ends in `remedy`.
[[nodiscard]] std::shared_ptr<CompiledPasses> compiled_passes(const std::filesystem::path& file,
                                                              const nlohmann::json& notes,
                                                              const TrainingProgram& program, bool has_own_loss,
                                                              std::string remedy);

}  // namespace kindling::detail::pt2
