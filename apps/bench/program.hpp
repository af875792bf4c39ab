#pragma once

#include <chrono>
#include <exception>
#include <iostream>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/host.hpp>

/// What the benchmark's C++ programs share.
namespace kindling::bench {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

[[nodiscard]] inline double seconds_since(Clock::time_point began) {
  return std::chrono::duration<double>(Clock::now() - began).count();
}

/// Takes the settings that runner.py gives, sets up the threads and the arithmetic as on every side, and prints what
/// `measure` returns. Returns the exit status.
inline int report(const char* settings_text, Json (*measure)(const Json& settings)) {
  try {
    const Json settings = Json::parse(settings_text);
    at::set_num_threads(settings.at("threads").get<int>());
    flush_denormals();
    at::manual_seed(0);
    std::cout << measure(settings).dump() << '\n';
    return 0;
  } catch (...) {
    std::cerr << describe(std::current_exception()) << '\n';
    return 1;
  }
}

}  // namespace kindling::bench
