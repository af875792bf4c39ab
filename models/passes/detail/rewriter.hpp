#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace kindling::detail::pt2 {

/// What an argument of a node has to be: any value, a number, or the result of a call.
struct Pattern {
  enum class Kind { value, number, call, through };

  Pattern(double given) : kind(Kind::number), number(given) {}
  /// Any value. Wherever the name stands, it is the same one.
  Pattern(const char* given) : kind(Kind::value), name(given) {}

  /// A call of one of these operators, such as "add.Tensor", whose result nothing else uses. With a name, it may have
  /// further arguments, for the pass to read.
  static Pattern call(std::vector<std::string> operators, std::vector<Pattern> arguments, std::string name = {});
  /// `inner`, after any number of calls of these operators that keep its type.
  static Pattern through(std::vector<std::string> operators, Pattern inner);

  Kind kind;
  double number = 0;
  std::string name{};
  std::vector<std::string> operators{};
  std::vector<Pattern> arguments{};
};

/// The values and calls that a pattern has named.
struct Match {
  std::map<std::string, const nlohmann::json*> parts{};
  /// The places of all its calls, of which the last one stands first.
  std::vector<size_t> places{};

  /// An argument, or a node.
  [[nodiscard]] const nlohmann::json& operator[](const std::string& name) const { return *parts.at(name); }
};

/// A node's argument of that name, or null if it has the default.
[[nodiscard]] const nlohmann::json* argument_of(const nlohmann::json& node, std::string_view name);
/// "add.Tensor" for "torch.ops.aten.add.Tensor".
[[nodiscard]] std::string_view operator_of(const nlohmann::json& node);
[[nodiscard]] bool is_in_place(const nlohmann::json& node);

/// Changes a graph of an archive, which must be sound.
class Rewriter {
 public:
  /// Gives a node's "target" and "inputs", or null to leave the match as it is.
  using Replacement = std::function<nlohmann::json(const Match&)>;

  explicit Rewriter(nlohmann::json& graph);

  /// Puts one node in the place of each match's last call, and returns how often.
  int replace(const Pattern& pattern, const Replacement& replacement);
  /// Adds a call that takes the tensor `argument`, before the node at that place. The argument becomes its result.
  void pass_through(const std::string& target, const char* parameter, size_t place, nlohmann::json& argument);
  /// Puts in the added calls, and takes out the replaced ones.
  void finish();

  [[nodiscard]] nlohmann::json& graph() const { return graph_; }
  /// The node that makes a tensor, or null.
  [[nodiscard]] const nlohmann::json* source_of(const nlohmann::json& argument) const;
  /// A tensor's sizes at the export, with -1 for one that varies. Nothing for another argument.
  [[nodiscard]] std::optional<std::vector<int64_t>> shape_of(const nlohmann::json& argument) const;

 private:
  [[nodiscard]] const nlohmann::json* form_of(const nlohmann::json& argument) const;
  [[nodiscard]] bool matches(const Pattern& pattern, const nlohmann::json& argument, Match& match) const;
  [[nodiscard]] bool matches_call(const Pattern& pattern, size_t place, Match& match) const;
  [[nodiscard]] bool can_move_to_end(const Match& match) const;
  void count_uses(const nlohmann::json& argument, int change);

  nlohmann::json& graph_;
  std::map<std::string, size_t> sources_;
  std::map<std::string, int> uses_;
  /// The calls to add before each place.
  std::map<size_t, std::vector<nlohmann::json>> added_;
};

}  // namespace kindling::detail::pt2
