#pragma once

#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/base/output.hpp>
#include <kindling/models/detail/exported/graph.hpp>
#include <kindling/models/detail/exported/input_shapes.hpp>
#include <kindling/models/exported.hpp>

namespace kindling::detail::pt2 {

/// How a batch's fields become a graph's inputs, and the graph's outputs a model's.
class Signature {
 public:
  explicit Signature(const nlohmann::json& model);

  /// Checks the batch's fields, and puts them in their places among `inputs`. If the batch has no target and
  /// `may_lack_target`, zeros stand in for it, and the result is false.
  bool bind(const Batch& batch, bool may_lack_target, Stack& inputs) const;
  /// "prediction", "loss" if `with_loss`, and the other tensors under their own names.
  [[nodiscard]] Output output_of(const Stack& outputs, bool with_loss) const;

  /// The place of "prediction" among the graph's outputs, if the model also returns a loss.
  [[nodiscard]] std::optional<size_t> prediction_beside_loss() const;
  /// Whether the target is needed for the loss alone.
  [[nodiscard]] bool predicts_without_target(const Graph& graph) const;
  [[nodiscard]] const std::vector<std::pair<size_t, TensorForm>>& outputs() const noexcept { return outputs_; }
  [[nodiscard]] ExportedForm form() const;
  [[nodiscard]] const std::vector<std::string>& unreadable_guards() const { return shapes_.unreadable_guards(); }

 private:
  void read_inputs(const nlohmann::json& model, const nlohmann::json& call);
  void read_outputs(const nlohmann::json& module, const nlohmann::json& call);

  InputShapes shapes_;
  /// For each of those inputs: its place among all of the graph's.
  std::vector<size_t> places_;
  /// Which of them takes the target.
  std::optional<size_t> target_;
  /// The outputs that are tensors: the place of each among all, and its form under the name that it gets.
  std::vector<std::pair<size_t, TensorForm>> outputs_;
};

}  // namespace kindling::detail::pt2
