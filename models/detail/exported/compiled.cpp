#include <kindling/models/detail/exported/compiled.hpp>

#include <set>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/empty_like.h>
#include <c10/util/ScopeExit.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/library.h>
#include <torch/nn/module.h>

#include <kindling/engine/base/detail/assumptions.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/replay/detail/fixed.hpp>

namespace kindling::detail::pt2 {
namespace {

// The generated code calls this between its passes, through the operator kindling_compiled::loss_gradient.
thread_local const std::function<at::Tensor(at::TensorList)>* current_loss_gradient = nullptr;

void define_loss_gradient() {
  static const torch::Library library = [] {
    torch::Library made(torch::Library::DEF, "kindling_compiled", std::nullopt, __FILE__, __LINE__);
    made.def("loss_gradient(Tensor[] outputs) -> Tensor", [](at::TensorList outputs) {
      TORCH_CHECK(current_loss_gradient != nullptr, "no compiled step is running");
      return (*current_loss_gradient)(outputs);
    });
    return made;
  }();
}

// The places among the graph's outputs, and the names, of those that the step needs.
std::vector<std::pair<size_t, std::string>> needed_outputs(const TrainingProgram& program, bool has_own_loss) {
  std::vector<std::pair<size_t, std::string>> needed;
  for (const auto& [place, form] : program.signature.outputs()) {
    if (form.name == (has_own_loss ? "loss" : "prediction")) {
      needed.emplace(needed.begin(), place, form.name);
    } else if (form.name != "loss" && program.needs_prediction) {
      needed.emplace_back(place, form.name);
    }
  }
  return needed;
}

bool keeps_statistics(const TrainingProgram& program, size_t place) {
  const torch::nn::Module* owner = program.inputs.owners[place];
  return owner != nullptr && !owner->is_training();
}

// A tied weight is in several places.
size_t first_place_of(const Stack& inputs, size_t place) {
  if (!inputs[place].isTensor()) return place;
  return std::ranges::find_if(inputs, [&](const c10::IValue& each) { return each.is(inputs[place]); }) - inputs.begin();
}

Stack bound_inputs(const TrainingProgram& program, const Batch& batch) {
  Stack inputs = program.inputs.values;
  program.signature.bind(batch, /*may_lack_target=*/false, inputs);
  return inputs;
}

class InductorPasses final : public CompiledPasses {
 public:
  InductorPasses(std::filesystem::path file, const nlohmann::json& notes, TrainingProgram program, bool has_own_loss,
                 std::string remedy)
      : file_(std::move(file)),
        remedy_(std::move(remedy)),
        program_(std::move(program)),
        outputs_(needed_outputs(program_, has_own_loss)),
        arguments_(notes.at("arguments").get<std::vector<size_t>>()),
        conditions_(notes.at("conditions").get<std::vector<std::string>>()) {
    const Stack& inputs = program_.inputs.values;
    const auto tensors_at = [&](const char* key) {
      std::vector<at::Tensor> tensors;
      for (const size_t place : notes.at(key)) tensors.push_back(inputs.at(place).toTensor());
      return tensors;
    };
    parameters_ = tensors_at("gradients");
    state_ = tensors_at("changed");
    if (parameters_.empty()) throw InputError("it computes no gradient");
    model_.add([&root = program_.root] { return root.is_training(); });
    for (const size_t place : arguments_) {
      if (!inputs.at(place).isTensor()) continue;
      model_.add([this, place, tensor = inputs[place].toTensor()] {
        return std::tuple(tensor.requires_grad(), tensor.scalar_type(), tensor.device(), at::DimVector(tensor.sizes()),
                          at::DimVector(tensor.strides()), keeps_statistics(program_, place));
      });
    }
  }

  [[nodiscard]] bool applies() const override {
    return model_.hold() && std::ranges::none_of(parameters_, has_gradient_hook);
  }

  [[nodiscard]] std::optional<std::string> unmet_condition(const Batch& batch) const override {
    const Stack inputs = bound_inputs(program_, batch);
    SizeValues sizes;
    for (const size_t place : arguments_) {
      if (!program_.inputs.values[place].isNone()) continue;
      const at::IntArrayRef shape = inputs[place].toTensor().sizes();
      for (size_t d = 0; d < shape.size(); ++d)
        sizes[size_name(std::to_string(place), d)] = static_cast<double>(shape[d]);
    }
    for (const std::string& condition : conditions_) {
      if (evaluate_sizes(condition, sizes) != 1) return condition;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::vector<at::Tensor> parameters() const override { return parameters_; }
  [[nodiscard]] std::vector<at::Tensor> state() const override { return state_; }

  [[nodiscard]] std::vector<at::Tensor> gradients(const Batch& batch, Objective objective) override {
    const Stack inputs = bound_inputs(program_, batch);
    const at::NoGradGuard no_grad;
    std::vector<at::Tensor> arguments;
    for (const size_t place : arguments_) {
      const at::Tensor& tensor = inputs[place].toTensor();
      arguments.push_back(program_.inputs.values[place].isNone() ? tensor.contiguous() : tensor);
    }
    std::vector<at::Tensor> results = run(arguments, objective);
    if (results.size() != parameters_.size() + state_.size())
      throw InputError(file_.string(), ": the file is damaged", remedy_);
    if (!state_.empty()) at::_foreach_copy_(state_, at::TensorList(results).slice(parameters_.size()));
    results.resize(parameters_.size());
    // Equal gradients may come as one tensor, which clipping would scale twice.
    std::set<const void*> seen;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].strides() != parameters_[i].strides() || !seen.insert(results[i].const_data_ptr()).second)
        results[i] = at::empty_like(parameters_[i]).copy_(results[i]);
    }
    return results;
  }

