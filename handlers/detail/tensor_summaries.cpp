#include <kindling/handlers/detail/tensor_summaries.hpp>

#include <algorithm>
#include <limits>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <kindling/engine/optim/clipping.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t histogram_bins = 64;
constexpr std::string_view histogram_mark = "histogram:";

// With several optimizers, each one's values go under its name.
std::string scope_of(const Engine& engine, const std::string& optimizer) {
  return engine.tracked_optimizers().size() > 1 ? '/' + optimizer : "";
}

void summarize(const NamedTensors& tensors, const std::string& kind, const std::string& scope, LogDetail detail,
               NamedTensors& summaries) {
  if (tensors.empty()) return;
  std::vector<at::Tensor> plain;
  for (const auto& each : tensors) plain.push_back(each.tensor.detach());
  const std::vector<at::Tensor> norms = at::_foreach_norm(plain);
  summaries.add(c10::str(kind, "_norm", scope), total_norm(norms));
  auto norm = norms.begin();
  for (const auto& [name, tensor] : tensors) {
    if (detail >= LogDetail::tensors) summaries.add(c10::str(kind, "_norm", scope, '/', name), *norm++);
    if (detail >= LogDetail::histograms)
      summaries.add(histogram_key(c10::str(kind, 's', scope, '/', name)), packed_histogram(tensor));
  }
}

}  // namespace

std::string histogram_key(const std::string& name) { return c10::str(histogram_mark, name); }

at::Tensor packed_histogram(const at::Tensor& values) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const at::Tensor all = values.detach().flatten().to(at::kDouble);
  if (all.numel() == 0) return all.new_zeros({4 + histogram_bins});
  const at::Tensor counted = all.isfinite();
  const at::Tensor finite = all.where(counted, 0);
  const at::Tensor min = all.where(counted, infinity).amin();
  const at::Tensor max = all.where(counted, -infinity).amax();
  const at::Tensor bins = finite.sub(min).div_(max.sub(min)).mul_(histogram_bins).nan_to_num_(0);
  const at::Tensor counts =
      all.new_zeros({histogram_bins})
          .scatter_add_(0, bins.clamp_(0, histogram_bins - 1).to(at::kLong), counted.to(at::kDouble));
  return at::cat({at::stack({min, max, finite.sum(), finite.square().sum()}), counts});
}

void unpack_histograms(LogRow& row) {
  const auto is_histogram = [](const NamedValue& each) { return each.name.starts_with(histogram_mark); };
  for (const NamedValue& each : row.values) {
    if (!is_histogram(each)) continue;
    const at::Tensor packed = each.value.tensor();
    const auto* numbers = packed.const_data_ptr<double>();
    if (numbers[0] > numbers[1]) continue;  // No element is finite.
    row.histograms.push_back({each.name.substr(histogram_mark.size()), numbers[0], numbers[1], numbers[2], numbers[3],
                              std::vector(numbers + 4, numbers + packed.numel())});
  }
  std::erase_if(row.values, is_histogram);
}

at::Tensor image_bytes(const std::string& name, const at::Tensor& image) {
  at::Tensor planes = image.dim() == 2 ? image.detach().unsqueeze(0) : image.detach();
  const bool fits = planes.dim() == 3 && planes.numel() > 0 && planes.size(0) <= 4 && planes.size(0) != 2;
  if (!fits || !(planes.is_floating_point() || planes.scalar_type() == at::kByte)) {
    throw InputError("the image \"", name,
                     "\" must be uint8 or floats, of shape [height, width] or [1, 3 or 4, height, ", "width], but is ",
                     image.scalar_type(), " of shape ", image.sizes());
  }
  if (planes.is_floating_point()) planes = planes.to(at::kFloat).nan_to_num(0).clamp_(0, 1).mul_(255).round_();
  return planes.to(at::kByte).permute({1, 2, 0}).contiguous();
}

std::vector<NamedValue> learning_rates(const Engine& engine) {
  std::vector<NamedValue> rates;
  for (const auto& [name, optimizer] : engine.tracked_optimizers()) {
    for (size_t group = 0; group < optimizer->groups(); ++group) {
      rates.push_back({c10::str("lr", scope_of(engine, name), optimizer->groups() > 1 ? c10::str('/', group) : ""),
                       optimizer->lr(group)});
    }
  }
  return rates;
}

NamedTensors weight_summaries(const Engine& engine, LogDetail detail) {
  NamedTensors summaries;
  if (detail == LogDetail::none) return summaries;
  for (const auto& [name, optimizer] : engine.tracked_optimizers())
    summarize(optimizer->parameters(), "weight", scope_of(engine, name), detail, summaries);
  return summaries;
}

NamedTensors gradient_summaries(const Engine& engine, LogDetail detail) {
  NamedTensors summaries;
  if (detail == LogDetail::none) return summaries;
  const at::NoGradGuard no_grad;
  for (const auto& [name, optimizer] : engine.tracked_optimizers()) {
    const Update* update = update_of(engine, *optimizer);
    if (update != nullptr && update->pending() > 0) continue;
    NamedTensors gradients;
    for (const auto& [key, parameter] : optimizer->parameters()) {
      const at::Tensor& gradient = parameter.grad();
      if (gradient.defined())
        gradients.add(key, gradient.is_sparse() ? with_rows_summed(gradient)._values() : gradient);
    }
    summarize(gradients, "gradient", scope_of(engine, name), detail, summaries);
    if (!gradients.empty() && update != nullptr && update->gradient_norm().defined())
      summaries.add("unclipped_gradient_norm" + scope_of(engine, name), update->gradient_norm());
  }
  return summaries;
}

}  // namespace kindling::detail
