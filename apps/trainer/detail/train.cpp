// The commands that write a run's folder.
#include <chrono>
#include <iostream>

#include <kindling/apps/trainer/detail/commands.hpp>
#include <kindling/apps/trainer/detail/job.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/engine/distributed/launch.hpp>
#include <kindling/engine/io/atomic_file.hpp>
#include <kindling/engine/io/folder_lock.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/handlers/checkpoint.hpp>
#include <kindling/handlers/profiler.hpp>
#include <kindling/handlers/report.hpp>
#include <kindling/handlers/signals.hpp>

namespace kindling::trainer::detail {
namespace {

std::filesystem::path folder_of(const Arguments& arguments) {
  if (!arguments.out.empty()) return arguments.out;
  return arguments.resume ? latest_run_folder(arguments.subject) : default_run_folder(arguments.subject);
}

// A run that is refused leaves the folder as it was.
void resume(Job& job, const std::filesystem::path& folder) {
  const bool is_first = job.trainer().group().rank() == 0;
  if (is_first && std::filesystem::exists(folder / "config.json")) {
    const Document earlier(folder / "config.json");
    try {
      require_same_run(earlier.root(), Json::parse(to_text(job.config())));
    } catch (const InputError& error) {
      throw InputError("cannot resume the run in ", folder.string(), ": ", error.what());
    }
  } else if (is_first && checkpoints_in(folder / "checkpoints").empty()) {
    throw InputError(folder.string(),
                     " has files that a run would replace, but no config.json or checkpoint to resume");
  }
  const auto checkpoint = resume_from(folder / "checkpoints", job.trainer());
  for (const auto& [key, reached] :
       {std::pair{"epochs", job.trainer().epoch()}, {"iterations", job.trainer().iteration()}}) {
    if (const Json& limit = job.config()["train"][key]; !limit.is_null() && limit < reached)
      throw InputError("train.", key, " is ", to_text(limit), ", but the run in ", folder.string(), " has reached ",
                       reached);
  }
  if (!is_first) return;
  std::cerr << "resuming   "
            << (checkpoint ? c10::str("after iteration ", job.trainer().iteration(), ", from ", checkpoint->string())
                           : "from the beginning, as there is no checkpoint")
            << '\n';
  kindling::detail::remove_unfinished_files(folder);
  std::filesystem::remove(folder / "summary.json");  // It no longer holds.
}

void complete_report(Report& report, const Json& summary, const Json& config) {
  report.set_status(summary["status"], summary.value("error", ""));
  report.set_fact("device", summary["device"]);
  report.set_fact("step", summary["step"]);
  report.set_fact("exported epoch", to_text(summary["selected_epoch"]));
  for (const auto& [set, rows] : summary["rows"].items()) {
    if (rows > 0) report.set_fact(c10::str("rows (", set, ')'), kindling::detail::with_commas(rows));
  }
  for (const auto& [name, value] : summary["metrics"].items()) {
    if (name.starts_with("test/") && value.is_number()) report.set_fact(name, c10::str(value.get<double>()));
  }
  report.set_section("Config", to_text(config, 2));
  report.write();
}

Json write_summary(Job& job, const std::filesystem::path& folder, Json summary) {
  summary.update(job.summary());
  write_file(folder / "summary.json", to_text(summary, 2) + '\n');
  for (Report* report : job.trainer().attached<Report>()) complete_report(*report, summary, job.config());
  return summary;
}

std::string how_to_go_on(Job& job, const std::filesystem::path& folder) {
  const bool is_saved = !job.trainer().attached<Checkpoint>().empty();
  return c10::str("interrupted after iteration ", job.trainer().iteration(),
                  is_saved ? "; to continue, add --resume --out " + folder.string()
                           : "; checkpoints are off, so it cannot be continued",
                  '\n');
}

// Two epochs, so that the handlers of an epoch's end are seen in proportion.
void stop_when_profiled(Engine& trainer) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const auto is_enough = [deadline](const Engine& e) {
    const int64_t whole_epochs = e.event() == epoch_completed ? e.epoch() : e.epoch() - 1;
    return (whole_epochs >= 2 && e.iteration() >= 200) || std::chrono::steady_clock::now() >= deadline;
  };
  trainer.on(iteration_completed.when(is_enough) | epoch_completed.when(is_enough), [](Engine& e) { e.terminate(); },
             {.name = "end_of_profile"});
}

// A run's folder is the first rank's alone. The others need not even see it.
class Rank {
 public:
  Rank(const Arguments& arguments, std::shared_ptr<ProcessGroup> group)
      : arguments_(arguments),
        group_(std::move(group)),
        folder_(group_->from_first("name the folder", is_first() ? folder_of(arguments) : "")) {
    check_folder();  // Before the data is loaded, and again under the lock.
  }

