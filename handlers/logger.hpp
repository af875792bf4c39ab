#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/log.hpp>

namespace kindling {

namespace detail {
class Worker;
}

struct LoggerOptions {
  Trigger when = epoch_completed;
  /// The engine's metrics to log; by default all of them.
  std::optional<std::vector<std::string>> metrics{};
  /// Fields of the step's output, logged as "output/NAME".
  std::vector<std::string> outputs{};
  /// Put before the metrics' names.
  std::string prefix = "train/";
  /// Whether to log published values, such as "val/loss", at the iteration they belong to.
  bool published = true;
};

/// Sends rows of values to a sink. It never waits for the device, and the sink runs on a thread of its own. If the sink
/// falls far behind, training waits for it; if it throws, the exception reaches `run`. With several ranks, only the
/// first one's sink is written to.
class Logger : public Borrowable {
 public:
  static constexpr std::string_view name = "logger";

  explicit Logger(std::shared_ptr<LogSink> sink, LoggerOptions options = {});

  void attach(Engine& engine);

 private:
  void log(Engine& engine) const;
  void flush(Engine& engine) const;

  std::shared_ptr<LogSink> sink_;
  LoggerOptions options_;
  std::shared_ptr<detail::Worker> worker_;
};

}  // namespace kindling
