#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// Two float64 values. The vector types are GCC's and Clang's, and fit any processor.
using TwoDoubles = double __attribute__((vector_size(16)));

template <size_t Count, class Value, class Terms>
std::array<double, Count> sums_over_pairs(const Value* first, const Value* second, int64_t size, const Terms& terms) {
  const auto two_at = [](const Value* values) { return TwoDoubles{values[0], values[1]}; };
  std::array<TwoDoubles, Count> totals{};
  int64_t done = 0;
  for (; done + 4 <= size; done += 4) {
    const auto low = terms(two_at(first + done), two_at(second + done));
    const auto high = terms(two_at(first + done + 2), two_at(second + done + 2));
#pragma GCC unroll 8
    for (size_t i = 0; i < Count; ++i) totals[i] += low[i] + high[i];
  }
  std::array<double, Count> sums{};
  for (size_t i = 0; i < Count; ++i) sums[i] = totals[i][0] + totals[i][1];
  for (; done < size; ++done) {
    const auto last = terms(double{first[done]}, double{second[done]});
    for (size_t i = 0; i < Count; ++i) sums[i] += last[i];
  }
  return sums;
}

/// The float64 sums of `Count` terms over the elements of two tensors of one shape on the CPU, in one pass. With
/// operators, each term would take several. `terms` takes two doubles or two TwoDoubles, and returns an array of them.
template <size_t Count, class Terms>
std::array<double, Count> sums_on_host(const at::Tensor& first, const at::Tensor& second, const Terms& terms) {
  const auto sums_as = [&]<class Value>(Value /*type*/) {
    const at::Tensor a = first.to(c10::CppTypeToScalarType<Value>::value).contiguous();
    const at::Tensor b = second.to(c10::CppTypeToScalarType<Value>::value).contiguous();
    constexpr int64_t block = 1 << 13;  // The sums do not depend on which thread takes which block.
    c10::SmallVector<std::array<double, Count>, 8> parts((a.numel() + block - 1) / block);
    at::parallel_for(0, std::ssize(parts), 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        parts[i] = sums_over_pairs<Count>(a.const_data_ptr<Value>() + i * block, b.const_data_ptr<Value>() + i * block,
                                          std::min(block, a.numel() - i * block), terms);
      }
    });
    std::array<double, Count> sums{};
    for (const auto& part : parts) std::ranges::transform(sums, part, sums.begin(), std::plus());
    return sums;
  };
  return first.scalar_type() == at::kFloat && second.scalar_type() == at::kFloat ? sums_as(0.0F) : sums_as(0.0);
}

}  // namespace kindling::detail
