#include <kindling/models/exported.hpp>

#include <set>

#include <nlohmann/json.hpp>
#include <torch/nn/module.h>

#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/models/detail/exported/archive.hpp>
#include <kindling/models/detail/exported/compiled.hpp>
#include <kindling/models/detail/exported/graph.hpp>
#include <kindling/models/detail/exported/layers.hpp>
#include <kindling/models/detail/exported/signature.hpp>
#include <kindling/models/passes/detail/passes.hpp>

// From ATen/autocast_mode.h, which includes all of ATen.
namespace at::autocast {
TORCH_API bool is_autocast_enabled(at::DeviceType device_type);
}  // namespace at::autocast

namespace kindling {
namespace {

namespace pt2 = detail::pt2;

struct RewrittenGraph {
  RewrittenGraph(nlohmann::json source, const pt2::Modes& modes, const std::vector<std::string>& skipped)
      : passes(pt2::run_passes(source, skipped)), graph(source, modes) {}

  std::map<std::string, int> passes;
  pt2::Graph graph;
};

// The model in one mode.
struct ExportedProgram {
  ExportedProgram(const nlohmann::json& model, pt2::GraphInputs given, const torch::nn::Module* follows,
                  const std::vector<std::string>& skipped)
      : inputs(std::move(given)),
        signature(model),
        graph(model.at("graph_module").at("graph"), {inputs.owners, follows}),
        rewritten(model.at("graph_module").at("graph"), {inputs.owners, follows}, skipped),
        predicts_without_target(signature.predicts_without_target(graph)) {
    const auto prediction = signature.prediction_beside_loss();
    if (!prediction || follows == nullptr) return;
    nlohmann::json source = model.at("graph_module").at("graph");
    source.at("outputs").at(*prediction) = {{"as_none", true}};
    for_loss_alone.emplace(std::move(source), pt2::Modes{inputs.owners, follows}, skipped);
    if (for_loss_alone->passes == rewritten.passes) for_loss_alone.reset();
  }

  [[nodiscard]] const RewrittenGraph& fastest(bool needs_prediction) const {
    return for_loss_alone && !needs_prediction ? *for_loss_alone : rewritten;
  }

