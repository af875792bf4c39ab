#include <kindling/handlers/logger.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/detail/log_channel.hpp>
#include <kindling/handlers/detail/tensor_summaries.hpp>

namespace kindling {
namespace {

std::string gradients_key(const Engine& engine, LogDetail detail) {
  return c10::str(engine.state().global_step, '/', static_cast<int>(detail));
}

}  // namespace

Logger::Logger(std::shared_ptr<LogSink> sink, LoggerOptions options) : rules_{std::move(options)} {
  if (!sink) throw InputError("a Logger needs a sink");
  channel_ = std::make_shared<detail::LogChannel>(std::move(sink));
}

void Logger::also(LoggerOptions options) {
  if (engine_) throw Error("call also() before the logger is attached");
  options.published = options.published && std::ranges::none_of(rules_, &LoggerOptions::published);
  rules_.push_back(std::move(options));
}

void Logger::attach(Engine& engine) {
  if (engine_ && &*engine_ != &engine)
    throw InputError("this logger is attached to another engine; Validation brings an evaluator's values to a trainer");
  engine_ = {engine, "the logger's engine"};
  const auto has_news = [](Engine& e) {
    return std::ranges::count(e.published(), e.state().stamp(), &Published::stamp) > 0;
  };
  for (const LoggerOptions& rule : rules_) {
    const auto logged_at = std::make_shared<std::pair<std::optional<Event>, Stamp>>();
    const auto log_all = [this, &rule, logged_at](Engine& e) {
      *logged_at = {e.event(), e.state().stamp()};
      log(rule);
    };
    const auto log_news = [this, logged_at](Engine& e) {
      if (*logged_at != std::pair(e.event(), e.state().stamp())) log({.metrics = std::vector<std::string>()});
    };
    engine.on(rule.when, log_all, {Stage::logging});
    if (rule.published) engine.on((iteration_completed | epoch_completed).when(has_news), log_news, {Stage::logging});
  }
  engine.attach(channel_);
}

Engine& Logger::engine() const {
  if (!channel_) throw Error("this logger was moved after it had been attached");
  if (!engine_) throw Error("this logger is not attached to an engine");
  return *engine_;
}

void Logger::send(const ReadRequest& request, std::function<void(LogRow&)> arrange) const {
  engine().read_later(request, [channel = channel_, finish = std::move(arrange)](LogRow row) {
    finish(row);
    for (const char* reserved : {"event", "epoch", "iteration", "global_step"}) {
      if (detail::find_named(row.values, reserved) != nullptr || detail::find_named(row.texts, reserved) != nullptr)
        throw InputError("every row has its own \"", reserved, "\", so log the value under another name");
    }
    channel->write(std::move(row));
  });
}

void Logger::log(const LoggerOptions& options) const {
  Engine& source = engine();
  const auto metrics = options.metrics ? *options.metrics : source.metric_names();
  ReadRequest request{.metrics = metrics,
                      .outputs = options.outputs,
                      .tensors = detail::weight_summaries(source, options.weights),
                      .metric_prefix = options.prefix,
                      .output_prefix = "output/"};
  for (const Published& value : source.published()) {
    const bool is_due = options.published && value.stamp == source.state().stamp();
    if (is_due && std::ranges::count(metrics, value.name) == 0) request.metrics.push_back(value.name);
  }
  if (source.group().rank() != 0) {
    // The others only take part in what is collective.
    if (options.values) options.values(source);
    return source.read_later({.metrics = request.metrics, .metric_prefix = options.prefix}, [](const LogRow&) {});
  }
  NamedTensors gradients = detail::gradient_summaries(source, options.gradients);
  if (gradients.empty() && !saved_gradients_.empty())
    gradients = saved_gradients_.child(gradients_key(source, options.gradients)).tensors();
  for (const auto& [label, tensor] : gradients) request.tensors.add(label, tensor);

  auto known = options.learning_rates ? detail::learning_rates(source) : std::vector<NamedValue>();
  for (const Field& field : options.values ? options.values(source) : Output()) {
    field.number ? known.push_back({field.name, *field.number}) : request.tensors.add(field.name, field.tensor);
  }
  send(request, [numbers = std::move(known)](LogRow& row) {
    row.values.insert(row.values.end(), numbers.begin(), numbers.end());
    detail::unpack_histograms(row);
  });
}

void Logger::log_image(const std::string& label, const at::Tensor& image) const {
  send({.tensors = {{label, detail::image_bytes(label, image)}}}, [label](LogRow& row) {
    row.images.push_back({label, std::exchange(row.values, {}).front().value.tensor().to(at::kByte)});
  });
}

void Logger::log_histogram(const std::string& label, const at::Tensor& values) const {
  send({.tensors = {{detail::histogram_key(label), detail::packed_histogram(values)}}}, detail::unpack_histograms);
}

void Logger::log_text(const std::string& label, const std::string& text) const {
  send({}, [label, text](LogRow& row) { row.texts.push_back({label, text}); });
}

void Logger::with_sink(const std::function<void()>& task) const {
  if (engine_) engine_->finish_reads();
  channel_->run(task);
}

StateDict Logger::save() const {
  if (engine_) engine().finish_reads();
  StateDict state = channel_->place();
  StateDict gradients;
  for (const LogDetail level : {LogDetail::total, LogDetail::tensors, LogDetail::histograms}) {
    if (!engine_ || std::ranges::count(rules_, level, &LoggerOptions::gradients) == 0) continue;
    const std::string key = gradients_key(*engine_, level);
    NamedTensors summaries = detail::gradient_summaries(*engine_, level);
    if (summaries.empty()) summaries = saved_gradients_.child(key).tensors();
    for (const auto& [label, tensor] : summaries) gradients.set(c10::str(key, '/', label), tensor);
  }
  state.nest("gradients", gradients);
  return state;
}

void Logger::load(const StateDict& state) {
  channel_->resume_at(state);
  saved_gradients_ = state.child("gradients");
}

}  // namespace kindling
