#pragma once

#include <cstdint>
#include <string>

#include <kindling/engine/detail/save_participant.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling {

struct NanGuardOptions {
  /// The field of the step's output to watch.
  std::string field = "loss";
  /// The guard requests its flag from the device, without waiting, once in this many iterations and at least once a
  /// second.
  int64_t every = 100;
  /// Under loss scaling, a step whose loss is not finite is skipped. Only this many in a row are a failure.
  int64_t most_skipped = 30;
};

/// What a NanGuard throws.
class Diverged : public Error {
 public:
  Diverged(int64_t iteration, const std::string& message) : Error(message), iteration_(iteration) {}
  /// The first iteration that is known to have been bad.
  [[nodiscard]] int64_t iteration() const noexcept { return iteration_; }

 private:
  int64_t iteration_;
};

/// Ends a run whose loss or weights are no longer finite. Its flag lives on the device, stays set, and is saved with
/// the run. The weights are looked at after each epoch, before validation, and when the run stops.
class NanGuard : public Borrowable, public detail::SaveParticipant {
 public:
  static constexpr std::string_view name = "nan_guard";

  explicit NanGuard(NanGuardOptions options = {});

  void attach(Engine& engine);
  /// Waits for the device, and throws Diverged if the run has diverged. Call it on every rank before you keep a run's
  /// weights.
  void verify(Engine& engine) const;

 private:
  class Flag;

  void check_before_save(Engine& engine) const override { verify(engine); }
  [[nodiscard]] std::string flag_name() const { return "nan_guard:" + options_.field; }

  NanGuardOptions options_;
  std::shared_ptr<Flag> flag_;
};

}  // namespace kindling
