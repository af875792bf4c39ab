#include <kindling/apps/trainer/task/bad_values.hpp>

#include <cmath>

#include <kindling/engine/base/error.hpp>

namespace kindling::trainer::detail {

void refuse(const at::Tensor& wrong, const at::Tensor& values, const Origin& origin, const std::string& what,
            const std::string& cause, int64_t first) {
  if (!wrong.any().item<bool>()) return;
  const auto at = wrong.flatten().to(at::kByte).argmax().item<int64_t>();
  const at::Tensor value = values.flatten()[at];
  std::string file = origin.name;
  int64_t row = first + at / (values.numel() / values.size(0));
  for (const auto& [name, rows] : origin.shards) {
    file = name;
    if (row < rows) break;
    row -= rows;
  }
  throw InputError(file, ": the ", what, " of row ", row, " (counting from 0) is ",
                   value.is_floating_point() ? c10::str(value.item<double>()) : c10::str(value.item<int64_t>()), ", ",
                   cause);
}

void require_finite(const at::Tensor& values, const Origin& origin, const std::string& what, int64_t first) {
  // A sum shows whether there is anything to look for, without a mask as large as the data.
  if (!values.is_floating_point() || std::isfinite(values.sum().item<double>())) return;
  refuse(values.isfinite().logical_not(), values, origin, what, "but must be a finite float32 number", first);
}

}  // namespace kindling::trainer::detail
