#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/log.hpp>

namespace kindling {

namespace detail {
class LogChannel;
}

/// How much to log of the weights, or of their gradients. Each level includes those before it.
enum class LogDetail {
  none,
  /// The 2-norm of them all, as "weight_norm" or "gradient_norm".
  total,
  /// The 2-norm of each tensor, as "weight_norm/NAME".
  tensors,
  /// A histogram of each tensor, as "weights/NAME" or "gradients/NAME".
  histograms,
};

struct LoggerOptions {
  Trigger when = epoch_completed;
  /// The engine's metrics to log; by default all of them.
  std::optional<std::vector<std::string>> metrics{};
  /// Fields of the step's output, logged as "output/NAME".
  std::vector<std::string> outputs{};
  /// Put before the metrics' names.
  std::string prefix = "train/";
  /// Whether to log published values, such as "val/loss", at the iteration they belong to. Outside `when` they get a
  /// row of their own.
  bool published = true;
  /// Whether to log the tracked optimizers' rates, as "lr".
  bool learning_rates = false;
  /// How much to log of the tracked optimizers' parameters.
  LogDetail weights = LogDetail::none;
  /// How much to log of the gradients, as the optimizer received them. A row in the middle of an accumulation window
  /// has none.
  LogDetail gradients = LogDetail::none;
  /// Tensors and numbers of your own.
  std::function<Output(Engine&)> values{};
};

/// Sends rows of values to a sink. It never waits for the device, and the sink runs on a thread of its own. If the sink
/// falls far behind, training waits for it. If the sink throws, the exception propagates out of `run`. With several
/// ranks, only rank 0's sink is written to.
class Logger : public Borrowable {
 public:
  static constexpr std::string_view name = "logger";

  explicit Logger(std::shared_ptr<LogSink> sink, LoggerOptions options = {});
  Logger(Logger&&) = default;
  Logger& operator=(Logger&&) = default;
  virtual ~Logger() = default;

  /// Adds another set of options, to log other values at other events to the same sink. Call it before attaching.
  void also(LoggerOptions options);
  virtual void attach(Engine& engine);

  // For handlers. Each logs a row at the present iteration, which sinks that have no use for it pass over.

  /// `image` is [height, width] or [channels, height, width], with 1, 3 or 4 channels: uint8, or floats from 0 to 1.
  void log_image(const std::string& label, const at::Tensor& image) const;
  void log_histogram(const std::string& label, const at::Tensor& values) const;
  void log_text(const std::string& label, const std::string& text) const;

  [[nodiscard]] virtual StateDict save() const;
  virtual void load(const StateDict& state);

 protected:
  /// Runs `task` on the sink's thread, after the rows logged so far, and waits for it. Only rank 0 runs the task.
  void with_sink(const std::function<void()>& task) const;

 private:
  void log(const LoggerOptions& options) const;
  void send(const ReadRequest& request, std::function<void(LogRow&)> arrange) const;
  [[nodiscard]] Engine& engine() const;

  std::shared_ptr<detail::LogChannel> channel_;
  std::vector<LoggerOptions> rules_;
  detail::Ref<Engine> engine_;
  /// What there was to log of the gradients when the loaded state was saved. The gradients themselves are gone.
  StateDict saved_gradients_;
};

}  // namespace kindling
