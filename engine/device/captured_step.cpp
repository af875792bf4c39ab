#include <kindling/engine/device/captured_step.hpp>

#include <algorithm>
#include <mutex>

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/detail/names.hpp>
#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/detail/op_trace.hpp>
#include <kindling/engine/device/detail/static_batch.hpp>
#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/optim/schedule.hpp>
#include <kindling/engine/optim/update.hpp>

namespace kindling::detail {
namespace {

// The first creates the optimizer's and the metrics' state. The next two are compared.
constexpr int warm_up_steps = 3;
// After this many batches in a row of another form, the data has changed for good.
constexpr int most_misfits = 8;

}  // namespace

// What a graph takes for granted, and a handler may change: which weights train, where they are, and modules' modes.
class CapturePremises {
 public:
  explicit CapturePremises(const Engine& engine) : modes_(engine.tracked_modules()) {
    const auto add = [&](const NamedTensors& parameters) {
      for (const auto& [name, tensor] : parameters)
        parameters_.push_back({tensor, tensor.const_data_ptr(), tensor.requires_grad()});
    };
    for (const Update* update : engine.attached<Update>()) add(update->optimizer().parameters());
    for (const auto& module : engine.tracked_modules()) add(Model(nullptr, module).parameters());
  }

  [[nodiscard]] bool hold() const {
    return modes_.unchanged() && std::ranges::all_of(parameters_, [](const Parameter& each) {
             return each.tensor.const_data_ptr() == each.address && each.tensor.requires_grad() == each.trains;
           });
  }

  void keep_gradients() {
    for (Parameter& each : parameters_) each.gradient = each.tensor.grad();
  }

  // A step that ran as it is has left its own, but a replay writes to these.
  void restore_gradients() const {
    for (const Parameter& each : parameters_) each.tensor.mutable_grad() = each.gradient;
  }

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

// The warm-up and then the graph, for one form of batch.
class StepCapture::Recording {
 public:
  Recording(Engine& engine, const Batch& batch, at::Device device)
      : engine_(engine),
        device_(device),
        stream_(side_stream(device)),
        batch_(batch),
        premises_(engine),
        graph_(backend()->make_graph(device)) {}

  [[nodiscard]] bool is_valid() const {
    return premises_.hold() && std::ranges::equal(all_metrics_, metrics_of(engine_).metrics, {},
                                                  &MetricSet::Entry::metric, &MetricSet::Entry::metric);
  }
  [[nodiscard]] bool fits(const Batch& batch) const { return batch_.fits(batch); }
  [[nodiscard]] int64_t batch_size() const { return batch_.view().size(); }
  [[nodiscard]] const std::optional<std::string>& objection() const noexcept { return objection_; }

  Output run(const Batch& batch, const Step& step) {
    batch_.assign(batch);
    if (steps_ < warm_up_steps) {
      on_own_stream([&] { warm_up(step); });
    } else {
      if (steps_ == warm_up_steps) on_own_stream([&] { capture(step); });
      if (objection_) return step(batch);
      replay();
    }
    steps_ = std::min(steps_ + 1, warm_up_steps + 1);
    for (const size_t index : metrics_) metrics_of(engine_).metrics[index].updated_by_step = true;
    return output_;
  }

 private:
  void on_own_stream(const std::function<void()>& work) const {
    const c10::Stream main = current_stream(device_);
    mark(main).block(stream_);
    const auto rejoin = c10::make_scope_exit([&] { mark(stream_).block(main); });
    const c10::StreamGuard on_stream(stream_);
    work();
  }

  void step_and_update_metrics(const Step& step) {
    const Batch batch = batch_.view();  // NOLINT(performance-unnecessary-copy-initialization): it gathers anew.
    output_ = step(batch);
    output_.detach();
    if (!output_.has_size()) output_.set_size(batch.size());
    metrics_.clear();
    const auto& entries = metrics_of(engine_).metrics;
    for (size_t index = 0; index < entries.size(); ++index) {
      if (!entries[index].metric->capturable()) continue;
      entries[index].metric->update(output_, batch);
      metrics_.push_back(index);
    }
  }

  void warm_up(const Step& step) {
    SyncGuard guard({OnStall::count, device_});
    const OpTrace trace = OpTrace::of(device_, [&] { step_and_update_metrics(step); });
    if (steps_ == 0) return;
    if (const auto stalls = guard.take(); !stalls.empty()) {
      objection_ = stalls.front().op + " waits for the device";
    } else if (guard.counts().requested > 0) {
      objection_ = "it reads a value from the device";
    } else if (output_.payload.has_value() ||
               std::ranges::any_of(output_, [](const Field& field) { return field.number.has_value(); })) {
      objection_ = "it returns a plain number or a payload, which a replay could not renew";
    } else if (trace.elsewhere) {
      objection_ = trace.elsewhere;
    } else if (steps_ > 1) {
      objection_ = trace_.difference(trace);
    }
    trace_ = trace;
  }

