// Times one side of one row, and prints the seconds and the answer as JSON.
#include <algorithm>
#include <map>
#include <vector>

#include <kindling/apps/bench/features/subjects.hpp>

namespace kindling::bench {

std::filesystem::path fresh_path(const Json& settings) {
  static int calls = 0;
  return std::filesystem::path(text_of(settings, "folder")) / std::to_string(++calls);
}

namespace {

// It follows the rule of `timed` in sides.py.
Json measure(const Json& settings) {
  const std::map<std::string, Work (*)(const Json&)> subjects{
      {"checkpoints", checkpoint_work}, {"loading", loading_work},      {"loggers", logger_work},
      {"metrics", metric_work},         {"optimizers", optimizer_work}, {"predictor", predictor_work}};
  const Work work = subjects.at(text_of(settings, "subject"))(settings);
  const double answer = work();
  const auto least_seconds = settings.at("least_seconds").get<double>();
  std::vector<double> seconds;
  for (const auto start = Clock::now(); seconds.empty() || seconds_since(start) < least_seconds;) {
    const auto began = Clock::now();
    work();
    seconds.push_back(seconds_since(began));
  }
  std::ranges::sort(seconds);
  return {{"seconds", seconds[(seconds.size() - 1) / 2]}, {"answer", answer}};
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) { return kindling::bench::report(argc == 2 ? argv[1] : "", kindling::bench::measure); }
