#include <charconv>
#include <iostream>

#include <cxxopts.hpp>

#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/console/failure.hpp>
#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/trainer.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/engine/version.hpp>

namespace kindling::trainer {
namespace {

using detail::Arguments;

struct Flag {
  std::string name;
  /// Empty for a switch.
  std::string value;
  std::string summary;
};

struct Command {
  std::string name;
  std::string summary;
  /// As the help shows them. One in brackets may be left out, and one with "..." may be repeated.
  std::vector<std::string> operands;
  std::vector<Flag> flags;
  int (*run)(const Arguments&, const Registry&);
};

std::vector<Command> make_commands() {
  const Flag folder{"out", "DIR", "The run's folder (default: runs/<config name>-<time>)"};
  const Flag set{"set", "KEY=VALUE",
                 "Change a key, as in train.epochs=3; the value is JSON or bare text; may be repeated"};
  const Flag ranks{"nproc", "N", "Train on this many ranks of this machine, one per GPU or with a share of the cores"};
  const Flag checkpoint{"checkpoint", "FILE", "Take this checkpoint's weights instead of the exported ones"};
  const Flag encoding{"encoding", "NAME", "The character encoding of INPUT, such as windows-1252 (default: the run's)"};
  const Flag device{"device", "NAME", "cpu, cuda, cuda:1 and so on (default: a GPU if there is one)"};
  return {
      {"train",
       "Train, and write the run's folder",
       {"CONFIG"},
       {folder,
        set,
        {"resume", "", "Continue the folder's run from its newest whole checkpoint, or begin it if there is none"},
        ranks,
        {"check-sync", "", "Report whatever would make the host wait for a GPU; needs no GPU"}},
       detail::train_command},
      {"sweep",
       "Try the settings in the config's \"sweep\", cross-validate them, and train the best",
       {"CONFIG"},
       {{"out", "DIR", "The sweep's folder (default: runs/<config name>-sweep-<time>)"},
        set,
        {"resume", "", "Continue the folder's sweep without repeating a finished trial, or begin it if there is none"},
        {"nproc", "N", "Run this many trials at once (default: one per core, or one per GPU)"},
        {"shard", "I/N", "Do share I of N, as a task of a Slurm array; I may count from 0 or from 1"}},
       detail::sweep},
      {"compare",
       "Print the runs' scores beside the settings in which they differ",
       {"RUN_DIR..."},
       {{"out", "FILE", "Also write an HTML page with their curves"}},
       detail::compare},
      {"eval",
       "Print a run's metrics on a file or shards, or on its validation data",
       {"RUN_DIR", "[INPUT...]"},
       {{"target", "FILE", "The targets, if INPUT is an array"}, encoding, checkpoint, device},
       detail::eval},
      {"predict",
       "Write a run's predictions for a file, shards or pictures, as CSV or to a .parquet file",
       {"RUN_DIR", "INPUT..."},
       {{"out", "FILE", "The file to write (default: stdout)"}, encoding, checkpoint, device},
       detail::predict},
      {"export",
       "Write a run's model and its preprocessing as an ONNX file",
       {"RUN_DIR"},
       {{"out", "FILE", "The file to write (default: model.onnx in the run's folder)"}, checkpoint},
       detail::export_model},
      {"find-lr",
       "Train briefly at rising learning rates, and suggest one",
       {"CONFIG"},
       {set},
       detail::find_learning_rate},
      {"profile", "Train briefly, and show where the time goes", {"CONFIG"}, {folder, set, ranks}, detail::profile},
      {"check",
       "Check the config and the data, and show the plan",
       {"CONFIG"},
       {set,
        {"for-compile", "", "Show instead what kindling.compile needs to know, as JSON"},
        {"for-export", "", "Show instead two rows of the data, as JSON, for kindling.train to export with"}},
       detail::check},
      {"schema", "Print the config's JSON Schema, for editors", {}, {}, detail::schema},
  };
}

const std::vector<Command>& commands() {
  static const std::vector<Command> all = make_commands();
  return all;
}

std::string usage() {
  std::string text = "Usage: kindling COMMAND [ARGUMENTS]\n\n";
  for (const Command& command : commands())
    text += c10::str("  ", command.name, std::string(10 - command.name.size(), ' '), command.summary, '\n');
  return text + "\nkindling COMMAND --help lists a command's arguments, and kindling --version says what was built.\n";
}

cxxopts::Options options_of(const Command& command) {
  cxxopts::Options options("kindling " + command.name, command.summary);
  options.custom_help(command.flags.empty() ? "" : kindling::detail::join(command.operands, " ") + " [OPTION...]")
      .set_width(110)
      .allow_unrecognised_options();
  for (const Flag& flag : command.flags) {
    if (flag.value.empty()) {
      options.add_options()(flag.name, flag.summary);
    } else {
      options.add_options()(flag.name, flag.summary, cxxopts::value<std::string>(), flag.value);
    }
  }
  options.add_options()("h,help", "Show this help");
  return options;
}

int number_of_ranks(const std::string& text) {
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (*end != '\0' || count < 1 || count > 1024)
    throw InputError("--nproc takes a whole number from 1 to 1024, not \"", text, "\"");
  return count;
}

detail::Shard shard_in(const std::string& text) {
  detail::Shard shard{0, 0};
  const char* end = text.data() + text.size();
  const auto [slash, error] = std::from_chars(text.data(), end, shard.index);
  if (error != std::errc() || *slash != '/' || std::from_chars(slash + 1, end, shard.count).ptr != end ||
      shard.count == 0 || shard.index > shard.count)
    throw InputError("--shard takes I/N, such as 2/8, where I is at most N, and not \"", text, "\"");
  return shard;
}

Arguments arguments_of(const Command& command, const cxxopts::ParseResult& parsed) {
  Arguments arguments;
  const bool takes_many = !command.operands.empty() && command.operands.back().find("...") != std::string::npos;
  for (const std::string& word : parsed.unmatched()) {
    if (word.starts_with('-')) {
      std::vector<std::string> known{"--help"};
      for (const Flag& flag : command.flags) known.push_back("--" + flag.name);
      throw InputError(command.name, " has no option ", word, "; ", kindling::detail::suggest(word, known));
    }
    if ((arguments.operands.size() == command.operands.size() && !takes_many) || word.empty())
      throw InputError("unexpected argument \"", word, "\"");
    if (arguments.operands.empty()) arguments.subject = word;
    arguments.operands.emplace_back(word);
  }
  const size_t operands = arguments.operands.size();
  if (operands > 1) arguments.input = std::vector(arguments.operands.begin() + 1, arguments.operands.end());
  if (operands < command.operands.size() && !command.operands[operands].starts_with('[')) {
    if (command.operands[operands] == "CONFIG")
      throw InputError(command.name, " needs a config file, as in: kindling ", command.name,
                       " configs/quickstart.json");
    throw InputError(command.operands[operands].substr(0, command.operands[operands].find('.')),
                     " is missing: kindling ", command.name, ' ', kindling::detail::join(command.operands, " "));
  }
  for (const auto& given : parsed.arguments()) {
    if (given.value().empty() || given.value().starts_with("--")) throw InputError("--", given.key(), " needs a value");
    if (given.key() == "set") arguments.overrides.push_back(given.value());
    if (given.key() == "check-sync") arguments.check_sync = given.as<bool>();
    if (given.key() == "resume") arguments.resume = given.as<bool>();
    if (given.key() == "for-compile") arguments.for_compile = given.as<bool>();
    if (given.key() == "for-export") arguments.for_export = given.as<bool>();
    if (given.key() == "target") arguments.target = given.value();
    if (given.key() == "checkpoint") arguments.checkpoint = given.value();
    if (given.key() == "device") arguments.device = given.value();
    if (given.key() == "nproc") arguments.nproc = number_of_ranks(given.value());
    if (given.key() == "shard") arguments.shard = shard_in(given.value());
    if (given.key() == "encoding") arguments.encoding = given.value();
    if (given.key() == "out") arguments.out = given.value();
  }
  return arguments;
}

int dispatch(int argc, const char* const* argv, const Registry& registry) {
  const std::string name = argc > 1 ? argv[1] : "";
  if (name.empty() || name == "--help" || name == "-h" || name == "help") {
    (name.empty() ? std::cerr : std::cout) << usage();
    return name.empty() ? detail::exit_bad_input : 0;
  }
  if (name == "--version") {
    const BuildInfo info = build_info();
    std::cout << "kindling " << info.version << "\nLibTorch " << info.libtorch_version << "\nfeatures "
              << kindling::detail::join(info.features) << '\n';
    return 0;
  }
  const Command* command = kindling::detail::find_named(commands(), name);
  if (command == nullptr) {
    throw InputError("there is no command \"", name, "\"; ",
                     kindling::detail::suggest(name, kindling::detail::names_of(commands())));
  }
  cxxopts::Options options = options_of(*command);
  const cxxopts::ParseResult parsed = options.parse(argc - 1, argv + 1);
  if (parsed.count("help") > 0) {
    std::cout << options.help();
    return 0;
  }
  Arguments arguments = arguments_of(*command, parsed);
  arguments.argv = argv;
  return command->run(arguments, registry);
}

}  // namespace

int main(int argc, const char* const* argv, const Registry& registry) {
  set_warning_sink([](const std::string& message) { detail::report("warning", message); });
  detail::guard_standard_streams();
  keep_freed_memory();
  try {
    const int status = dispatch(argc, argv, registry);
    if (!std::cout.flush() && status == 0) throw Error("cannot write the result to stdout");
    return status;
  } catch (const cxxopts::exceptions::exception& error) {
    detail::report("error", error.what());
    return detail::exit_bad_input;
  } catch (...) {
    return detail::report_failure(std::current_exception());
  }
}

int main(int argc, const char* const* argv) { return main(argc, argv, Registry()); }

}  // namespace kindling::trainer
