// The command "train".
#include <iostream>

#include <kindling/apps/trainer/commands/closing_words.hpp>
#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/job/training.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>

namespace kindling::trainer::detail {
namespace {

void print_ending(Job& job, const Ending& ending) {
  const std::filesystem::path& folder = job.options().folder;
  Json result = ending.summary;
  result.erase("epoch_seconds");
  result["folder"] = folder.string();
  print_line(std::cout, to_text(result));
  std::cout.flush();
  if (!ending.was_interrupted) {
    return print_closing_words(headline_of(ending.summary, job.selection().rule()),
                               ending.summary.value("metrics", Json::object()), folder, job.config()["data"]);
  }
  job.tell(c10::str("interrupted after iteration ", ending.iteration,
                    job.handlers().checkpoints.empty() ? "; checkpoints are off, so it cannot be continued"
                                                       : "; to continue, add --resume --out " + folder.string()));
}

}  // namespace

int train_command(const Arguments& arguments, const Registry& registry) {
  const auto& path = arguments.subject;
  return on_ranks(arguments, registry, arguments.resume ? latest_run_folder(path) : default_run_folder(path),
                  [&](const Document& config, const JobOptions& options) {
                    return train(config, registry, options, print_ending).status;
                  });
}

}  // namespace kindling::trainer::detail
