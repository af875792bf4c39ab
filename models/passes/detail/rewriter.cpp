#include <kindling/models/passes/detail/rewriter.hpp>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <kindling/models/detail/exported/arguments.hpp>

namespace kindling::detail::pt2 {
namespace {

std::string tensor_name(const nlohmann::json& argument) {
  return argument.contains("as_tensor") ? names_in(argument).at(0) : std::string();
}

bool is_number(const nlohmann::json& argument, double number) {
  const auto [kind, content] = tagged(argument);
  return (kind == "as_int" || kind == "as_float") && content.is_number() &&
         std::abs(content.get<double>() - number) <= 1e-7 * std::abs(number);
}

}  // namespace

Pattern Pattern::call(std::vector<std::string> operators, std::vector<Pattern> arguments, std::string name) {
  Pattern pattern("");
  pattern.kind = Kind::call;
  pattern.name = std::move(name);
  pattern.operators = std::move(operators);
  pattern.arguments = std::move(arguments);
  return pattern;
}

Pattern Pattern::through(std::vector<std::string> operators, Pattern inner) {
  Pattern pattern = call(std::move(operators), {std::move(inner)});
  pattern.kind = Kind::through;
  return pattern;
}

const nlohmann::json* argument_of(const nlohmann::json& node, std::string_view name) {
  for (const nlohmann::json& input : node.at("inputs")) {
    if (input.at("name") == name) return &input.at("arg");
  }
  return nullptr;
}

std::string_view operator_of(const nlohmann::json& node) {
  constexpr std::string_view aten = "torch.ops.aten.";
  const std::string_view target = node.at("target").get_ref<const std::string&>();
  return target.starts_with(aten) ? target.substr(aten.size()) : target;
}

bool is_in_place(const nlohmann::json& node) {
  const std::string_view name = operator_of(node);
  return (name.find("_.") != std::string_view::npos && (!name.starts_with("__") || name.starts_with("__i"))) ||
         name.ends_with(".out") || name.ends_with("_out");
}

Rewriter::Rewriter(nlohmann::json& graph) : graph_(graph) {
  nlohmann::json& nodes = graph.at("nodes");
  for (size_t place = 0; place < nodes.size(); ++place) {
    if (operator_of(nodes[place]) == "_assert_tensor_metadata.default") {
      nodes[place] = nullptr;
      continue;
    }
    for (const nlohmann::json& input : nodes[place].at("inputs")) count_uses(input.at("arg"), 1);
    for (const nlohmann::json& output : nodes[place].at("outputs")) sources_[tensor_name(output)] = place;
  }
  for (const nlohmann::json& output : graph.at("outputs")) count_uses(output, 1);
  sources_.erase("");
}

void Rewriter::count_uses(const nlohmann::json& argument, int change) {
  for (const std::string& name : names_in(argument)) uses_[name] += change;
}

const nlohmann::json* Rewriter::source_of(const nlohmann::json& argument) const {
  const auto found = sources_.find(tensor_name(argument));
  return found != sources_.end() ? &graph_.at("nodes").at(found->second) : nullptr;
}

const nlohmann::json* Rewriter::form_of(const nlohmann::json& argument) const {
  const nlohmann::json& forms = graph_.at("tensor_values");
  const auto found = forms.find(tensor_name(argument));
  return found != forms.end() ? &*found : nullptr;
}

std::optional<std::vector<int64_t>> Rewriter::shape_of(const nlohmann::json& argument) const {
  const nlohmann::json* form = form_of(argument);
  if (form == nullptr) return std::nullopt;
  std::vector<int64_t> shape;
  for (const nlohmann::json& size : form->at("sizes")) shape.push_back(size.value("as_int", int64_t{-1}));
  return shape;
}

bool Rewriter::matches(const Pattern& pattern, const nlohmann::json& argument, Match& match) const {
  using enum Pattern::Kind;
  if (pattern.kind == number) return is_number(argument, pattern.number);
  if (pattern.kind == value) return *match.parts.emplace(pattern.name, &argument).first->second == argument;
  const std::string name = tensor_name(argument);
  const bool is_own = sources_.contains(name) && uses_.at(name) == 1;
  if (pattern.kind == call) return is_own && matches_call(pattern, sources_.at(name), match);

  if (is_own && std::ranges::count(pattern.operators, operator_of(*source_of(argument))) > 0) {
    const nlohmann::json& before = source_of(argument)->at("inputs").at(0).at("arg");
    if (form_of(before) && form_of(argument) && form_of(before)->at("dtype") == form_of(argument)->at("dtype")) {
      match.places.push_back(sources_.at(name));
      return matches(pattern, before, match);
    }
  }
  return matches(pattern.arguments.at(0), argument, match);
}

bool Rewriter::matches_call(const Pattern& pattern, size_t place, Match& match) const {
  const nlohmann::json& node = graph_.at("nodes").at(place);
  if (node.is_null() || std::ranges::count(pattern.operators, operator_of(node)) == 0) return false;
  const nlohmann::json& inputs = node.at("inputs");
  const size_t count = pattern.arguments.size();
  if (inputs.size() < count || (inputs.size() > count && pattern.name.empty())) return false;
  match.parts[pattern.name] = &node;
  match.places.push_back(place);
  for (size_t i = 0; i < count; ++i) {
    if (!matches(pattern.arguments[i], inputs[i].at("arg"), match)) return false;
  }
  return true;
}

// The calls between a match's first and last must not change what it reads, nor use the statistics that it changes.
bool Rewriter::can_move_to_end(const Match& match) const {
  const nlohmann::json& nodes = graph_.at("nodes");
  const auto [first, last] = std::ranges::minmax(match.places);
  for (size_t place = first; place < last; ++place) {
    const nlohmann::json& node = nodes[place];
    if (node.is_null() || std::ranges::count(match.places, place) > 0) continue;
    if (operator_of(node).starts_with("torch.ops.higher_order")) return false;
    if (is_in_place(node) && !tensor_name(node.at("inputs").at(0).at("arg")).ends_with("num_batches_tracked"))
      return false;
    const nlohmann::json* statistics = argument_of(node, "running_mean");
    const auto shares_them = [&](size_t own) {
      const nlohmann::json* other = argument_of(nodes[own], "running_mean");
      return other != nullptr && *other == *statistics;
    };
    if (statistics != nullptr && std::ranges::any_of(match.places, shares_them)) return false;
  }
  return true;
}

int Rewriter::replace(const Pattern& pattern, const Replacement& replacement) {
  nlohmann::json& nodes = graph_.at("nodes");
  int count = 0;
  for (size_t place = 0; place < nodes.size(); ++place) {
    Match match;
    if (!matches_call(pattern, place, match) || !can_move_to_end(match)) continue;
    const nlohmann::json call = replacement(match);
    if (call.is_null()) continue;
    for (const size_t each : match.places) {
      for (const nlohmann::json& input : nodes[each].at("inputs")) count_uses(input.at("arg"), -1);
      if (each == place) continue;
      sources_.erase(tensor_name(nodes[each].at("outputs").at(0)));
      nodes[each] = nullptr;
    }
    nodes[place].update(call);
    for (const nlohmann::json& input : call.at("inputs")) count_uses(input.at("arg"), 1);
    ++count;
  }
  return count;
}

void Rewriter::pass_through(const std::string& target, const char* parameter, size_t place, nlohmann::json& argument) {
  using nlohmann::json;
  std::vector<json>& calls = added_[place];
  const json result{{"as_tensor", {{"name", c10::str("added ", place, ' ', calls.size())}}}};
  calls.push_back({{"target", target},
                   {"inputs", json::array({{{"name", parameter}, {"arg", argument}}})},
                   {"outputs", json::array({result})}});
  argument = result;
  count_uses(result, 1);
}

void Rewriter::finish() {
  nlohmann::json& nodes = graph_.at("nodes");
  nlohmann::json kept = nlohmann::json::array();
  for (size_t place = 0; place <= nodes.size(); ++place) {
    for (nlohmann::json& call : added_[place]) kept.push_back(std::move(call));
    if (place < nodes.size() && !nodes[place].is_null()) kept.push_back(std::move(nodes[place]));
  }
  nodes = std::move(kept);
}

}  // namespace kindling::detail::pt2
