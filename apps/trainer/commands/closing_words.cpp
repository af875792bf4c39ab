#include <kindling/apps/trainer/commands/closing_words.hpp>

#include <iostream>

#include <unistd.h>

#include <kindling/apps/trainer/console/shell_word.hpp>
#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/detail/report_markup.hpp>

namespace kindling::trainer::detail {
namespace {

// Generated data has no file to predict, and answers are not predicted.
std::string next_command(const std::string& folder, const Json& data) {
  if (data.value("answer", Json()).is_string() || data.value("messages", Json()).is_string())
    return "in Python, kindling.load(run, model) and then model.generate";
  for (const char* key : {"path", "input"}) {
    const Json files = data.value(key, Json());
    if (const Json file = files.is_array() ? files.front() : files; file.is_string())
      return "kindling predict " + folder + ' ' + shell_word(std::filesystem::proximate(file.get<std::string>())) +
             " --out predictions.csv";
  }
  return "kindling export " + folder;
}

}  // namespace

std::string headline_of(const Json& summary, const std::string& selection_rule) {
  const std::string stopper = summary.value("stopped_by", "");
  const char* ending =
      stopper.empty() ? "Trained for " : (stopper == "time_limit" ? "The time ran out after " : "Stopped early after ");
  if (summary.contains("refit")) {
    return c10::str("The saved weights are those of a refit for ",
                    kindling::detail::counted(summary["refit"]["epochs"], "epoch"),
                    " with the validation rows too. Only the test scores are its own; the others are the first fit's.");
  }
  return c10::str(ending, kindling::detail::counted(summary.value("epochs", 0), "epoch"),
                  ". The saved weights are those of epoch ", summary.value("selected_epoch", 0),
                  selection_rule == "last" ? ", the last." : ", the best by " + selection_rule + '.');
}

void print_closing_words(const std::string& headline, const Json& metrics, const std::filesystem::path& folder,
                         const Json& data) {
  if (isatty(STDERR_FILENO) != 1) return;
  print_line(std::cerr << '\n', headline);
  for (const auto& [prefix, label] :
       {std::pair<std::string, std::string>{"train/", "training  "}, {"val/", "validation"}, {"test/", "test      "}}) {
    std::vector<std::string> scores;
    for (const auto& [name, value] : metrics.items()) {
      if (name.starts_with(prefix) && value.is_number())
        scores.push_back(name.substr(prefix.size()) + ' ' + kindling::detail::readable_number(value));
    }
    if (!scores.empty()) print_line(std::cerr, "  " + label + "  " + kindling::detail::join(scores, "   "));
  }
  const bool has_report = std::filesystem::exists(folder / run_file::report);
  print_line(std::cerr, "  folder      " + folder.string() + (has_report ? "; open its report.html in a browser" : ""));
  print_line(std::cerr, "  next        " + next_command(shell_word(folder.string()), data));
}

}  // namespace kindling::trainer::detail
