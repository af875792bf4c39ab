#pragma once

#include <map>
#include <string>
#include <vector>

#include <kindling/models/detail/exported/archive.hpp>
#include <kindling/models/detail/exported/graph.hpp>

namespace kindling::detail::pt2 {

/// What a graph is given besides the batch.
struct GraphInputs {
  /// None for an input that comes from the batch, or that the graph has built in.
  Stack values;
  /// For each: the layer whose buffer it is, or null.
  std::vector<const torch::nn::Module*> owners;
  /// The places and names of the tensors that are not in the `state_dict`.
  std::vector<std::pair<size_t, std::string>> unsaved;
};

/// An archive's tensors, as a tree of modules like the one that Python had.
class Layers {
 public:
  /// `root` must outlive it.
  explicit Layers(torch::nn::Module& root) : root_(root) {}

  /// Reads the tensors of the model in that folder. Parameters and buffers that it has already are shared.
  GraphInputs inputs_for(const nlohmann::json& model, Archive& archive, const std::string& folder);
  /// Makes a tensor that is not in the `state_dict` one of the model's buffers, under the prefix `extra_state`. Returns
  /// the one tensor that all graphs are to use for that name.
  at::Tensor keep_as_state(const std::string& name, const at::Tensor& tensor);
  /// Moves the tensors that the modules do not hold, in place.
  void move_constants(at::Device device) const;

 private:
  /// The module that holds the tensor of that dotted name.
  torch::nn::Module& owner_of(const std::string& name);

  torch::nn::Module& root_;
  std::map<std::string, torch::nn::Module*> modules_;
  /// Parameters and buffers, by name.
  std::map<std::string, at::Tensor> shared_;
  std::vector<at::Tensor> constants_;
};

}  // namespace kindling::detail::pt2
