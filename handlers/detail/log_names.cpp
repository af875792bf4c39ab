#include <kindling/handlers/detail/log_names.hpp>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

namespace kindling::detail {

std::string valid_utf8(const std::string& text) {
  using nlohmann::json;
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

bool OncePerStep::admit(int64_t step, const std::string& name) {
  if (std::exchange(step_, step) != step) names_.clear();
  return names_.insert(name).second;
}

StateDict OncePerStep::save() const {
  StateDict state;
  state.set("step", step_);
  state.set_json("names", names_);
  return state;
}

void OncePerStep::load(const StateDict& state) {
  step_ = state.empty() ? -1 : state.integer("step");
  names_ = state.empty() ? std::set<std::string>() : state.json("names").get<std::set<std::string>>();
}

}  // namespace kindling::detail
