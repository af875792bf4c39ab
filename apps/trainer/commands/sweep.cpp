// The command "sweep".
#include <set>

#include <kindling/apps/trainer/commands/closing_words.hpp>
#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/console/failure.hpp>
#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/job/resume.hpp>
#include <kindling/apps/trainer/job/training.hpp>
#include <kindling/apps/trainer/prediction/trained_run.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/sweep/input_files.hpp>
#include <kindling/apps/trainer/sweep/results.hpp>
#include <kindling/apps/trainer/sweep/trial_runner.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/folder_lock.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::FolderLock;
using kindling::detail::write_file;

// All the trials, and the best run after them, warn of the same data.
void show_each_warning_once() {
  set_warning_sink([shown = std::make_shared<std::set<std::string>>()](const std::string& message) {
    if (shown->insert(message).second) report("warning", message);
  });
}

std::filesystem::path choose_sweep_folder(const Arguments& arguments) {
  if (!arguments.out.empty()) return arguments.out;
  if (arguments.shard) throw InputError("--shard needs --out, the folder that the shards share");
  return arguments.resume ? latest_run_folder(arguments.subject, "-sweep")
                          : default_run_folder(arguments.subject, "-sweep");
}

size_t count_workers(const Arguments& arguments, const SweepPlan& plan) {
  const Recipe recipe = read_recipe(plan.config_of(0), plan.registry());
  const at::Device device = recipe.device.use([](const std::string& name) { return choose_device(name); });
  const int64_t gpus = recipe.device.value.find(':') == std::string::npos ? std::ssize(available_devices()) - 1 : 1;
  const int64_t usual = device.is_cpu() ? usable_cores() / *recipe.threads : gpus;
  const int64_t trainings = std::ssize(plan.settings()) * std::max<int64_t>(plan.options().folds, 1);
  return std::clamp<int64_t>(arguments.nproc.value_or(usual), 1, trainings);
}

std::vector<size_t> own_trials(const SweepPlan& plan, const Shard& shard) {
  std::vector<size_t> trials;
  for (size_t trial = 0; trial < plan.settings().size(); ++trial) {
    if ((trial + 1) % shard.count == shard.index % shard.count) trials.push_back(trial);
  }
  return trials;
}

void print_sweep_result(Json result, const SweepFolder& folder) {
  if (result.contains("best")) result["best"]["folder"] = (folder.path / sweep_file::best).string();
  result["folder"] = folder.path.string();
  print_line(std::cout, to_text(result));
  std::cout.flush();
}

// Writes all results but the best run's.
Json conclude(TrialRunner& runner, const SweepPlan& plan, const SweepFolder& folder) {
  const std::optional<size_t> best = runner.finish();
  const Standings& standings = runner.standings();
  write_file(folder.path / sweep_file::table, trials_table(plan, standings));
  if (!best) throw Error("no trial has a score; ", (folder.path / sweep_file::table).string(), " has the causes");
  // Once it is written, the predictions that it was made of may be gone.
  if (plan.options().folds > 0 && !std::filesystem::exists(folder.path / sweep_file::out_of_fold))
    runner.write_out_of_fold(*best);
  folder.tidy();
  return sweep_summary(plan, standings, *best);
}

// Only the test rows have had no part in the choice of the trials, so it has no other scores.
Json summary_of_average(const std::vector<size_t>& trials, const std::vector<std::filesystem::path>& runs,
                        const Registry& registry) {
  Json summary{{"trials", Json::array()}, {"metrics", Json::object()}};
  for (const size_t trial : trials) summary["trials"].push_back(trial + 1);
  const TrainedRun average(runs, {}, registry);
  const std::filesystem::path refit = runs.front() / run_file::refit;
  const TrainedRun last_fit(stored_summary(runs.front()).contains("refit") ? refit : runs.front(), {}, registry);
  const Dataset test = load_splits(last_fit.recipe, last_fit.fitted.reader, /*is_verbose=*/false).test;
  if (test.rows() == 0) return summary;
  const Json scores = average.score([&](const auto& score) { score(test); });
  for (const auto& [name, value] : scores.items()) summary["metrics"]["test/" + name] = value;
  return summary;
}

