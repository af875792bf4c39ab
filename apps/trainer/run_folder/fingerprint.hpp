#pragma once

#include <string>

#include <kindling/apps/trainer/task/splits.hpp>

namespace kindling::trainer::detail {

/// Checksums of a run's data. Runs store them, so the way in which each is computed must never change.
struct Fingerprint {
  /// Of the training and validation rows as the model gets them. Of a column over 64 MB, it has evenly spaced rows.
  std::string sampled;
  /// Of what that leaves out: the whole of such columns, the targets in their own units, and the test rows. Release
  /// 0.1.0 has left it empty.
  std::string rest{};

  [[nodiscard]] bool matches(const Fingerprint& stored) const {
    return sampled == stored.sampled && (stored.rest.empty() || rest == stored.rest);
  }
};

[[nodiscard]] Fingerprint fingerprint_of(const Splits& data);

}  // namespace kindling::trainer::detail
