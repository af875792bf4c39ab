#pragma once

#include <optional>
#include <string>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/run_folder/fingerprint.hpp>
#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/distributed/process_group.hpp>

namespace kindling::trainer::detail {

/// Throws unless a run that began with the config `before` may go on with `now`.
void require_same_run(const Json& before, const Json& now);

/// Empty for an empty path.
std::string checksum_of_file(const std::filesystem::path& path);

/// The config and the data, as part of a checkpoint, so that loading one from another run fails. It borrows both.
class RunIdentity {
 public:
  RunIdentity(const Json& config, const Splits& data, const std::filesystem::path& model_source);

  /// Throws unless this rank has the first one's config and data.
  void require_on_all(ProcessGroup& group) const;

  [[nodiscard]] const Fingerprint& fingerprint() const;
  [[nodiscard]] const std::string& model_source() const noexcept { return model_source_; }
  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state) const;

 private:
  const Json& config_;
  const Splits& data_;
  std::string model_source_;
  mutable std::optional<Fingerprint> fingerprint_;
};

}  // namespace kindling::trainer::detail
