#include <kindling/apps/trainer/detail/commands.hpp>

#include <chrono>
#include <iostream>

#include <kindling/apps/trainer/detail/job.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/engine/io/atomic_file.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/handlers/profiler.hpp>

namespace kindling::trainer::detail {
namespace {

Document read_config(const Arguments& arguments) {
  Document document(arguments.config);
  for (const std::string& assignment : arguments.overrides) document.set(assignment);
  return document;
}

Json write_summary(const Job& job, const std::filesystem::path& folder, Json summary) {
  summary.update(job.summary());
  write_file(folder / "summary.json", to_text(summary, 2) + '\n');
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
  const auto folder = arguments.out.empty() ? default_run_folder(arguments.config) : arguments.out;
  require_no_run(folder);
  Job job(document, registry, {folder, arguments.check_sync});
  const FolderLock lock(folder);
  require_no_run(folder);  // Again, for one that came and went while the data was loading.

  std::cerr << job.plan() << "folder     " << folder.string() << '\n';
  try {
    write_file(folder / "config.json", to_text(job.config(), 2) + '\n');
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
  const bool stopped_early = job.trainer().state().status == Status::terminated;
  Json result = write_summary(job, folder, {{"status", stopped_early ? "early_stopped" : "completed"}});
  result.erase("epoch_seconds");
  result["folder"] = folder.string();
  std::cout << to_text(result) << '\n';
  return 0;
}

int profile(const Arguments& arguments, const Registry& registry) {
  const Document document = read_config(arguments);
  const auto folder = arguments.out.empty() ? default_run_folder(arguments.config) : arguments.out;
  require_no_run(folder);
  Job job(document, registry, {folder});
  const FolderLock lock(folder);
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

int check(const Arguments& arguments, const Registry& registry) {
  std::cout << Job(read_config(arguments), registry, {default_run_folder(arguments.config)}).plan();
  return 0;
}

int schema(const Arguments& /*arguments*/, const Registry& registry) {
  std::cout << to_text(recipe_schema(registry), 2) << '\n';
  return 0;
}

}  // namespace kindling::trainer::detail
