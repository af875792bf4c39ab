#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include <kindling/engine/engine.hpp>
#include <kindling/handlers/profile_report.hpp>

namespace kindling {

struct ProfilerOptions {
  /// Where the work is. An accelerator is timed by events on its current stream.
  c10::Device device = c10::kCPU;
  /// The host's time in seconds. By default, the steady clock's.
  std::function<double()> clock{};
};

/// Times the data source, the step, each metric and each handler of one engine, and says what holds the run back. It
/// leaves out the first 5 iterations, and never makes the run wait for the device.
class Profiler : public Borrowable {
 public:
  static constexpr std::string_view name = "profiler";

  explicit Profiler(ProfilerOptions options = {});

  void attach(Engine& engine);
  /// Covers the run so far. This waits for the device, and with several ranks is collective.
  [[nodiscard]] ProfileReport report() const;
  /// Writes the first 100,000 spans as Chrome trace JSON, which Perfetto opens. This waits for the device.
  void write_trace(const std::filesystem::path& path) const;

 private:
  class Recorder;

  std::shared_ptr<Recorder> recorder_;
  detail::Ref<Engine> engine_;
};

}  // namespace kindling
