#pragma once

#include <string>

#include <kindling/apps/trainer/job/learner.hpp>

namespace kindling::trainer::detail {

/// A job's step as `kindling.compile` sees it. Making one throws unless the step can be compiled.
class Compilation {
 public:
  /// `archive` is the checksum of the model's file.
  Compilation(const Recipe& recipe, const Learner& learner, at::Device device, std::string archive);

  /// All that the compiler needs, as JSON. The code will be tuned to batches like `example`.
  [[nodiscard]] std::string plan(const Batch& example) const;
  /// Gives the model the passes in the file that "train.compiled" names. It throws if that was made for anything else.
  void adopt(const Document& config) const;

 private:
  /// What a file is made for.
  [[nodiscard]] nlohmann::json purpose() const;

  const Recipe& recipe_;
  const Learner& learner_;
  at::Device device_;
  std::string archive_;
};

}  // namespace kindling::trainer::detail