  pt2::GraphInputs inputs;
  pt2::Signature signature;
  /// As it was exported. It runs wherever Kindling's own kernels do not.
  pt2::Graph graph;
  RewrittenGraph rewritten;
  std::optional<RewrittenGraph> for_loss_alone;
  bool predicts_without_target;
};

// The tensors that some operator reads for which autocast would not narrow them.
std::set<const void*> weights_outside_products(const ExportedProgram& program) {
  const std::vector<bool> is_read = program.graph.inputs_read_outside({"linear.", "addmm.", "conv1d.", "conv2d."});
  std::set<const void*> weights;
  for (size_t place = 0; place < is_read.size(); ++place) {
    const c10::IValue& input = program.inputs.values[place];
    if (is_read[place] && input.isTensor()) weights.insert(input.unsafeToTensorImpl());
  }
  return weights;
}

void require_no_modes(const pt2::ModeUse& use) {
  if (!use.trains && !use.evaluates) return;
  throw InputError("the archive has only the ",
                   use.trains
                       ? "training mode, so validation would run stochastic depth and any other code under "
                         "`if self.training`"
                       : "evaluation mode, so it would train with no dropout and with fixed BatchNorm statistics",
                   "; save both modes with kindling.export, or set allow_one_mode to accept that");
}

class ExportedModel final : public torch::nn::Module,
                            public detail::FixedForward,
                            public detail::Rewritten,
                            public detail::FrozenSource,
                            public pt2::Compilable {
 public:
  ExportedModel(pt2::Archive& archive, const ImportOptions& options,
                std::function<at::Tensor(const at::Tensor&)> arrange)
      : Module("kindling::Exported"), file_(archive.name()), is_widened_(options.widen), arrange_(std::move(arrange)) {
    if (options.widen) archive.widen();
    const nlohmann::json model = archive.model();
    const bool has_two_modes = archive.has_model(pt2::evaluation_folder);
    training_.emplace(model, layers_.inputs_for(model, archive, ""), this, options.skip_passes);
    if (parameters().empty()) throw InputError("the model has no parameters");
    first_weight_ = parameters().front();
    if (has_two_modes) {
      const nlohmann::json other = archive.model(pt2::evaluation_folder);
      evaluation_.emplace(other, layers_.inputs_for(other, archive, pt2::evaluation_folder), nullptr,
                          options.skip_passes);
    } else if (!options.allow_one_mode) {
      require_no_modes(training_->graph.mode_use());
    }
    for (const std::string& guard : training_->signature.unreadable_guards())
      warn(file_ + " has a condition on its inputs that cannot be checked: " + guard);
    const auto programs = evaluation_ ? std::vector{&*training_, &*evaluation_} : std::vector{&*training_};
    keep_changing_state(programs);
    find_frozen(programs);
  }

  using Module::to;
  void to(at::Device device, bool non_blocking) override {
    Module::to(device, non_blocking);
    layers_.move_constants(device);
  }

  [[nodiscard]] bool is_large() const override {
    int64_t weights = 0;
    for (const at::Tensor& each : parameters()) weights += each.numel();
    return weights > 1'000'000;
  }

  void allow_loss_alone() override { needs_prediction_ = false; }
  void arrange_weights() override {
    if (!passes().contains("channels_last")) return;
    for (const at::Tensor& each : parameters()) {
      if (each.dim() == 4 && each.size(1) > 1 && each.size(2) * each.size(3) > 1)
        each.set_data(each.detach().contiguous(at::MemoryFormat::ChannelsLast));
    }
  }
  void narrow_unsaved(Precision precision) override {
    std::set<const void*> others = weights_outside_products(*training_);
    if (evaluation_) others.merge(weights_outside_products(*evaluation_));
    const auto all = named_parameters();
    for (const auto& each : all) {
      if (!unsaved.contains(each.key())) others.insert(each.value().unsafeGetTensorImpl());
    }
    for (const at::Tensor& each : all.values()) {
      if (each.dim() < 2 || each.scalar_type() != at::kFloat || others.contains(each.unsafeGetTensorImpl())) continue;
      each.set_data(each.to(precision == Precision::bfloat16 ? at::kBFloat16 : at::kHalf));
      precision_ = precision;
    }
  }
  int64_t recompute_blocks() override {
    training_->rewritten.graph.recompute_blocks();
    if (training_->for_loss_alone) training_->for_loss_alone->graph.recompute_blocks();
    return training_->graph.recompute_blocks();
  }
  [[nodiscard]] std::map<std::string, int> passes() const override {
    return training_->fastest(needs_prediction_).passes;
  }

  [[nodiscard]] pt2::TrainingProgram training_program() const override {
    const auto read_graph = [this] {
      pt2::Archive archive(file_);
      if (is_widened_) archive.widen();
      return archive.model().at("graph_module").at("graph");
    };
    return {*this, training_->signature, training_->graph, training_->inputs, arrange_, needs_prediction_, read_graph};
  }

  [[nodiscard]] Output forward(const Batch& batch) const {
    const ExportedProgram& program = is_training() || !evaluation_ ? *training_ : *evaluation_;
    const c10::Device device = first_weight_.device();
    const Autocast autocast(device, precision_ == Precision::float32 || at::autocast::is_autocast_enabled(device.type())
                                        ? Precision::float32
                                        : precision_);
    try {
      pt2::Stack inputs = program.inputs.values;
      const bool has_all = program.signature.bind(batch, program.predicts_without_target, inputs);
      const bool trains = has_all && is_training() && at::GradMode::is_enabled();
      const pt2::Graph& graph =
          detail::OwnKernels::are_on() ? program.fastest(needs_prediction_ || !trains).graph : program.graph;
      Output output = program.signature.output_of(graph.run(std::move(inputs), device), has_all);
      if (const Field* prediction = arrange_ ? output.find("prediction") : nullptr)
        output.set({"prediction", arrange_(prediction->tensor)});
      return output;
    } catch (const InputError& error) {
      throw InputError(file_, ": ", error.what());
    }
  }

 private:
  // A parameter with no gradient may still be changed by the forward pass, as a moving average is.
  void find_frozen(const std::vector<ExportedProgram*>& programs) {
    std::set<const void*> changing;
    for (const ExportedProgram* program : programs) {
      for (size_t place = 0; const c10::IValue& input : program->inputs.values) {
        if (program->graph.writes(place++) && input.isTensor()) changing.insert(input.unsafeToTensorImpl());
      }
    }
    for (const auto& each : named_parameters()) {
      if (!each.value().requires_grad() && !changing.contains(each.value().unsafeGetTensorImpl()))
        frozen.insert(each.key());
    }
  }

  // What either mode changes, both share, and checkpoints hold.
  void keep_changing_state(const std::vector<ExportedProgram*>& programs) {
    std::set<std::string> changing;
    for (const ExportedProgram* program : programs) {
      for (const auto& [place, name] : program->inputs.unsaved) {
        if (program->graph.writes(place)) changing.insert(name);
      }
    }
    for (ExportedProgram* program : programs) {
      for (const auto& [place, name] : program->inputs.unsaved) {
        c10::IValue& input = program->inputs.values[place];
        if (changing.contains(name)) input = layers_.keep_as_state(name, input.toTensor());
      }
    }
  }

  std::string file_;
  bool is_widened_;
  std::function<at::Tensor(const at::Tensor&)> arrange_;
  pt2::Layers layers_{*this};
  at::Tensor first_weight_;
  std::optional<ExportedProgram> training_;
  std::optional<ExportedProgram> evaluation_;
  bool needs_prediction_ = true;
  Precision precision_ = Precision::float32;
};

// Calls `read` with the archive, and puts the file's name before whatever is wrong with it.
template <class Read>
auto with_archive(const std::filesystem::path& path, const Read& read) {
  try {
    pt2::Archive archive(path);
    return read(archive);
  } catch (const InputError& error) {
    throw InputError(path.string(), ": ", error.what());
  } catch (const nlohmann::json::exception& error) {
    throw InputError(path.string(), ": the archive is damaged: ", error.what());
  } catch (const c10::Error& error) {
    throw InputError(path.string(), ": the archive is damaged: ", error.msg());
  }
}

}  // namespace

Model exported(const std::filesystem::path& path, const ImportOptions& options) {
  return detail::exported(path, options, nullptr);
}

Model detail::exported(const std::filesystem::path& path, const ImportOptions& options,
                       std::function<at::Tensor(const at::Tensor&)> arrange) {
  for (const std::string& name : options.skip_passes) {
    if (std::ranges::count(pt2::pass_names(), name) == 0)
      throw InputError("there is no pass \"", name, "\"; ", suggest(name, pt2::pass_names()));
  }
  return with_archive(path, [&](pt2::Archive& archive) {
    return Model(std::make_shared<ExportedModel>(archive, options, std::move(arrange)));
  });
}

bool detail::is_mostly_frozen(const std::filesystem::path& path) {
  return with_archive(path, [](pt2::Archive& archive) { return archive.is_mostly_frozen(); });
}

detail::ExportedForm detail::exported_form(const std::filesystem::path& path) {
  return with_archive(path, [](pt2::Archive& archive) {
    const nlohmann::json model = archive.model();
    const pt2::Signature signature(model);
    ExportedForm form = signature.form();
    if (!form.target_name.empty() && form.prediction_shape) {
      const nlohmann::json& graph = model.at("graph_module").at("graph");
      const pt2::Modes no_modes{std::vector<const torch::nn::Module*>(graph.at("inputs").size())};
      form.reads_target = !signature.predicts_without_target(pt2::Graph(graph, no_modes));
    }
    const nlohmann::json notes = archive.notes();
    if (const int32_t id = notes.value("pad_token_id", -1); id >= 0) form.padding = id;
    form.labels = notes.value("id2label", form.labels);
    return form;
  });
}

}  // namespace kindling