  void capture(const Step& step) {
    output_ = {};
    for (Update* update : engine_.attached<Update>()) updates_.push_back({{*update, "an Update"}, update->count()});
    try {
      const std::scoped_lock alone(capture_mutex());
      graph_->capture([&] { step_and_update_metrics(step); });
    } catch (...) {
      objection_ = "the capture failed: " + describe(std::current_exception());
    }
    // Nothing has run yet, so what the host counted meanwhile is taken back, and counted at each replay.
    for (auto& [update, per_step] : updates_) {
      per_step = update->count() - per_step;
      update->count_steps_taken_elsewhere(-per_step);
    }
    if (objection_) return;
    premises_.keep_gradients();
    engine_.set_step_report({StepPath::graph});
  }

  void replay() {
    graph_->replay();
    premises_.restore_gradients();
    for (const auto& [update, per_step] : updates_) update->count_steps_taken_elsewhere(per_step);
    for (const size_t index : metrics_) metrics_of(engine_).metrics[index].metric->note_replayed_update(device_);
  }

  Engine& engine_;
  at::Device device_;
  /// Its own, because a graph's end can free a workspace that another graph of the same stream uses.
  c10::Stream stream_;
  StaticBatch batch_;
  CapturePremises premises_;
  std::unique_ptr<Graph> graph_;
  /// Held, so that the accumulators that the graph writes to outlive it.
  std::vector<MetricSet::Entry> all_metrics_ = metrics_of(engine_).metrics;
  std::vector<size_t> metrics_;
  std::vector<std::pair<Ref<Update>, int64_t>> updates_;
  OpTrace trace_;
  Output output_;
  std::optional<std::string> objection_;
  int steps_ = 0;
};

StepCapture::StepCapture(const CaptureOptions& options) : options_(options) {}
StepCapture::StepCapture(StepCapture&&) noexcept = default;
StepCapture& StepCapture::operator=(StepCapture&&) noexcept = default;
StepCapture::~StepCapture() = default;

std::optional<std::string> StepCapture::obstacle(const Engine& engine, at::Device device) {
  if (!backend()->has_graphs(device)) return c10::str("the device is ", device, ", and graphs need a GPU");
  constexpr const char* stock = "a stock optimizer keeps its rate and its step count on the host";
  if (engine.group().size() > 1) return "steps on several ranks are not captured";
  for (const Update* update : engine.attached<Update>()) {
    if (update->options().accumulate > 1) return "with accumulation, its steps are not all alike";
    if (!update->optimizer().capturable()) return stock;
  }
  for (const Schedule* schedule : engine.attached<Schedule>()) {
    if (!schedule->optimizer().capturable()) return stock;
  }
  return std::nullopt;
}

void StepCapture::refuse(Engine& engine, const std::string& reason, bool is_news) {
  const std::string message = "the step cannot be captured as a graph: " + reason;
  if (options_.required) throw InputError(message);
  if (is_news) warn(message);
  engine.set_step_report({StepPath::eager, message});
  recording_.reset();
  refused_ = true;
}

void StepCapture::begin_recording(Engine& engine, const Batch& batch) {
  const auto device = StaticBatch::device_of(batch);
  if (!device) return refuse(engine, "its batch is not just tensors on one device", /*is_news=*/false);
  if (const auto reason = obstacle(engine, *device)) return refuse(engine, *reason, /*is_news=*/!device->is_cpu());
  recording_ = std::make_unique<Recording>(engine, batch, *device);
  misfits_ = 0;
}

Output StepCapture::operator()(Engine& engine, const Batch& batch, const Step& step) {
  if (recording_) {
    misfits_ = recording_->fits(batch) ? 0 : misfits_ + 1;
    if (const auto reason = recording_->objection()) {
      refuse(engine, *reason, /*is_news=*/true);
    } else if (!recording_->is_valid() || misfits_ > most_misfits || batch.size() > recording_->batch_size()) {
      recording_.reset();
    }
  }
  if (!recording_ && !refused_) begin_recording(engine, batch);
  return recording_ && misfits_ == 0 ? recording_->run(batch, step) : step(batch);
}

}  // namespace kindling::detail