 private:
  torch::inductor::AOTIModelPackageLoader& code() {
    define_loss_gradient();
    const at::Device device = parameters_.front().device();
    try {
      // Run on one thread, it records no events, and so can be captured.
      if (!code_) code_.emplace(file_.string(), "model", /*run_single_threaded=*/true, 1, device.index());
    } catch (const std::exception&) {
      throw InputError(file_.string(), ": its code cannot be loaded: ", describe(std::current_exception()), remedy_);
    }
    return *code_;
  }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& arguments, Objective objective) {
    torch::inductor::AOTIModelPackageLoader& loaded = code();
    std::exception_ptr failure;  // The generated code would keep only that there was one.
    const std::function<at::Tensor(at::TensorList)> loss_gradient = [&](at::TensorList outputs) {
      try {
        return gradient_of(outputs, objective);
      } catch (...) {
        failure = std::current_exception();
        throw;
      }
    };
    current_loss_gradient = &loss_gradient;
    const auto forget = c10::make_scope_exit([] { current_loss_gradient = nullptr; });
    const OwnKernels off(false);  // The code counts on the strides that LibTorch's kernels give.
    try {
      return loaded.run(arguments);
    } catch (...) {
      std::rethrow_exception(failure ? failure : std::current_exception());
    }
  }

  [[nodiscard]] at::Tensor gradient_of(at::TensorList outputs, Objective objective) const {
    TORCH_CHECK(outputs.size() == outputs_.size(), "the compiled step has other outputs than its notes say");
    const at::AutoGradMode grad_mode(true);
    Output named;
    // The code reuses their memory.
    for (size_t i = 0; i < outputs.size(); ++i) named.set({outputs_[i].second, outputs[i].detach().clone()});
    const at::Tensor source = named[outputs_.front().second].requires_grad_();
    if (const Field* prediction = program_.arrange ? named.find("prediction") : nullptr)
      named.set({"prediction", program_.arrange(prediction->tensor)});
    return torch::autograd::grad({objective(std::move(named))}, {source}).front().contiguous();
  }

  std::filesystem::path file_;
  std::string remedy_;
  TrainingProgram program_;
  std::vector<std::pair<size_t, std::string>> outputs_;
  /// The places among the graph's inputs of those that the code takes.
  std::vector<size_t> arguments_;
  /// On the batch's sizes. The code does not check them itself.
  std::vector<std::string> conditions_;
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> state_;
  Assumptions model_;
  std::optional<torch::inductor::AOTIModelPackageLoader> code_;
};

}  // namespace

nlohmann::json interface_of(const TrainingProgram& program, bool has_own_loss) {
  const Stack& values = program.inputs.values;
  nlohmann::json inputs = nlohmann::json::array();
  for (size_t place = 0; place < values.size(); ++place) {
    const bool changes = program.graph.writes(place) && !keeps_statistics(program, place);
    nlohmann::json& input = inputs.emplace_back(nlohmann::json{{"changes", changes}});
    if (!values[place].isTensor()) continue;
    const at::Tensor& tensor = values[place].toTensor();
    input.update({{"first_place", first_place_of(values, place)},
                  {"dtype", c10::toString(tensor.scalar_type())},
                  {"strides", tensor.strides().vec()},
                  {"trains", tensor.requires_grad()},
                  {"keeps_statistics", keeps_statistics(program, place)}});
  }
  nlohmann::json outputs = nlohmann::json::array();
  for (const auto& [place, name] : needed_outputs(program, has_own_loss)) outputs.push_back(place);
  return {{"inputs", inputs}, {"outputs", outputs}};
}

nlohmann::json shapes_on(const TrainingProgram& program, const Batch& batch) {
  nlohmann::json shapes = nlohmann::json::array();
  for (const c10::IValue& input : bound_inputs(program, batch))
    shapes.push_back(input.isTensor() ? nlohmann::json(input.toTensor().sizes().vec()) : nlohmann::json());
  return shapes;
}

nlohmann::json notes_of_compiled(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) throw InputError("there is no such file");
  try {
    return Archive(file).notes().at("compiled");
  } catch (const std::exception&) {
    throw InputError("this is no file from kindling.compile, or it is damaged");
  }
}

std::shared_ptr<CompiledPasses> compiled_passes(const std::filesystem::path& file, const nlohmann::json& notes,
                                                const TrainingProgram& program, bool has_own_loss, std::string remedy) {
  return std::make_shared<InductorPasses>(file, notes, program, has_own_loss, std::move(remedy));
}

}  // namespace kindling::detail::pt2
