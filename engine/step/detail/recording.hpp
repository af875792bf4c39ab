#pragma once

#include <c10/core/Stream.h>

#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/detail/op_trace.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/step/detail/static_batch.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling::detail {

/// What a graph takes for granted, and a handler may change: which weights train, where they are, and modules' modes.
class ReplayAssumptions {
 public:
  explicit ReplayAssumptions(const Engine& engine);

  [[nodiscard]] bool hold() const;
  /// A step that ran eagerly leaves gradients of its own, but a replay writes to those of the recording.
  void keep_gradients();
  void restore_gradients() const;

 private:
  struct Parameter {
    at::Tensor tensor;
    const void* address;
    bool trains;
    at::Tensor gradient{};
  };

  ModuleModes modes_;
  std::vector<Parameter> parameters_;
};

/// The warm-up and then the graph of a step and its metrics' updates, for one shape of batch.
class Recording {
 public:
  Recording(Engine& engine, const Batch& batch, at::Device device);

  [[nodiscard]] bool is_valid() const;
  [[nodiscard]] bool fits(const Batch& batch) const { return batch_.fits(batch); }
  [[nodiscard]] int64_t batch_size() const { return batch_.view().size(); }
  [[nodiscard]] bool is_replaying() const noexcept { return steps_ > warm_up_steps; }
  /// What the warm-up or the capture has found in the way of a replay.
  [[nodiscard]] const std::optional<std::string>& fallback_reason() const noexcept { return fallback_reason_; }

  /// Takes a step on a batch that fits. It returns nothing if the capture fails, and no step has been taken then.
  [[nodiscard]] std::optional<Output> run(const Batch& batch, StepRunner& step);

 private:
  /// The first creates the optimizer's and the metrics' state. The next two are compared.
  static constexpr int warm_up_steps = 3;

  void on_own_stream(const std::function<void()>& work) const;
  void step_and_update_metrics(StepRunner& step);
  void warm_up(StepRunner& step);
  void capture(StepRunner& step);
  void replay();

  EngineParts& parts_;
  at::Device device_;
  /// Its own, because a graph's end can free a workspace that another graph of the same stream uses.
  c10::Stream stream_;
  StaticBatch batch_;
  ReplayAssumptions assumptions_;
  std::unique_ptr<Graph> graph_;
  /// Held, so that the accumulators that the graph writes to outlive it.
  std::vector<MetricSet::Entry> all_metrics_;
  /// The places of those that are updated within the graph.
  std::vector<size_t> replayed_metrics_;
  /// The parts whose counters the step advances, and by how much.
  std::vector<std::pair<Replayable*, int64_t>> counters_;
  OpTrace trace_;
  Output output_;
  std::optional<std::string> fallback_reason_;
  int steps_ = 0;
};

}  // namespace kindling::detail
