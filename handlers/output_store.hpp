#pragma once

#include <map>
#include <string>
#include <vector>

#include <kindling/engine/engine.hpp>

namespace kindling {

/// Keeps copies of fields of the step's output through an epoch, on their device. Each rank keeps its own.
class OutputStore : public Borrowable {
 public:
  static constexpr std::string_view name = "output_store";

  explicit OutputStore(std::vector<std::string> fields);

  void attach(Engine& engine);

  /// That field of the epoch's batches, joined along the first dimension. One number per batch gives a vector.
  [[nodiscard]] at::Tensor operator[](std::string_view field) const;

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  std::vector<std::string> fields_;
  std::map<std::string, std::vector<at::Tensor>, std::less<>> pieces_;
};

}  // namespace kindling
