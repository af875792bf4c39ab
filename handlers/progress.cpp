#include <kindling/handlers/progress.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

#include <ATen/Context.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/detail/worker.hpp>

namespace kindling {
namespace {

using Clock = std::chrono::steady_clock;

// What the engine knew when a row was asked for.
struct Place {
  int64_t epoch_iteration;
  std::optional<int64_t> epoch_length;
  std::optional<int64_t> epochs;
  std::optional<int64_t> iterations;
};

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string format_epoch(const LogRow& row, const Place& place) {
  return c10::str("epoch ", row.stamp.epoch, place.epochs ? c10::str('/', *place.epochs) : "");
}

std::string format_values(const LogRow& row) {
  std::ostringstream text;
  for (const auto& [name, value] : row.values) {
    if (!value.is_number()) continue;
    const double size = std::abs(value.number());
    text << "  " << detail::printable(name) << ' ' << std::setprecision(size >= 1e4 && size < 1e7 ? 7 : 4)
         << value.number();
  }
  return text.str();
}

std::string format_rate(double per_second) {
  if (per_second >= 10) return detail::with_commas(std::llround(per_second)) + " it/s";
  return c10::str(std::round(per_second * 100) / 100, " it/s");
}

// The weights of a convolution over images have four dimensions.
bool will_tune_convolutions(const Engine& engine) {
  const auto is_filter = [](const NamedTensor& each) { return !each.tensor.is_cpu() && each.tensor.dim() >= 4; };
  return at::globalContext().benchmarkCuDNN() && std::ranges::any_of(engine.tracked_weights(), is_filter);
}

}  // namespace

class Progress::Display {
 public:
  explicit Display(const ProgressOptions& options)
      : stream_(options.stream != nullptr ? *options.stream : std::cerr),
        bar_(options.bar.value_or(options.stream == nullptr && isatty(STDERR_FILENO) == 1)),
        period_(options.period.value_or(std::chrono::duration<double>(bar_ ? 0.1 : 10))) {}

  [[nodiscard]] std::chrono::duration<double> period() const { return period_; }

  void start_clock(int64_t iteration) {
    if (!began_) epoch_began_ = began_.emplace(Moment{Clock::now(), iteration});
  }

  void announce_tuning(const Engine& engine) {
    if (std::exchange(has_looked_for_tuning_, true) || !will_tune_convolutions(engine)) return;
    print("cuDNN is tuning its convolutions for each new batch shape, so the first epoch is slow\n");
  }

  void show_iteration(const LogRow& row, const Place& place) {
    const std::string head = format_epoch(row, place);
    std::string tail =
        c10::str("  ", place.epoch_iteration, place.epoch_length ? c10::str('/', *place.epoch_length) : "", "  ",
                 format_rate(epoch_began_.rate_until(row)), time_left(row, place), format_values(row));
    if (!bar_) return print(head + tail + '\n');
    // A line that wraps cannot be redrawn.
    const size_t columns = terminal_columns() - 1;
    std::string line = head;
    if (place.epoch_length && columns >= head.size() + 60) {
      constexpr int64_t cells = 16;
      const int64_t filled = std::min(cells, cells * place.epoch_iteration / *place.epoch_length);
      line += " [" + std::string(filled, '=') + std::string(cells - filled, ' ') + ']';
    }
    print('\r' + (line + tail).substr(0, columns) + "\x1b[K");
  }

  void show_epoch(const LogRow& row, const Place& place) {
    print(c10::str(bar_ ? "\r\x1b[K" : "", format_epoch(row, place), format_values(row), "  ",
                   detail::format_duration(epoch_began_.seconds_since()), "  ",
                   format_rate(epoch_began_.rate_until(row)), time_left(row, place), '\n'));
    epoch_began_ = {Clock::now(), row.stamp.iteration};
  }

  void close() {
    if (bar_) print("\r\x1b[K");
    began_.reset();
    worker_.wait();
  }

 private:
  struct Moment {
    Clock::time_point time;
    int64_t iteration;

    [[nodiscard]] double seconds_since() const { return std::chrono::duration<double>(Clock::now() - time).count(); }
    [[nodiscard]] double rate_until(const LogRow& row) const {
      return static_cast<double>(row.stamp.iteration - iteration) / std::max(seconds_since(), 1e-9);
    }
  };

  // From the rate since the start, which takes in the time spent on validation.
  [[nodiscard]] std::string time_left(const LogRow& row, const Place& place) const {
    if (!began_ || !place.iterations || *place.iterations <= row.stamp.iteration) return "";
    const double rate = began_->rate_until(row);
    if (rate <= 0) return "";
    return "  " + detail::format_duration(static_cast<double>(*place.iterations - row.stamp.iteration) / rate) +
           " left";
  }

  void print(std::string text) {
    worker_.push([this, line = std::move(text)] { stream_ << line << std::flush; });
  }

  std::ostream& stream_;
  bool bar_;
  std::chrono::duration<double> period_;
  std::optional<Moment> began_;
  Moment epoch_began_{};
  bool has_looked_for_tuning_ = false;
  detail::Worker worker_;
};

Progress::Progress(ProgressOptions options) : display_(std::make_shared<Display>(options)) {}

void Progress::attach(Engine& engine) {
  if (engine.group().rank() != 0) return;
  const auto show = [display = display_](Engine& e) {
    const bool ends_epoch = e.event() == epoch_completed;
    display->start_clock(e.iteration());
    ReadRequest request{.metrics = e.metric_names(), .local = true};
    for (const Published& value : e.published()) {
      if (ends_epoch && value.stamp.epoch == e.epoch()) request.metrics.push_back(value.name);
    }
    const Place place{e.state().epoch_iteration, e.iterations_per_epoch(), e.state().limits.epochs,
                      e.planned_iterations()};
    e.read_later(request, [=](const LogRow& row) {
      ends_epoch ? display->show_epoch(row, place) : display->show_iteration(row, place);
    });
  };
  const auto begin_batch = [this](Engine& e) {
    display_->start_clock(e.iteration());
    display_->announce_tuning(e);
  };
  engine.on(batch_started, begin_batch, {Stage::logging});
  engine.on(iteration_completed.every(display_->period()) | epoch_completed, show, {Stage::logging});
  engine.on(completed | interrupted | exception_raised, [this] { display_->close(); }, {Stage::logging});
}

}  // namespace kindling
