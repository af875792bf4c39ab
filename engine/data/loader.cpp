#include <kindling/engine/data/loader.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>

#include <kindling/engine/device/device.hpp>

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

}  // namespace

Loader::Loader(const Dataset& data, LoaderOptions options) : options_(std::move(options)) {
  if (options_.batch_size < 1) throw InputError("the batch size must be at least 1, not ", options_.batch_size);
  refill(data, at::Tensor(options_.weights));
}

void Loader::refill(const Dataset& data, const at::Tensor& weights) {
  if (data.rows() == 0) throw InputError("the loader's data has no rows");
  if (batches_in(data.rows()) == 0) {
    throw InputError("drop_last leaves no batch: the data has ", data.rows(), " rows, and a batch ",
                     options_.batch_size);
  }
  if (options_.weights.defined() && !weights.defined()) {
    throw InputError("this loader samples by weight, so refill() needs weights for the new data");
  }
  at::Tensor sums = weights.defined() ? cumulative(weights, data.rows()) : at::Tensor();
  data_ = data.to(options_.device.value_or(data.begin()->values.device()));
  options_.device = data_.begin()->values.device();
  options_.weights = weights;
  cumulative_weights_ = std::move(sums);
  if (next_row_ == 0) close_pass();
}

int64_t Loader::batches_in(int64_t rows) const {
  return rows / options_.batch_size + (rows % options_.batch_size != 0 && !options_.drop_last ? 1 : 0);
}

std::optional<int64_t> Loader::size() const { return batches_in(next_row_ > 0 ? pass_->data.rows() : data_.rows()); }

void Loader::begin_pass(int64_t pass) {
  const uint64_t key = detail::mix(detail::mix(options_.seed, 0), pass);
  at::Tensor order;
  if (cumulative_weights_.defined()) {
    order = detail::weighted_draws(cumulative_weights_, data_.rows(), key);
  } else if (options_.shuffle) {
    order = detail::permutation(data_.rows(), key);
  } else {
    order = at::arange(data_.rows(), at::kLong);
  }
  pass_ =
      std::make_shared<detail::Pass>(detail::Pass{data_, upload(order, *options_.device), options_.transform, ~key});
  next_row_ = 0;
}

bool Loader::fetch(Batch& batch) {
  const int64_t count = std::min(options_.batch_size, pass_->data.rows() - next_row_);
  if (count < (options_.drop_last ? options_.batch_size : 1)) return false;
  batch = Batch(detail::Rows{pass_, next_row_, count});
  next_row_ += count;
  return true;
}

StateDict Loader::save() const {
  StateDict state;
  state.set("pass", position().pass);
  state.set("batch", position().batch);
  return state;
}

void Loader::load(const StateDict& state) {
  const Position target{state.integer("pass"), state.integer("batch")};
  if (target.pass < 0 || target.batch < 0 || target.batch > batches_in(data_.rows())) {
    throw InputError("the saved position, batch ", target.batch, " of pass ", target.pass, ", is not in this data");
  }
  seek(target);
}

}  // namespace kindling
