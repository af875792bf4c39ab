#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::trainer {

/// What `eval` or `predict` was given.
struct Input {
  std::filesystem::path path;
  /// Whether the targets are wanted. Rows that have none are then left out.
  bool with_targets = false;
  /// For formats that keep the targets in a file of their own.
  std::filesystem::path target_path{};
  /// For text: its character encoding, if that is not the training data's.
  std::string encoding{};
  /// For a reader that `takes_shards`: the other paths, if several were given.
  std::vector<std::filesystem::path> more_paths{};

  /// For those paths, which are at least one.
  [[nodiscard]] static Input of(const Shards& shards) {
    return {.path = shards.paths().at(0), .more_paths = {shards.paths().begin() + 1, shards.paths().end()}};
  }
  [[nodiscard]] Shards shards() const {
    std::vector<std::filesystem::path> all = more_paths;
    all.insert(all.begin(), path);
    return all;
  }
};

/// Some consecutive rows of an input.
struct InputChunk {
  /// "input", and if it was asked for "target", as the data source delivered them for training.
  Dataset rows;
  /// For each of the reader's `id_names`, the original text of each row's cell.
  std::vector<std::vector<std::string>> ids{};
};

/// Reads further data as a data source read the training data. It holds what was fitted, and is saved with the run.
class InputReader {
 public:
  virtual ~InputReader() = default;

  /// The key in the registry's `readers` whose function rebuilds this reader from the result of `save`.
  [[nodiscard]] virtual std::string type() const = 0;
  [[nodiscard]] virtual nlohmann::json save() const = 0;

  /// Whether it reads all of `Input::shards`, and not only `Input::path`.
  [[nodiscard]] virtual bool takes_shards() const { return false; }
  /// Hands the rows to `take` in order, a bounded number at a time. Each chunk has at least one.
  virtual void read(const Input& input, const std::function<void(const InputChunk&)>& take) const = 0;
  /// The columns that come back with the predictions. They are known before `read` is called.
  [[nodiscard]] virtual std::vector<std::string> id_names(const Input& /*input*/) const { return {}; }
  /// Encodes rows that are in memory, and returns them as "input". The default throws.
  [[nodiscard]] virtual Dataset encode(const std::vector<TableRecord>& records) const;
};

}  // namespace kindling::trainer
