// An optimizer's step, for all of its parameters at once.
#include <kindling/engine/kernels/cpu/detail/update.hpp>

#include <algorithm>

#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>

namespace kindling::detail::kernels {
namespace {

// The threads share the values of all parameters as one run, so that many small ones are shared too.
Kernel update_kernel(Call& call) {
  std::vector<int64_t> starts{0};
  const Tensors weights = call[0].toTensorVector();
  for (const Tensor& each : weights) starts.push_back(starts.back() + each.numel());
  return [=, gradients = call[1].toTensorVector(), moments = call[2].toTensorVector(), steps = call[3].toTensorVector(),
          lr = call.tensor(4), skip = call.tensor(5), weight_decay = call[6].toDouble(),
          settings = as_settings(call[7].toDoubleVector())] {
    if (skip.defined() && *skip.const_data_ptr<float>() == 1) return;
    in_parallel(starts.back(), 1, [&](int64_t begin, int64_t end) {
      for (size_t i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1; starts[i] < end; ++i) {
        const auto number = static_cast<int64_t>(*floats_of(steps[i]));
        HostUpdate parameter{settings.at(*floats_of(lr), weight_decay, number), floats_of(weights[i]), {}};
        for (size_t m = 0; m < moments.size() / weights.size(); ++m)
          parameter.moments.at(m) = floats_of(moments[m * weights.size() + i]);
        const int64_t first = std::max<int64_t>(begin - starts[i], 0);
        simd::update(parameter, floats_of(gradients[i]) + first, first,
                     std::min(end, starts[i + 1]) - starts[i] - first);
      }
    });
  };
}

}  // namespace

Entries update_entries() { return {{update_schema, update_kernel}}; }

}  // namespace kindling::detail::kernels
