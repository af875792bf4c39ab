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

/// Where a Loader keeps CPU data whose batches go to an accelerator. Resident data is copied whole to the device.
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
  /// The seed and the number of the pass decide the order of the rows, and a transform's random numbers.
  uint64_t seed = 0;
  /// Leaves out a last batch that would be short.
  bool drop_last = false;
  /// The device of the batches. The default is the data's device.
  std::optional<at::Device> device{};
  /// A sampling weight for each row. A pass then draws as many rows as the data has, with replacement.
  at::Tensor weights{};
  Transform transform{};
  Placement placement = Placement::automatic;
  /// Whether the ranks divide each batch among them, which needs the same data and seed on every rank. Turn it off if
  /// each rank has its own data.
  bool sharded = true;
  /// For rows of varying length: the name of a column `[rows, length]` that is 0 where a row is padded at its end. Rows
  /// of similar length then share a batch, even without `shuffle`. Excess padding is trimmed from each column whose
  /// second dimension has that length.
  std::string mask{};
  /// The maximum number of different batch lengths, since a replay needs a recording for each. With 0, each batch is
  /// trimmed to its longest row.
  int64_t max_lengths = 8;
  /// For a batch size that changes: that of the first pass, of the second, and so on. Later passes have `batch_size`.
  std::vector<int64_t> first_batch_sizes{};
  /// Whether data of over 256 MiB is shuffled in two stages, so that it is read quickly from a disk: runs of
  /// neighbouring rows are dealt at random into windows of that size, and each window is shuffled.
  bool shuffles_blocks = true;
};

/// Makes batches from a data set, which it keeps whole on the device if it fits. A batch costs one gather per column,
/// and a column is not gathered until it is used.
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
  void skip(int64_t batches) override { next_row_ = batches * batch_size_; }
  [[nodiscard]] bool keeps_on_host(const Dataset& data) const;
  [[nodiscard]] int64_t batches_in(int64_t rows, int64_t batch_size) const;
  [[nodiscard]] int64_t batch_size_of(int64_t pass) const;

  LoaderOptions options_;
  /// That of the current pass.
  int64_t batch_size_;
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
