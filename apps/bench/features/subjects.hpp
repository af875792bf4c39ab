#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <kindling/apps/bench/program.hpp>
#include <kindling/engine/base/named_tensors.hpp>

/// Kindling's side of the rows that time the library. The Python file of each subject gives the settings.
namespace kindling::bench {

/// The work that is timed. It returns a number that the peer must arrive at too.
using Work = std::function<double()>;

/// Each prepares its subject's work, which is not timed.
[[nodiscard]] Work checkpoint_work(const Json& settings);
[[nodiscard]] Work loading_work(const Json& settings);
[[nodiscard]] Work logger_work(const Json& settings);
[[nodiscard]] Work metric_work(const Json& settings);
[[nodiscard]] Work optimizer_work(const Json& settings);
[[nodiscard]] Work predictor_work(const Json& settings);

/// "count" square matrices of zeros with the side "side", which have seeded gradients.
[[nodiscard]] NamedTensors weights_with_gradients(const Json& settings);

/// A path in "folder" that no earlier call has returned.
[[nodiscard]] std::filesystem::path fresh_path(const Json& settings);

[[nodiscard]] inline std::string text_of(const Json& settings, const char* key) {
  return settings.at(key).get<std::string>();
}

}  // namespace kindling::bench
