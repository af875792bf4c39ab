#pragma once

#include <functional>
#include <memory>
#include <string>

#include <kindling/engine/detail/callables.hpp>

namespace kindling {

struct CaptureOptions {
  /// Whether a step that cannot be captured is an error. Otherwise it runs as it is, with a warning on a GPU.
  bool required = false;
};

namespace detail {

/// Runs a step as it is for a few batches, and then, if they showed that to be safe, as a graph.
class StepCapture {
 public:
  using Step = std::function<Output(const Batch&)>;

  explicit StepCapture(const CaptureOptions& options);
  StepCapture(StepCapture&&) noexcept;
  StepCapture& operator=(StepCapture&&) noexcept;
  ~StepCapture();

  Output operator()(Engine& engine, const Batch& batch, const Step& step);

  /// What rules a capture out before any warm-up, if anything does.
  [[nodiscard]] static std::optional<std::string> obstacle(const Engine& engine, at::Device device);

 private:
  class Recording;

  void begin_recording(Engine& engine, const Batch& batch);
  void refuse(Engine& engine, const std::string& reason, bool is_news);

  CaptureOptions options_;
  std::unique_ptr<Recording> recording_;
  bool refused_ = false;
  /// Batches in a row that the recording did not fit.
  int misfits_ = 0;
};

}  // namespace detail

/// A step of the user's that is replayed as a CUDA graph, together with the gather and the metrics' updates.
///
/// Its C++ code does not run at a replay. So it must do nothing but tensor work that is the same at each step, and keep
/// what changes in tensors, in place. A short batch runs as it is. `Engine::step_report` tells how it went.
template <class Step>
class CapturedStep {
 public:
  explicit CapturedStep(Step step, const CaptureOptions& options = {}) : step_(std::move(step)), capture_(options) {}

  void attach(Engine& engine) {
    if constexpr (requires { step_.attach(engine); }) step_.attach(engine);
  }

  Output operator()(Engine& engine, const Batch& batch) {
    return capture_(engine, batch, [&](const Batch& given) {
      Output output;
      detail::call_step(step_, engine, given, output);
      return output;
    });
  }

 private:
  Step step_;
  detail::StepCapture capture_;
};

}  // namespace kindling
