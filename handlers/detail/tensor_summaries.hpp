#pragma once

#include <string>

#include <kindling/handlers/logger.hpp>

// What loggers say about tensors. All of it is worked out on the device, without waiting.
namespace kindling::detail {

/// A histogram as one tensor. Its name must be `histogram_key(NAME)`, for `unpack_histograms` to find it.
at::Tensor packed_histogram(const at::Tensor& values);
std::string histogram_key(const std::string& name);
/// Moves those from a row's values to its histograms.
void unpack_histograms(LogRow& row);

/// As LogRow holds an image.
at::Tensor image_bytes(const std::string& name, const at::Tensor& image);

// Of the engine's tracked optimizers.
std::vector<NamedValue> learning_rates(const Engine& engine);
NamedTensors weight_summaries(const Engine& engine, LogDetail detail);
NamedTensors gradient_summaries(const Engine& engine, LogDetail detail);

}  // namespace kindling::detail
