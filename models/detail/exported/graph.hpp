#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <kindling/models/detail/exported/arguments.hpp>

namespace torch::nn {
class Module;
}

namespace kindling::detail::pt2 {

/// Whose modes a graph's operators follow. The modules must outlive the graph.
struct Modes {
  /// For each input: the layer whose buffer it is, or null. BatchNorm follows its layer, which `freeze` may switch.
  std::vector<const torch::nn::Module*> owners;
  /// What dropout follows. If it is null, every operator runs as it was exported.
  const torch::nn::Module* model = nullptr;
};

/// Whether a graph has operators that act as in training only, or as in evaluation only.
struct ModeUse {
  bool trains = false;
  bool evaluates = false;
};

/// A call of an operator.
struct Node {
  /// The operator, and the dotted name of the layer that calls it.
  std::string target;
  std::string layer;
  /// Replaces the arguments on the stack with the results.
  std::function<void(Stack&, c10::Device)> call;
  std::vector<Argument> arguments;
  std::vector<size_t> reads;
  /// Those of `reads` whose tensors it may change.
  std::vector<size_t> changes;
  /// The slot of each result, with lists taken apart. Nothing for one that has no name.
  std::vector<std::optional<size_t>> results;
  /// The slots that no later node needs.
  std::vector<size_t> releases;
  /// If all it does is to count a batch: the BatchNorm layer that it counts for.
  const torch::nn::Module* counts_for = nullptr;
  /// How it treats the first tensor that it reads. With `views_each`, each result is a view of the tensor in its place.
  enum class Access { reads_values, reads_shape, views, views_each, writes } access = Access::reads_values;
};

/// A graph whose operators and arguments are resolved. Several threads may run it at once.
class Graph {
 public:
  /// `depth` counts the graphs around it.
  Graph(const nlohmann::json& graph, const Modes& modes, int depth = 0);

  [[nodiscard]] Stack run(Stack inputs, c10::Device device) const;

  /// Whether that input's values, and not only its shape, reach that output.
  [[nodiscard]] bool depends_on(size_t output, size_t input) const;
  /// Whether a run may change that input's values.
  [[nodiscard]] bool writes(size_t input) const;
  /// For each input: whether anything but these operators of ATen reads its values.
  [[nodiscard]] std::vector<bool> inputs_read_outside(const std::vector<std::string>& operators) const;
  /// From now on, autograd keeps only the inputs of each of the model's repeated blocks. Returns how many those are.
  int64_t recompute_blocks();
  [[nodiscard]] const ModeUse& mode_use() const noexcept { return mode_use_; }

 private:
  /// Some nodes in a row, and the slots through which values enter and leave them.
  struct Block {
    size_t begin;
    size_t end;
    std::vector<size_t> inputs{};
    std::vector<size_t> outputs{};
    /// The places among `inputs` of the buffers that the nodes change.
    std::vector<size_t> changed{};
  };

  /// Nothing if the nodes cannot run a second time, because an input would have changed by then.
  [[nodiscard]] std::optional<Block> block_of(size_t begin, size_t end) const;
  void run_nodes(size_t begin, size_t end, Frame& frame) const;
  void run_block(const Block& block, Frame& frame) const;
  void add_results(const nlohmann::json& outputs, std::map<std::string, size_t>& slots, Node& node);
  void gather_counters();
  void plan_releases();

  size_t inputs_ = 0;
  std::vector<Node> nodes_;
  /// The nodes that count batches where nothing reads the count. One kernel stands for them all.
  std::vector<Node> counters_;
  std::vector<Argument> outputs_;
  /// For each output: the slots that it is made of.
  std::vector<std::vector<size_t>> output_slots_;
  /// For each slot: the one whose memory it may share, or else itself.
  std::vector<size_t> bases_;
  ModeUse mode_use_;
  std::vector<Block> recomputed_;
};

}  // namespace kindling::detail::pt2
