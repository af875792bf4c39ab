#include <kindling/engine/data/loader.hpp>

#include <algorithm>

#include <ATen/ops/empty.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling {
namespace {

at::Tensor cumulative(const at::Tensor& weights, int64_t rows) {
  if (weights.dim() != 1 || weights.size(0) != rows) {
    throw InputError("the sampling weights have shape ", weights.sizes(), ", but the data has ", rows, " rows");
  }
  const at::Tensor host = weights.detach().to(at::kCPU, at::kDouble);
  at::Tensor sums = host.cumsum(0);
  const auto total = sums[-1].item<double>();
  if (!(host.min().item<double>() >= 0 && total > 0 && std::isfinite(total))) {
    throw InputError("the sampling weights must be finite, not negative, and not all zero");
  }
  return sums;
}

// Cuts a pass into batches.
struct Cursor {
  std::shared_ptr<const detail::Pass> pass;
  std::shared_ptr<const std::vector<std::shared_ptr<const detail::Pass>>> batch_passes;
  int64_t row;
  int64_t batch_size;
  bool drop_last;
  int64_t rank;
  int64_t ranks;

  bool operator()(Batch& batch) {
    const int64_t count = std::min(batch_size, pass->data.rows() - row);
    if (count < (drop_last ? batch_size : 1)) return false;
    // The first ranks take the rows that are left over, so the very first never goes without.
    const auto share_begin = [&](int64_t of) { return count / ranks * of + std::min(of, count % ranks); };
    batch = Batch(detail::Rows{batch_passes ? batch_passes->at(row / batch_size) : pass, row + share_begin(rank),
                               share_begin(rank + 1) - share_begin(rank)});
    row += count;
    return true;
  }
};

}  // namespace

Loader::Loader(const Dataset& data, LoaderOptions options)
    : options_(std::move(options)), batch_size_(batch_size_of(0)) {
  detail::require_at_least("max_lengths", options_.max_lengths, 0);
  refill(data, at::Tensor(options_.weights));
}

void Loader::refill(const Dataset& data, const at::Tensor& weights) {
  if (data.rows() == 0) throw InputError("the loader's data has no rows");
  for (int64_t pass = 0; pass <= std::ssize(options_.first_batch_sizes); ++pass) {
    const int64_t size = batch_size_of(pass);
    if (size < 1) throw InputError("the batch size must be at least 1, not ", size);
    if (batches_in(data.rows(), size) == 0)
      throw InputError("drop_last leaves no batch: the data has ", data.rows(), " rows, and a batch ", size);
  }
  if (options_.weights.defined() && !weights.defined()) {
    throw InputError("this loader samples by weight, so refill() needs weights for the new data");
  }
  const AllowSync uploads_once;
  at::Tensor sums = weights.defined() ? cumulative(weights, data.rows()) : at::Tensor();
  if (!options_.mask.empty())
    groups_ = detail::LengthGroups(data, options_.mask, options_.max_lengths, options_.transform);
  // A tensor's device has an index, where "cuda" has none.
  options_.device = at::empty({0}, options_.device.value_or(data.begin()->values.device())).device();
  data_ = keeps_on_host(data) ? data : data.to(*options_.device);
  options_.weights = weights;
  cumulative_weights_ = std::move(sums);
  if (next_row_ == 0) close_pass();
}

bool Loader::keeps_on_host(const Dataset& data) const {
  const auto is_on_host = [](const Column& column) { return column.values.is_cpu(); };
  if (options_.placement == Placement::resident || !std::ranges::all_of(data, is_on_host)) return false;
  if (options_.placement == Placement::streamed) return true;
  const auto free = detail::backend()->free_memory(*options_.device);
  return free && static_cast<int64_t>(data.bytes()) > *free / 2;
}

int64_t Loader::batches_in(int64_t rows, int64_t batch_size) const {
  return rows / batch_size + (rows % batch_size != 0 && !options_.drop_last ? 1 : 0);
}

int64_t Loader::batch_size_of(int64_t pass) const {
  return pass < std::ssize(options_.first_batch_sizes) ? options_.first_batch_sizes[pass] : options_.batch_size;
}

std::optional<int64_t> Loader::size() const {
  return batches_in(next_row_ > 0 ? pass_->data.rows() : data_.rows(), batch_size_);
}

void Loader::shard(int rank, int ranks) {
  if (rank < 0 || rank >= ranks) throw InputError("there is no rank ", rank, " among ", ranks);
  if (!options_.sharded || (rank == rank_ && ranks == ranks_)) return;
  rank_ = rank;
  ranks_ = ranks;
  feeder_.reset();
}

void Loader::begin_pass(int64_t pass) {
  feeder_.reset();
  batch_size_ = batch_size_of(pass);
  // Rows that are grouped by length come from all over in any case.
  const auto row_bytes = options_.shuffles_blocks && !groups_ ? static_cast<int64_t>(data_.bytes()) / data_.rows() : 0;
  const detail::PassOrders::Rule rule{data_.rows(), options_.shuffle, options_.seed, cumulative_weights_, row_bytes};
  const at::Device device = groups_ ? at::kCPU : data_.begin()->values.device();
  const auto begun = std::make_shared<detail::Pass>(data_, orders_.order(rule, pass, device));
  begun->transform = options_.transform;
  begun->key = ~rule.key(pass);
  const bool is_random = options_.shuffle || cumulative_weights_.defined();
  if (groups_) group_by_length(*begun, is_random ? std::optional(detail::mix(begun->key, 0)) : std::nullopt);
  pass_ = begun;
  next_row_ = 0;
}

void Loader::group_by_length(detail::Pass& pass, std::optional<uint64_t> key) {
  const std::vector<size_t> batch_groups = groups_->arrange(pass.order, batch_size_, key);
  pass.order = upload(pass.order, data_.begin()->values.device());
  std::map<size_t, std::shared_ptr<detail::Pass>> group_passes;
  const auto passes = std::make_shared<std::vector<std::shared_ptr<const detail::Pass>>>();
  for (const size_t group : batch_groups) {
    auto& own = group_passes[group];
    if (!own) (own = std::make_shared<detail::Pass>(pass))->transform = groups_->transform(group);
    passes->push_back(own);
  }
  batch_passes_ = passes;
}

bool Loader::fetch(Batch& batch) {
  Cursor cursor{pass_, batch_passes_, next_row_, batch_size_, options_.drop_last, rank_, ranks_};
  if (!feeder_ && pass_->order.device() != options_.device) feeder_.emplace(cursor, *options_.device, /*depth=*/2);
  Batch selected;
  if (!cursor(feeder_ ? selected : batch)) return false;
  next_row_ = cursor.row;
  return !feeder_ || feeder_->next(batch);
}

StateDict Loader::save() const {
  StateDict state;
  state.set("pass", position().pass);
  state.set("batch", position().batch);
  return state;
}

void Loader::load(const StateDict& state) {
  const Position target{state.integer("pass"), state.integer("batch")};
  if (target.pass < 0 || target.batch < 0 || target.batch > batches_in(data_.rows(), batch_size_of(target.pass))) {
    throw InputError("the saved position, batch ", target.batch, " of pass ", target.pass, ", is not in this data");
  }
  seek(target);
}

}  // namespace kindling