int train_best(Json summary, const Standings& standings, const SweepPlan& plan, const SweepFolder& folder,
               const std::string& title, const std::function<void()>& on_loaded) {
  const auto write_page = [&] {
    write_file(folder.path / run_file::report, sweep_page(title, plan, standings, summary));
  };
  write_page();
  const size_t best = summary["best"]["trial"].get<size_t>() - 1;
  print_line(std::cerr, c10::str("the best is ", plan.name_of(best), ", with ", standings.metric, ' ',
                                 summary["best"]["score"].get<double>(), "; it is now trained as a run"));
  const std::vector<size_t> trials = standings.leaders(plan.options().average);
  std::vector<std::filesystem::path> runs;
  for (const size_t trial : trials) {
    runs.push_back(run_of_place(folder.path, runs.size() + 1));
    if (trial != best) print_line(std::cerr, plan.name_of(trial) + " is averaged with it, and is now trained as a run");
    folder.reserve_place(runs.size(), trial);
    const Ending ending = train(plan.final_config_of(trial), plan.registry(),
                                {.folder = runs.back(), .on_loaded = on_loaded, .resumes = true});
    if (ending.summary["status"] == "interrupted") {
      print_line(std::cerr, "interrupted; to continue, add --resume --out " + folder.path.string());
      return ending.status;
    }
    if (trial != best) continue;
    for (const auto& [name, value] : ending.summary["metrics"].items()) {
      if (name.starts_with("test/")) summary["best"]["metrics"][name] = value;
    }
    if (ending.summary.contains("refit")) summary["best"]["refit"] = ending.summary["refit"];
  }
  if (trials.size() > 1) summary["average"] = summary_of_average(trials, runs, plan.registry());
  write_page();
  write_file(folder.path / run_file::summary, to_text(summary, 2) + '\n');
  print_sweep_result(summary, folder);
  const bool is_average = trials.size() > 1;
  print_closing_words(
      c10::str("The best of ", plan.outline(), " is ", plan.name_of(best), '.',
               is_average ? c10::str(" Predictions use the average of the best ", trials.size(), '.') : ""),
      summary[is_average ? "average" : "best"]["metrics"], folder.path,
      read_recipe(plan.config_of(best), plan.registry()).resolved["data"]);
  return 0;
}

}  // namespace

int sweep(const Arguments& arguments, const Registry& registry) {
  if (work_if_worker([&] { return read_config(arguments); }, registry)) return 0;
  show_each_warning_once();
  const Document config = read_config(arguments);
  const SweepFolder folder{choose_sweep_folder(arguments)};
  const SweepPlan plan(config, registry, folder.stored_config());
  for (const std::string& assignment : arguments.overrides) {
    if (const std::string key = assignment.substr(0, assignment.find('=')); plan.settings().front().contains(key))
      throw InputError("--set ", key, ": the sweep varies this key; to fix it, use --set sweep.parameters.", key,
                       "=[VALUE]");
  }
  const InputFiles files(plan);
  const std::vector<uint64_t> stamps = files.stamps();
  const Json identity = identity_of(plan, files.checksums());
  for (const char* key : {"data.target", "data.validation"}) {
    if (plan.settings().front().contains(key))
      warn(c10::str("the sweep varies ", key, ", so its trials' scores are not of the same rows and targets"));
  }
  const bool is_shard = arguments.shard.has_value();
  folder.require_usable(arguments.resume || is_shard);

  const size_t workers = count_workers(arguments, plan);
  auto runner = std::make_unique<TrialRunner>(config, plan, folder, stamps, workers, arguments.argv);
  runner->check();
  const FolderLock trials_lock(folder.path / sweep_file::records, is_shard);
  folder.claim(identity);
  print_line(std::cerr, c10::str("sweep      ", plan.outline(), ", by ", runner->standings().metric, ", in ",
                                 kindling::detail::counted(static_cast<int64_t>(workers), "worker")));
  print_line(std::cerr,
             c10::str("folder     ", folder.path.string(), "; if the sweep is stopped, --resume continues it"));
  const std::vector<size_t> trials = own_trials(plan, arguments.shard.value_or(Shard()));
  folder.forget_crashes(trials);
  runner->run_first_round(trials, /*and_the_rest=*/!is_shard);

  // No shard waits for another, which may not have begun. The one that ends last does the rest.
  const size_t finished = runner->count_first_round();
  std::optional<FolderLock> results_lock;
  try {
    if (finished == plan.settings().size()) results_lock.emplace(folder.path);
  } catch (const InputError&) {
    if (!is_shard) throw;
  }
  if (!results_lock) {
    print_line(std::cerr, "this shard is done; the last one to end writes the results");
    print_sweep_result({{"status", "waiting"}, {"trials", plan.settings().size()}, {"finished", finished}}, folder);
    return 0;
  }
  const Json summary = conclude(*runner, plan, folder);
  const Standings standings = runner->standings();
  runner.reset();  // The workers give their memory back.
  return train_best(summary, standings, plan, folder, "Sweep of " + arguments.subject.filename().string(),
                    [&] { files.require_unchanged(stamps); });
}

}  // namespace kindling::trainer::detail
