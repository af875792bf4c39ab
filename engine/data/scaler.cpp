#include <kindling/engine/data/scaler.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <ATen/ops/tensor.h>

#include <kindling/engine/base/error.hpp>

namespace kindling {
namespace {

size_t scaled_columns(const at::Tensor& values) {
  if (values.dim() == 1) return 1;
  if (values.dim() == 2 && values.size(1) > 0) return values.size(1);
  throw InputError("a Scaler takes [rows, columns] or [rows], but the values have shape ", values.sizes());
}

at::Tensor beside(const at::Tensor& values, const std::vector<double>& numbers) {
  return at::tensor(numbers, at::kDouble).to(values.device());
}

at::ScalarType scaled_dtype(const at::Tensor& values) {
  return values.is_floating_point() ? values.scalar_type() : at::kFloat;
}

template <class T>
std::vector<T> saved_list(const StateDict& state, const char* name) {
  const at::Tensor values = state.tensor(name).to(at::kCPU, c10::CppTypeToScalarType<T>::value).contiguous();
  return std::vector<T>(values.const_data_ptr<T>(), values.const_data_ptr<T>() + values.numel());
}

}  // namespace

Scaler& Scaler::fit(const at::Tensor& values) { return *this = Scaler().partial_fit(values); }

Scaler& Scaler::partial_fit(const at::Tensor& values) {
  if (!counts_.empty()) require_fitted_for(values);
  const size_t columns = scaled_columns(values);
  const at::Tensor dense = values.detach().to(at::kCPU, at::kDouble).contiguous();
  const auto each_value = [&](const auto& visit) {
    const auto* row = dense.const_data_ptr<double>();
    for (int64_t left = dense.size(0); left > 0; --left, row += columns) {
      for (size_t i = 0; i < columns; ++i) {
        if (!std::isnan(row[i])) visit(i, row[i]);
      }
    }
  };

  struct Moments {
    int64_t count = 0;
    double first = 0;
    double mean = 0;
    double squares = 0;
  };
  // Summing distances from the first value keeps large offsets out of the sums, and a constant column exact.
  std::vector<Moments> added(columns);
  each_value([&](size_t i, double value) {
    if (added[i].count++ == 0) added[i].first = value;
    added[i].mean += value - added[i].first;
  });
  for (Moments& part : added) {
    if (part.count > 0) part.mean = part.first + part.mean / static_cast<double>(part.count);
  }
  each_value([&](size_t i, double value) { added[i].squares += (value - added[i].mean) * (value - added[i].mean); });
  for (size_t i = 0; i < columns; ++i) {
    if (!std::isfinite(added[i].squares))
      throw InputError("a Scaler cannot fit column ", i, ": it holds an infinity, or numbers too large to square");
  }

  counts_.resize(columns);
  means_.resize(columns);
  squares_.resize(columns);
  for (size_t i = 0; i < columns; ++i) {
    if (added[i].count == 0) continue;
    const auto before = static_cast<double>(counts_[i]);
    counts_[i] += added[i].count;
    const double share = static_cast<double>(added[i].count) / static_cast<double>(counts_[i]);
    const double distance = added[i].mean - means_[i];
    means_[i] += distance * share;
    squares_[i] += added[i].squares + before * share * distance * distance;
  }
  return *this;
}

at::Tensor Scaler::transform(const at::Tensor& values) const {
  require_fitted_for(values);
  return values.to(at::kDouble).sub(beside(values, means_)).div(beside(values, scales())).to(scaled_dtype(values));
}

at::Tensor Scaler::inverse_transform(const at::Tensor& values) const {
  require_fitted_for(values);
  return values.to(at::kDouble).mul(beside(values, scales())).add(beside(values, means_)).to(scaled_dtype(values));
}

std::vector<double> Scaler::scales() const {
  std::vector<double> result(counts_.size(), 1);
  for (size_t i = 0; i < result.size(); ++i) {
    const double variance = counts_[i] > 0 ? squares_[i] / static_cast<double>(counts_[i]) : 0;
    const double deviation = std::sqrt(variance);
    const double rounding_noise = 256 * std::numeric_limits<double>::epsilon() * std::abs(means_[i]);
    if (deviation > std::min(rounding_noise, 1.0)) result[i] = deviation;
  }
  return result;
}

StateDict Scaler::save() const {
  StateDict state;
  state.set("counts", at::tensor(counts_, at::kLong));
  state.set("means", at::tensor(means_, at::kDouble));
  state.set("squares", at::tensor(squares_, at::kDouble));
  return state;
}

void Scaler::load(const StateDict& state) {
  Scaler loaded;
  loaded.counts_ = saved_list<int64_t>(state, "counts");
  loaded.means_ = saved_list<double>(state, "means");
  loaded.squares_ = saved_list<double>(state, "squares");
  if (loaded.means_.size() != loaded.counts_.size() || loaded.squares_.size() != loaded.counts_.size())
    throw InputError("the saved Scaler is damaged: its counts, means and squares differ in length");
  *this = std::move(loaded);
}

void Scaler::require_fitted_for(const at::Tensor& values) const {
  if (counts_.empty()) throw Error("this Scaler has not been fitted");
  if (scaled_columns(values) != counts_.size()) {
    throw InputError("this Scaler was fitted to ", counts_.size(), " columns, but the values have shape ",
                     values.sizes());
  }
}

}  // namespace kindling
