// It is an operator, so that a replay can record it.
#include <algorithm>

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/models/detail/tabular_member.hpp>

namespace kindling::detail {
namespace {

using OptionalTensors = c10::List<std::optional<at::Tensor>>;

constexpr std::array tabular_buffers{&TabularParts::paces, &TabularParts::number_columns,
                                     &TabularParts::category_columns, &TabularParts::first_ids,
                                     &TabularParts::last_ids};

// Each thread takes some of the tiles through all members, so a sample's sum is the same in any batch.
at::Tensor mean_of_members(const TabularParts& parts, const at::Tensor& rows) {
  const int64_t samples = rows.size(0);
  const int64_t members = parts.paces.numel();
  const int64_t outputs = parts.biases.back().stored.size(2);
  const at::Tensor prediction = host_tensor({samples, outputs});
  at::parallel_for(0, simd::pieces_of(samples, simd::tile_width), 1, [&](int64_t begin, int64_t end) {
    std::vector<TabularTile> tiles;
    for (int64_t first = begin * simd::tile_width; first < end * simd::tile_width; first += simd::tile_width) {
      tiles.emplace_back(parts, /*trains=*/false)
          .fill(parts, floats_of(rows) + first * parts.inputs(), std::min(simd::tile_width, samples - first));
    }
    TabularMember worker(parts, /*trains=*/false);
    const float share = 1 / static_cast<float>(members);
    for (int64_t member = 0; member < members; ++member) {
      worker.become(member);
      float* mean = floats_of(prediction) + begin * simd::tile_width * outputs;
      for (const TabularTile& tile : tiles) {
        const float* own = worker.forward(tile);
        for (int64_t sample = 0; sample < tile.samples; ++sample) {
          for (int64_t output = 0; output < outputs; ++output, ++mean)
            *mean = (member > 0 ? *mean : 0) + share * own[output * simd::tile_width + sample];
        }
      }
    }
  });
  return prediction;
}

// `tensors` has the buffers, and then the weights.
at::Tensor tabular_kernel(const at::Tensor& input, const OptionalTensors& tensors, at::ArrayRef<double> gains,
                          int64_t layers) {
  TabularParts parts;
  parts.weights.resize(layers);
  parts.biases.resize(layers);
  size_t taken = 0;
  const auto take = [&] { return tensors.get(taken++).value_or(at::Tensor()); };
  for (const auto buffer : tabular_buffers) parts.*buffer = take();
  for_each_weight_in(parts, [&, gain = gains.begin()](GainedWeight& weight) mutable { weight = {take(), *gain++}; });
  return mean_of_members(parts, input.contiguous());
}

auto define_tabular() {
  static torch::Library library(torch::Library::FRAGMENT, "kindling", std::nullopt, __FILE__, __LINE__);
  library.def("tabular(Tensor input, Tensor?[] tensors, float[] gains, int layers) -> Tensor",
              torch::dispatch(c10::DispatchKey::CPU, tabular_kernel));
  return c10::Dispatcher::singleton().findSchemaOrThrow("kindling::tabular", "").typed<decltype(tabular_kernel)>();
}

}  // namespace

at::Tensor tabular_prediction(const TabularParts& parts, const at::Tensor& input) {
  if (!OwnKernels::are_on() || at::GradMode::is_enabled() || at::autocast::is_autocast_enabled(at::kCPU)) return {};
  bool are_plain = is_plain(input, at::kFloat);
  OptionalTensors tensors;
  std::vector<double> gains;
  const auto add = [&](const at::Tensor& each) {
    tensors.push_back(each.defined() ? std::optional(each) : std::nullopt);
  };
  for (const auto buffer : tabular_buffers) add(parts.*buffer);
  for_each_weight_in(parts, [&](const GainedWeight& weight) {
    const at::Tensor& stored = weight.stored;
    are_plain = are_plain && (!stored.defined() || (is_plain(stored, at::kFloat) && stored.is_contiguous()));
    add(stored);
    gains.push_back(weight.gain);
  });
  static const auto op = define_tabular();
  return are_plain ? op.call(input, tensors, gains, std::ssize(parts.weights)) : at::Tensor();
}

}  // namespace kindling::detail
