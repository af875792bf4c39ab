#include <kindling/handlers/logger.hpp>

#include <algorithm>

#include <kindling/engine/detail/worker.hpp>

namespace kindling {

Logger::Logger(std::shared_ptr<LogSink> sink, LoggerOptions options)
    : sink_(std::move(sink)), options_(std::move(options)), worker_(std::make_shared<detail::Worker>()) {
  if (!sink_) throw InputError("a Logger needs a sink");
}

void Logger::attach(Engine& engine) {
  const auto has_news = [](Engine& e) {
    return std::ranges::count(e.published(), e.state().stamp(), &Published::stamp) > 0;
  };
  const Trigger when = options_.published ? options_.when | iteration_completed.when(has_news) : options_.when;
  engine.on(when, [this](Engine& e) { log(e); }, {Stage::logging});
  engine.on(completed | interrupted | exception_raised, [this](Engine& e) { flush(e); }, {Stage::logging});
}

void Logger::log(Engine& engine) const {
  const auto metrics = options_.metrics ? *options_.metrics : engine.metric_names();
  ReadRequest request{
      .metrics = metrics, .outputs = options_.outputs, .metric_prefix = options_.prefix, .output_prefix = "output/"};
  for (const Published& value : engine.published()) {
    const bool is_due = options_.published && value.stamp == engine.state().stamp();
    if (is_due && std::ranges::count(metrics, value.name) == 0) request.metrics.push_back(value.name);
  }
  engine.read_later(request, [sink = sink_, worker = worker_, writes = engine.group().rank() == 0](const LogRow& row) {
    if (writes) worker->push([sink, row] { sink->write(row); });
  });
}

void Logger::flush(Engine& engine) const {
  engine.finish_reads();
  if (engine.group().rank() == 0) worker_->push([sink = sink_] { sink->flush(); });
  worker_->wait();
}

}  // namespace kindling
