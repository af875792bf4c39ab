#pragma once

#include <string>
#include <string_view>

#include <kindling/engine/log.hpp>

// The bytes of TensorBoard's event files. Tags and text must be UTF-8.
namespace kindling::detail {

// Each of these is one value of a summary. Joined, they are a summary of them all.
[[nodiscard]] std::string scalar_summary(const std::string& tag, double value);
[[nodiscard]] std::string histogram_summary(const std::string& tag, const Histogram& histogram);
[[nodiscard]] std::string image_summary(const std::string& tag, const at::Tensor& image);
[[nodiscard]] std::string text_summary(const std::string& tag, const std::string& text);

/// What a file begins with: its version, and a mark that voids what a reader has seen from `first_step` on.
[[nodiscard]] std::string opening_records(int64_t first_step);
[[nodiscard]] std::string summary_record(int64_t step, const std::string& summary);

}  // namespace kindling::detail
