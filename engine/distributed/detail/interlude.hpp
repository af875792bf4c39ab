#pragma once

#include <functional>
#include <string>

namespace kindling::detail {

/// Collective calls in the middle of a step. No recording can hold them, so a replay pauses there and makes them anew.
/// They may touch only tensors that outlive the step. The answer is all that the rest of the step may depend on.
using Interlude = std::function<std::string()>;

/// Runs it, or hands it to this thread's InterludeScope.
std::string run_interlude(const Interlude& interlude);

/// An interlude of a recorded step, with the answer that the step went on from.
struct RecordedInterlude {
  Interlude interlude;
  std::string answer;

  /// Throws if the answer is now another.
  void replay() const;
};

/// Takes this thread's interludes while a step is traced or recorded.
class InterludeScope {
 public:
  using Handler = std::function<std::string(const Interlude&)>;

  explicit InterludeScope(Handler handler);
  InterludeScope(const InterludeScope&) = delete;
  InterludeScope& operator=(const InterludeScope&) = delete;
  ~InterludeScope();

  /// Each collective call says so here.
  static void note_collective() noexcept;
  /// Whether there was one outside the interludes, which a replay would leave out.
  [[nodiscard]] bool has_stray_collective() const noexcept { return has_stray_collective_; }

 private:
  friend std::string run_interlude(const Interlude& interlude);

  Handler handler_;
  InterludeScope* outer_;
  bool has_stray_collective_ = false;
};

}  // namespace kindling::detail
