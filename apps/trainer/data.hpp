#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <kindling/apps/trainer/input_reader.hpp>
#include <kindling/apps/trainer/section.hpp>
#include <kindling/apps/trainer/task.hpp>
#include <kindling/engine/data/dataset.hpp>
#include <kindling/models/exported.hpp>

namespace kindling::trainer {

/// What messages call some rows, such as their file's name.
struct Origin {
  template <class Text>
    requires std::convertible_to<const Text&, std::string>
  Origin(const Text& text) : name(text) {}  // NOLINT(modernize-pass-by-value): it is not always a string.
  operator const std::string&() const noexcept { return name; }
  friend std::ostream& operator<<(std::ostream& out, const Origin& origin) { return out << origin.name; }

  std::string name;
  /// If the rows are joined from several files: each one's name and number of rows.
  std::vector<std::pair<std::string, int64_t>> shards;
};

/// Rows as a data source read them. Their columns are "input", or else several inputs by name, and usually "target".
struct Table {
  Dataset rows;
  Origin input_origin = "the input";
  Origin target_origin = "the target";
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
  /// The kind of task, if the source has decided it. Otherwise it is inferred from the loss or the targets.
  std::optional<TaskKind> kind{};
  TargetMeaning targets{};
  /// The number of ids in each column, if the source has assigned the ids itself. Id 0 then means not seen in training.
  std::vector<int64_t> id_counts{};
  /// For `eval` and `predict`. By default they take .npy and IDX files.
  std::shared_ptr<const InputReader> reader{};
  /// Messages that say how the source preprocessed the data, one line each. The trainer prints them with its plan.
  std::vector<std::string> notes{};
  /// For rows of varying length: the input `[rows, length]` that is 0 where a row is padded at its end.
  std::string mask{};
  /// As in `Task`.
  std::vector<std::vector<int64_t>> category_rows{};
  /// Whether the validation rows are the latest of a series. `train.refit` is then on by default.
  bool validates_on_latest = false;
};

/// What the rest of the config wants of a data source.
struct DataRequest {
  uint64_t seed = 0;
  /// The kind of task that the loss implies, if the config names a loss.
  std::optional<TaskKind> kind{};
  /// Whether the model takes columns of ids.
  bool takes_ids = false;
  /// For a run that is resumed or evaluated: the reader that the run saved. A source that fits an encoding should use
  /// this reader's encoding instead of fitting again.
  std::shared_ptr<const InputReader> stored{};
  /// Whether the loss is one that the model returns.
  bool has_own_loss = false;
  /// For the built-in sources: what an exported model takes and returns.
  std::optional<kindling::detail::ExportedForm> model{};
  /// Whether the model takes each category of a table as one input that holds an id, beside the numeric inputs.
  bool embeds_categories = false;
  /// Whether the source may show its progress on stderr.
  bool is_verbose = true;
  /// For the built-in sources: whether training crops its pictures at random, and so wants them whole.
  bool wants_whole_pictures = false;
};

using DataFactory = std::function<Data(const DataRequest&)>;
using TableFactory = std::function<Table(uint64_t seed)>;

/// A helper for data sources. It reads the training data's keys with `table_keys`. It also reads "validation" and
/// "test", each of which is a fraction or an object with those same keys.
DataFactory with_held_out(Section& section, const std::function<TableFactory(Section&)>& table_keys);

namespace detail {
/// Reads "validation" or "test". Where the config has neither a fraction nor an object, the result is nothing.
std::function<std::optional<HeldOut>(uint64_t seed)> held_out_key(
    Section& section, const std::string& key, std::optional<double> fallback, const std::string& summary,
    const std::function<TableFactory(Section&)>& table_keys);
}  // namespace detail

}  // namespace kindling::trainer
