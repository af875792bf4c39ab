#pragma once

#include <memory>
#include <optional>

#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/data/detail/feeder.hpp>
#include <kindling/engine/data/detail/length_groups.hpp>
#include <kindling/engine/data/detail/pass_orders.hpp>
#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/data/source.hpp>

namespace kindling {

/// Where data that is given on the CPU stays, when its batches are wanted on an accelerator.
enum class Placement {
  /// Resident if it takes at most half of the device's free memory.
  automatic,
  resident,
  /// On the host. A thread gathers the next batches into pinned memory, and uploads them while the step runs.
  streamed,
};

struct LoaderOptions {
  int64_t batch_size = 128;
  bool shuffle = false;
  /// With the pass's number, decides its order and what a transform draws.
  uint64_t seed = 0;
  /// Leaves out a last batch that would be short.
  bool drop_last = false;
  /// Where the batches are. By default, where the data is.
  std::optional<at::Device> device{};
  /// One per row. A pass then draws as many rows as there are, with replacement and in proportion to these.
  at::Tensor weights{};
  Transform transform{};
  Placement placement = Placement::automatic;
  /// Whether several ranks, each with the same data and seed, divide each batch among them. Turn it off if each has its
  /// own.
  bool sharded = true;
  /// For rows of varying length: the name of a column `[rows, length]` that is 0 where a row is padded at its end. Rows
  /// of like length then share a batch, even without `shuffle`, and each column whose second dimension has that length
  /// is cut short.
  std::string mask{};
  /// How many different lengths such batches may have. A replay needs few. With 0, each is cut to its longest row.
  int64_t max_lengths = 8;
};

/// Batches of a data set that, if it fits, lies whole on the device: one gather per batch and column, and none until it
/// is used.
class Loader : public Source {
 public:
  explicit Loader(const Dataset& data, LoaderOptions options = {});

  /// Replaces the data, and the sampling weights, from the next pass on. Batches already handed out stay valid.
  void refill(const Dataset& data, const at::Tensor& weights = {});

  [[nodiscard]] std::optional<int64_t> size() const override;
  void shard(int rank, int ranks) override;
  [[nodiscard]] const Dataset& data() const noexcept { return data_; }
  [[nodiscard]] bool is_streamed() const { return data_.begin()->values.device() != options_.device; }
  [[nodiscard]] const LoaderOptions& options() const noexcept { return options_; }

  /// The position, for use without an engine. An engine saves it by itself.
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  void begin_pass(int64_t pass) override;
  void group_by_length(detail::Pass& pass, std::optional<uint64_t> key);
  bool fetch(Batch& batch) override;
  void skip(int64_t batches) override { next_row_ = batches * options_.batch_size; }
  [[nodiscard]] bool keeps_on_host(const Dataset& data) const;
  [[nodiscard]] int64_t batches_in(int64_t rows) const;

  LoaderOptions options_;
  Dataset data_;
  at::Tensor cumulative_weights_;
  detail::PassOrders orders_;
  std::optional<detail::LengthGroups> groups_;
  std::shared_ptr<const detail::Pass> pass_;
  /// With a mask: for each batch, a pass like `pass_` whose transform cuts it to its size.
  std::shared_ptr<const std::vector<std::shared_ptr<const detail::Pass>>> batch_passes_;
  int64_t next_row_ = 0;
  int rank_ = 0;
  int ranks_ = 1;
  std::optional<detail::Feeder> feeder_;
};

}  // namespace kindling
