// The command "profile".
#include <chrono>
#include <iostream>

#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/job/rank.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/handlers/profiler.hpp>

namespace kindling::trainer::detail {
namespace {

// Two epochs, so that the handlers of an epoch's end are seen in proportion.
void stop_when_profiled(Engine& trainer) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const auto is_enough = [deadline](const Engine& e) {
    const int64_t whole_epochs = e.event() == epoch_completed ? e.epoch() : e.epoch() - 1;
    return (whole_epochs >= 2 && e.iteration() >= 200) || std::chrono::steady_clock::now() >= deadline;
  };
  trainer.on(iteration_completed.when(is_enough) | epoch_completed.when(is_enough),
             [](Engine& e) { e.terminate_for_now(); }, {.name = "end_of_profile"});
}

int profile_rank(Rank& rank, Job& job) {
  rank.open_folder(job);
  const auto profiler = job.trainer().attach(Profiler({.device = job.device()}));
  stop_when_profiled(job.trainer());
  try {
    job.train();
    const ProfileReport report = profiler->report();
    if (!rank.is_first()) return 0;
    std::cout << report;
    profiler->write_trace(rank.folder() / run_file::trace);
  } catch (...) {
    throw Error(describe(std::current_exception()));  // Whatever it was, it is now a failure while running.
  }
  print_line(std::cout, "trace      " + (rank.folder() / run_file::trace).string());
  return 0;
}

}  // namespace

int profile(const Arguments& arguments, const Registry& registry) {
  // Under a name that `train --resume` does not take for the config's latest run.
  return on_ranks(arguments, registry, default_run_folder(arguments.subject, "-profile"),
                  [&](const Document& config, const JobOptions& options) {
                    Rank rank(/*resumes=*/false, options.group, options.folder);
                    return profile_rank(rank, *rank.make_job(config, registry));
                  });
}

}  // namespace kindling::trainer::detail