  [[nodiscard]] bool is_first() const { return group_->rank() == 0; }
  [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }
  [[nodiscard]] JobOptions job_options() const { return {folder_, arguments_.check_sync, group_}; }

  /// Locks the folder, and shows the plan. Returns whether there is a run to resume.
  bool open_folder(const Job& job) {
    if (is_first()) lock_.emplace(folder_);
    check_folder();
    if (is_first()) std::cerr << job.plan() << "folder     " << folder_.string() << '\n';
    return group_->from_first("open the folder", is_first() && holds_run(folder_) ? "resume" : "") == "resume";
  }

 private:
  void check_folder() const {
    if (is_first()) arguments_.resume ? void(holds_run(folder_)) : require_no_run(folder_);
  }

  const Arguments& arguments_;
  std::shared_ptr<ProcessGroup> group_;
  std::optional<kindling::detail::FolderLock> lock_;
  std::filesystem::path folder_;
};

int train_rank(Rank& rank, Job& job) {
  const auto& folder = rank.folder();
  const InterruptOnSignal signals(job.trainer());
  if (rank.open_folder(job)) resume(job, folder);
  if (signals.signal() != 0) job.trainer().interrupt();  // Loading a checkpoint has dropped the request.
  try {
    if (rank.is_first()) job.write_inputs();
    job.run();
    if (rank.is_first()) write_safetensors(folder / "model.safetensors", {job.model().tensors(), {{"format", "pt"}}});
  } catch (...) {
    const std::string cause = describe(std::current_exception());
    try {
      if (rank.is_first()) write_summary(job, folder, {{"status", "failed"}, {"error", cause}});
    } catch (const Error& error) {
      warn(error.what());
    }
    throw Error(cause);  // Whatever it was, it is now a failure while running.
  }
  const bool was_interrupted = job.trainer().state().status == Status::interrupted;
  if (rank.is_first()) {
    Json result = write_summary(job, folder, job.outcome());
    result.erase("epoch_seconds");
    result["folder"] = folder.string();
    std::cout << to_text(result) << '\n' << std::flush;
    if (was_interrupted) std::cerr << how_to_go_on(job, folder);
  }
  // A launcher ends the other ranks when one exits with a signal's status, so none does until all is written.
  int signal = 0;
  for (const std::string& theirs : job.trainer().group().gather("end the run", std::to_string(signals.signal())))
    signal = std::max(signal, std::stoi(theirs));
  return was_interrupted && signal != 0 ? 128 + signal : 0;
}

int profile_rank(Rank& rank, Job& job) {
  rank.open_folder(job);
  const auto profiler = job.trainer().attach(Profiler({.device = job.device()}));
  stop_when_profiled(job.trainer());
  try {
    job.run();
    const ProfileReport report = profiler->report();
    if (!rank.is_first()) return 0;
    std::cout << report;
    profiler->write_trace(rank.folder() / "trace.json");
  } catch (...) {
    throw Error(describe(std::current_exception()));  // Whatever it was, it is now a failure while running.
  }
  std::cout << "trace      " << (rank.folder() / "trace.json").string() << '\n';
  return 0;
}

// Starts the ranks if it is asked to, or else joins those of a launcher, if there is one.
int on_ranks(const Arguments& arguments, const Registry& registry, int (*work)(Rank&, Job&)) {
  const Document document = read_config(arguments);
  const GroupOptions options = read_recipe(document, registry).group;
  if (const auto status = launch_ranks(arguments.nproc, arguments.argv)) return *status;
  const auto group = join_group(options);
  if (group->rank() != 0) set_warning_sink(nullptr);  // They would repeat the first one's.
  try {
    Rank rank(arguments, group);
    Job job(document, registry, rank.job_options());
    return work(rank, job);
  } catch (...) {
    group->announce_failure(describe(std::current_exception()));
    throw;
  }
}

}  // namespace

int train(const Arguments& arguments, const Registry& registry) { return on_ranks(arguments, registry, train_rank); }

int profile(const Arguments& arguments, const Registry& registry) {
  return on_ranks(arguments, registry, profile_rank);
}

}  // namespace kindling::trainer::detail
