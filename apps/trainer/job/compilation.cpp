#include <kindling/apps/trainer/job/compilation.hpp>

#include <fstream>
#include <set>
#include <sstream>

#include <ATen/Context.h>
#include <torch/nn/module.h>

#include <kindling/apps/trainer/console/shell_word.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/version.hpp>
#include <kindling/models/detail/exported/compiled.hpp>

namespace kindling::trainer::detail {
namespace {

namespace pt2 = kindling::detail::pt2;

pt2::Compilable& compilable_of(const Learner& learner) {
  auto* const compilable = dynamic_cast<pt2::Compilable*>(learner.model.module().get());
  if (compilable == nullptr) throw InputError("only a model of the type exported can be compiled");
  return *compilable;
}

// The code uses all the vector instructions of the processor that it was compiled on, even if it is for a GPU.
std::string vector_instructions() {
  std::ifstream file("/proc/cpuinfo");
  std::string line;
  while (std::getline(file, line) && !line.starts_with("flags") && !line.starts_with("Features")) {
  }
  std::istringstream words(line);
  std::vector<std::string> found;
  std::copy_if(std::istream_iterator<std::string>(words), {}, std::back_inserter(found), [](const std::string& word) {
    return word.starts_with("avx") || word.starts_with("amx") || word.starts_with("sve") || word.starts_with("asimd");
  });
  std::ranges::sort(found);
  return kindling::detail::join(found, " ");
}

std::string command_that_makes(const std::filesystem::path& file, const Document& config) {
  Json overrides = Json::array();
  for (const std::string& each : config.assignments()) {
    if (!each.starts_with("train.compiled=")) overrides.push_back(each);
  }
  return "python -c " + shell_word(c10::str("import kindling; kindling.compile(", to_text(config.path().string()), ", ",
                                            to_text(std::filesystem::proximate(file).string()),
                                            overrides.empty() ? "" : ", overrides=" + to_text(overrides), ')'));
}

void require_same_purpose(const nlohmann::json& made_for, const nlohmann::json& now) {
  const auto differs = [&](const char* key) { return made_for.at(key) != now.at(key); };
  if (differs("format")) throw InputError("it was compiled by another release of Kindling");
  for (const char* key : {"PyTorch", "device", "precision", "loss", "deterministic", "processor"}) {
    if (differs(key))
      throw InputError("it was compiled for ", key, ' ', made_for.at(key).dump(), ", but this run has ",
                       now.at(key).dump());
  }
  if (differs("archive")) throw InputError("it was compiled from another archive than model.path");
  if (differs("inputs")) throw InputError("it was compiled with other frozen weights, or other settings of the model");
  if (differs("outputs")) throw InputError("it was compiled for other training metrics or handlers");
}

}  // namespace

Compilation::Compilation(const Recipe& recipe, const Learner& learner, at::Device device, std::string archive)
    : recipe_(recipe), learner_(learner), device_(device), archive_(std::move(archive)) {
  static_cast<void>(compilable_of(learner));
  if (learner.own_step) throw InputError("only the supervised step can be compiled, and not with lbfgs");
  if (recipe.step.path != StepPath::automatic) throw InputError("a compiled step needs train.step to be auto");
  if (recipe.step.exact_replay)
    throw InputError("a compiled step has its own kernels, and so cannot go with train.exact_replay");
  if (recipe.step.sync_batch_norm) throw InputError("a compiled step cannot synchronize BatchNorm");
}

nlohmann::json Compilation::purpose() const {
  nlohmann::json purpose = pt2::interface_of(compilable_of(learner_).training_program(), !learner_.loss);
  purpose.update({{"format", 1},
                  {"PyTorch", build_info().libtorch_version},
                  {"device", device_.is_cpu() ? "cpu" : kindling::detail::backend()->architecture(device_)},
                  {"precision", plain_text(recipe_.resolved["precision"])},
                  {"loss", plain_text(recipe_.resolved["loss"]["type"])},
                  {"deterministic", recipe_.deterministic || device_.is_cpu()},
                  {"processor", vector_instructions()},
                  {"archive", archive_}});
  return purpose;
}

std::string Compilation::plan(const Batch& example) const {
  const pt2::TrainingProgram program = compilable_of(learner_).training_program();
  return nlohmann::json{{"purpose", purpose()},
                        {"device", device_.str()},
                        {"shapes", pt2::shapes_on(program, example)},
                        {"graph", program.read_graph()}}
      .dump();
}

void Compilation::adopt(const Document& config) const {
  const std::filesystem::path& file = recipe_.compiled.value.value();
  const std::string remedy = "; to make it, run: " + command_that_makes(file, config);
  pt2::Compilable& model = compilable_of(learner_);
  try {
    const nlohmann::json notes = pt2::notes_of_compiled(file);
    require_same_purpose(notes.at("purpose"), purpose());
    model.compiled_passes = pt2::compiled_passes(file, notes, model.training_program(), !learner_.loss, remedy);
  } catch (const InputError& error) {
    throw InputError(file.string(), ": ", error.what(), remedy);
  } catch (const std::exception&) {
    throw InputError(file.string(), ": the file is damaged", remedy);
  }
  // The code sums an embedding's gradient with index_put_, whose threads would otherwise add in any order.
  if (!device_.is_cpu() || at::globalContext().deterministicAlgorithms()) return;
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

}  // namespace kindling::trainer::detail
