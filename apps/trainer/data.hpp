#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <kindling/apps/trainer/section.hpp>
#include <kindling/engine/data/dataset.hpp>

namespace kindling::trainer {

/// Rows with the columns "input" and "target", as a data source read them.
struct Table {
  Dataset rows;
  /// What messages call the inputs and the targets, such as their files.
  std::string input_origin = "the input";
  std::string target_origin = "the target";
};

/// Validation or test data: a table of its own, or else a share of the training table.
struct HeldOut {
  std::optional<Table> table{};
  double fraction = 0;
};

/// What a data source delivers.
struct Data {
  Table train;
  HeldOut validation{};
  HeldOut test{};
  /// The number of classes, if the source knows it. Otherwise the training labels tell.
  std::optional<int64_t> classes{};
};

using DataFactory = std::function<Data(uint64_t seed)>;
using TableFactory = std::function<Table(uint64_t seed)>;

/// For data sources: reads a table's own keys with `table_keys`, and "validation" and "test", each of which is a
/// fraction or an object of those same keys.
DataFactory with_held_out(Section& section, const std::function<TableFactory(Section&)>& table_keys);

enum class TaskKind { regression, multiclass, binary };

/// What the data and the loss ask of a model.
struct Task {
  TaskKind kind;
  /// One sample's shape.
  std::vector<int64_t> input_shape;
  /// The values in one sample.
  int64_t inputs;
  /// The classes if the task is multiclass, and otherwise the targets per sample.
  int64_t outputs;
  /// For a model that takes ids: the highest of each input column, in any of the data, plus 1.
  std::vector<int64_t> id_counts{};
  /// For regression: the mean of the training targets.
  double target_mean = 0;
  /// Where it will train. A model is made on the CPU, and the trainer moves it there.
  at::Device device = at::kCPU;
};

namespace detail {
/// Reads "validation" or "test". Where the config has neither a fraction nor an object, the result is nothing.
std::function<std::optional<HeldOut>(uint64_t seed)> held_out_key(
    Section& section, const std::string& key, std::optional<double> fallback, const std::string& summary,
    const std::function<TableFactory(Section&)>& table_keys);
}  // namespace detail

}  // namespace kindling::trainer
