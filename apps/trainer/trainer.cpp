#include <kindling/apps/trainer/trainer.hpp>

#include <charconv>
#include <iostream>

#include <cxxopts.hpp>

#include <kindling/apps/trainer/detail/commands.hpp>
#include <kindling/apps/trainer/detail/failure.hpp>
#include <kindling/apps/trainer/detail/standard_streams.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/version.hpp>

namespace kindling::trainer {
namespace {

using detail::Arguments;

struct Command {
  std::string name;
  std::string summary;
  /// As the help shows them. One in brackets may be left out.
  std::vector<std::string> operands;
  std::vector<std::string> flags;
  int (*run)(const Arguments&, const Registry&);
};

struct Flag {
  std::string name;
  /// Empty for a switch.
  std::string value;
  std::string summary;
};

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      {"train",
       "Train, and write the run's folder",
       {"CONFIG"},
       {"out", "set", "resume", "nproc", "check-sync"},
       detail::train},
      {"eval",
       "Print a run's metrics on a file, or on its validation data",
       {"RUN_DIR", "[INPUT]"},
       {"target", "checkpoint", "device"},
       detail::eval},
      {"predict",
       "Write a run's predictions for a file or folder, as CSV or to a .parquet file",
       {"RUN_DIR", "INPUT"},
       {"out", "checkpoint", "device"},
       detail::predict},
      {"export",
       "Write a run's model and its preprocessing as an ONNX file",
       {"RUN_DIR"},
       {"out", "checkpoint"},
       detail::export_model},
      {"profile", "Train briefly, and show where the time goes", {"CONFIG"}, {"out", "set", "nproc"}, detail::profile},
      {"check", "Check the config and the data, and show the plan", {"CONFIG"}, {"set"}, detail::check},
      {"schema", "Print the config's JSON Schema, for editors", {}, {}, detail::schema},
  };
  return all;
}

const std::vector<Flag>& flags() {
  static const std::vector<Flag> all{
      {"out", "PATH", "The run's folder (default: runs/<config name>-<time>); for predict, the file (default: stdout)"},
      {"target", "FILE", "The targets, if INPUT is an array"},
      {"checkpoint", "FILE", "Take this checkpoint's weights instead of the exported ones"},
      {"device", "NAME", "cpu, cuda, cuda:1 and so on (default: a GPU if there is one)"},
      {"set", "KEY=VALUE", "Change a key, as in train.epochs=3; the value is JSON or bare text; may be repeated"},
      {"resume", "", "Continue the folder's run from its newest whole checkpoint, or begin it if there is none"},
      {"nproc", "N", "Train on this many ranks of this machine, one per GPU or with a share of the cores"},
      {"check-sync", "", "Report whatever would make the host wait for a GPU; needs no GPU"},
  };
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
  for (const std::string& name : command.flags) {
    const Flag& flag = *kindling::detail::find_named(flags(), name);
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

Arguments arguments_of(const Command& command, const cxxopts::ParseResult& parsed) {
  Arguments arguments;
  size_t operands = 0;
  for (const std::string& word : parsed.unmatched()) {
    if (word.starts_with('-')) {
      std::vector<std::string> known{"--help"};
      for (const std::string& flag : command.flags) known.push_back("--" + flag);
      throw InputError(command.name, " has no option ", word, "; ", kindling::detail::suggest(word, known));
    }
    if (operands == command.operands.size() || word.empty()) throw InputError("unexpected argument \"", word, "\"");
    (operands++ == 0 ? arguments.subject : arguments.input) = word;
  }
  if (operands < command.operands.size() && !command.operands[operands].starts_with('[')) {
    if (command.operands[operands] == "CONFIG")
      throw InputError(command.name, " needs a config file, as in: kindling ", command.name,
                       " configs/quickstart.json");
    throw InputError(command.operands[operands], " is missing: kindling ", command.name, ' ',
                     kindling::detail::join(command.operands, " "));
  }
  for (const auto& given : parsed.arguments()) {
    if (given.value().empty() || given.value().starts_with("--")) throw InputError("--", given.key(), " needs a value");
    if (given.key() == "set") arguments.overrides.push_back(given.value());
    if (given.key() == "check-sync") arguments.check_sync = given.as<bool>();
    if (given.key() == "resume") arguments.resume = given.as<bool>();
    if (given.key() == "target") arguments.target = given.value();
    if (given.key() == "checkpoint") arguments.checkpoint = given.value();
    if (given.key() == "device") arguments.device = given.value();
    if (given.key() == "nproc") arguments.nproc = number_of_ranks(given.value());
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
