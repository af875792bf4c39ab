#include <kindling/engine/log.hpp>

#include <kindling/engine/base/error.hpp>

namespace kindling {
namespace {

void add_numbers(const std::string& name, const Value& value, std::vector<std::pair<std::string, double>>& numbers) {
  if (value.is_number()) {
    numbers.emplace_back(name, value.number());
    return;
  }
  int64_t index = 0;
  for (const at::Tensor& part : value.tensor().unbind())
    add_numbers(c10::str(name, '/', index++), Value(part), numbers);
}

}  // namespace

StateDict Stamp::save() const {
  StateDict state;
  state.set("epoch", epoch);
  state.set("iteration", iteration);
  state.set("global_step", global_step);
  return state;
}

void Stamp::load(const StateDict& state) {
  *this = {state.integer("epoch"), state.integer("iteration"), state.integer("global_step")};
}

std::vector<std::pair<std::string, double>> numbers_of(const LogRow& row) {
  constexpr int64_t most_elements = 1000;
  std::vector<std::pair<std::string, double>> numbers;
  for (const auto& [name, value] : row.values) {
    if (value.is_number() || value.tensor().numel() <= most_elements) add_numbers(name, value, numbers);
  }
  return numbers;
}

}  // namespace kindling
