// The commands that write a run's folder.
#include <chrono>
#include <iostream>

#include <kindling/apps/trainer/detail/commands.hpp>
#include <kindling/apps/trainer/detail/job.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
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
  if (std::filesystem::exists(folder / "config.json")) {
    const Document earlier(folder / "config.json");
    try {
      require_same_run(earlier.root(), Json::parse(to_text(job.config())));
    } catch (const InputError& error) {
      throw InputError("cannot resume the run in ", folder.string(), ": ", error.what());
    }
  } else if (checkpoints_in(folder / "checkpoints").empty()) {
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
  std::cerr << "resuming   "
            << (checkpoint ? c10::str("after iteration ", job.trainer().iteration(), ", from ", checkpoint->string())
                           : "from the beginning, as there is no checkpoint")
            << '\n';
  kindling::detail::remove_unfinished_files(folder);
  std::filesystem::remove(folder / "summary.json");  // It no longer holds.
}

void complete_report(Report& report, const Json& summary, const Json& config) {
  report.set_status(summary["status"], summary.value("error", ""));
  report.set_fact("Device", summary["device"]);
  report.set_fact("Step", summary["step"]);
  report.set_fact("Exported epoch", to_text(summary["selected_epoch"]));
  for (const auto& [set, rows] : summary["rows"].items()) {
    if (rows > 0) report.set_fact(c10::str("Rows (", set, ')'), kindling::detail::with_commas(rows));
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

}  // namespace

int train(const Arguments& arguments, const Registry& registry) {
  const Document document = read_config(arguments);
  const auto folder = folder_of(arguments);
  // Before the data is loaded, and again under the lock.
  const auto check_folder = [&] { arguments.resume ? void(holds_run(folder)) : require_no_run(folder); };
  check_folder();
  Job job(document, registry, {folder, arguments.check_sync});
  const kindling::detail::FolderLock lock(folder);
  check_folder();
  const InterruptOnSignal signals(job.trainer());

  std::cerr << job.plan() << "folder     " << folder.string() << '\n';
  if (holds_run(folder)) resume(job, folder);
  try {
    job.write_inputs();
    job.run();
    write_safetensors(folder / "model.safetensors", {job.model().tensors(), {{"format", "pt"}}});
  } catch (...) {
    const std::string cause = describe(std::current_exception());
    try {
      write_summary(job, folder, {{"status", "failed"}, {"error", cause}});
    } catch (const Error& error) {
      warn(error.what());
    }
    throw Error(cause);  // Whatever it was, it is now a failure while running.
  }
  Json result = write_summary(job, folder, job.outcome());
  result.erase("epoch_seconds");
  result["folder"] = folder.string();
  std::cout << to_text(result) << '\n';
  if (job.trainer().state().status != Status::interrupted) return 0;
  std::cerr << "interrupted after iteration " << job.trainer().iteration()
            << (job.trainer().attached<Checkpoint>().empty() ? "; checkpoints are off, so it cannot be continued"
                                                             : "; to continue, add --resume --out " + folder.string())
            << '\n';
  return signals.signal() != 0 ? 128 + signals.signal() : 0;
}

int profile(const Arguments& arguments, const Registry& registry) {
  const Document document = read_config(arguments);
  const auto folder = folder_of(arguments);
  require_no_run(folder);
  Job job(document, registry, {folder});
  const kindling::detail::FolderLock lock(folder);
  require_no_run(folder);

  std::cerr << job.plan() << "folder     " << folder.string() << '\n';
  const auto profiler = job.trainer().attach(Profiler({.device = job.device()}));
  stop_when_profiled(job.trainer());
  try {
    job.run();
    std::cout << profiler->report();
    profiler->write_trace(folder / "trace.json");
  } catch (...) {
    throw Error(describe(std::current_exception()));  // Whatever it was, it is now a failure while running.
  }
  std::cout << "trace      " << (folder / "trace.json").string() << '\n';
  return 0;
}

}  // namespace kindling::trainer::detail
