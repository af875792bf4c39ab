// Gives a dense stack's kernels their memory, and brings them together with the Update.
#include <limits>

#include <ATen/ops/dropout.h>
#include <ATen/ops/ones.h>

#include <kindling/engine/fused/cuda/detail/dense_plan.hpp>
#include <kindling/engine/fused/cuda/detail/device_step.hpp>
#include <kindling/engine/fused/detail/batch_fields.hpp>
#include <kindling/engine/fused/detail/dense_steps.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {
namespace cuda {
namespace {

// The kernels count in ints, and labels in floats.
constexpr int64_t max_elements = std::numeric_limits<int>::max() / 2;
constexpr int64_t max_samples = 1 << 24;
// Beyond any of these, cuBLAS's larger tiles gain more than a graph's many launches cost.
constexpr int64_t max_automatic_products = 100'000'000;
constexpr int64_t max_automatic_weights = 1 << 20;
constexpr int64_t max_automatic_samples = 8192;

// A linear layer, a LayerNorm or nothing, and then an activation and a dropout, if there are those.
struct Section {
  int width;
  const DenseLayer* linear = nullptr;
  const DenseNorm* norm = nullptr;
  std::optional<Activation> activation{};
  const DenseDropout* dropout = nullptr;
};

std::vector<Section> sections_of(const DenseStack& stack) {
  std::vector<Section> sections;
  for (const DenseLayer& layer : stack.layers) {
    if (layer.weight.numel() > max_elements) throw NotFused("a layer has too many weights");
    const auto width = static_cast<int>(layer.weight.size(0));
    sections.push_back({width, &layer, nullptr, layer.activation});
    for (const auto& stage : layer.stages) {
      const auto* norm = std::get_if<DenseNorm>(&stage);
      const auto* activation = std::get_if<Activation>(&stage);
      if (norm != nullptr || sections.back().dropout != nullptr || (activation && sections.back().activation))
        sections.push_back({width, nullptr, norm});
      if (activation != nullptr) sections.back().activation = *activation;
      sections.back().dropout = std::get_if<DenseDropout>(&stage);
    }
  }
  return sections;
}

class DenseStep final : public DeviceStep {
 public:
  DenseStep(DenseStack stack, const LossFunction& loss, Update& update)
      : DeviceStep(parameters_of(stack), update,
                   c10::str("a label is out of range: the model has ", stack.layers.back().weight.size(0),
                            " classes, counted from 0")),
        stack_(std::move(stack)),
        sections_(sections_of(stack_)),
        loss_(bundled_loss(loss)),
        counts_labels_(loss_ == LossKind::cross_entropy &&
                       *loss.target<decltype(&loss::mse)>() != &cross_entropy_of_all),
        gradients_(new_gradients()),
        widest_(stack_.layers.front().weight.size(1)) {
    for (const Section& section : sections_) widest_ = std::max<int64_t>(widest_, section.width);
  }

  [[nodiscard]] bool pays_off_at(int64_t samples) const override {
    int64_t weights = 0;
    for (const at::Tensor& each : gradients_) weights += each.numel();
    return weights <= max_automatic_weights && samples <= max_automatic_samples &&
           weights * samples <= max_automatic_products && sections_.back().width <= max_tail_outputs;
  }

  std::optional<Output> operator()(const Batch& batch) override {
    const auto fields = fields_of(batch);
    if (!fields) return std::nullopt;
    const Update::Share share = update().begin_batch(batch.size());
    const bool updates = parameters().can_update_directly();
    Rules own = rules(updates);
    own.prepare.weight = static_cast<float>(share.weight);
    own.prepare.window_counts_terms = counts_labels_ && counts_terms(update());
    Output output = run(batch, *fields, own, hand_over_gradients(share.is_first), /*accumulates=*/!share.is_first);
    if (own.prepare.window_counts_terms) count_terms(update(), output.count());
    update().end_batch(/*has_stepped=*/updates);
    return output;
  }

  [[nodiscard]] bool takes(const Batch& batch) const override { return fields_of(batch).has_value(); }

  Trial try_out(const Batch& batch) override {
    const auto fields = fields_of(batch);
    Rules own = rules(/*updates=*/false);
    own.prepare.weight = 1;
    const std::vector<at::Tensor> gradients = new_gradients();
    return Trial{run(batch, *fields, own, gradients, /*accumulates=*/false), gradients};
  }

 private:
  struct Fields {
    DeviceField input;
    DeviceField target;
  };

  [[nodiscard]] std::optional<Fields> fields_of(const Batch& batch) const {
    if (!parameters().are_plain() || batch.size() > max_samples || batch.size() * (widest_ + 4) > max_elements)
      return std::nullopt;
    const auto input = DeviceField::of(batch, "input", parameters().device());
    const auto target = DeviceField::of(batch, "target", parameters().device());
    if (!input || !target || !fits_dense_stack(stack_, loss_, *input, *target)) return std::nullopt;
    return Fields{*input, *target};
  }

  [[nodiscard]] std::vector<at::Tensor> new_gradients() const {
    std::vector<at::Tensor> gradients;
    for (const at::Tensor& parameter : parameters().tensors()) gradients.push_back(allocate(parameter.sizes()));
    return gradients;
  }

  // Makes our arrays the parameters' gradients. An open window's are added to where they lie, if the kernels can.
  std::vector<at::Tensor> hand_over_gradients(bool is_first) {
    std::vector<at::Tensor> gradients;
    for (size_t i = 0; i < gradients_.size(); ++i) {
      at::Tensor& gradient = parameters().tensors()[i].mutable_grad();
      if (is_first) {
        gradient = gradients_[i];
      } else if (!gradient.defined()) {
        gradient = gradients_[i].zero_();
      } else if (gradient.layout() != at::kStrided || !gradient.is_contiguous()) {
        gradient = gradients_[i].zero_().add_(gradient);
      }
      gradients.push_back(gradient);
    }
    return gradients;
  }

  [[nodiscard]] Output run(const Batch& batch, const Fields& fields, const Rules& own,
                           const std::vector<at::Tensor>& gradients, bool accumulates) const {
    const auto samples = static_cast<int>(batch.size());
    const int outputs = sections_.back().width;
    const auto [targets, target] = fields.target.as_targets(batch);
    const at::Tensor prediction = allocate({samples, outputs});
    const at::Tensor loss = allocate({});
    const at::Tensor losses = allocate({samples});
    Output output{{"prediction", prediction}, {"loss", loss}, {"target", target}};
    if (counts_labels_) output.set_count(allocate({}, at::kLong));

    std::vector<at::Tensor> workspace;
    DenseJob job{parts_for(samples, own.trained, gradients, workspace),
                 samples,
                 fields.input.view(),
                 {loss_, outputs, targets, prediction.data_ptr<float>(), losses.data_ptr<float>(), fault()},
                 own.prepare,
                 loss.data_ptr<float>(),
                 accumulates};
    job.prepare.terms = samples * targets.field.width;
    if (loss_ == LossKind::cross_entropy) job.prepare.labels = targets.field;
    if (counts_labels_) job.prepare.count = output.count().data_ptr<int64_t>();
    for (const auto& [kernel, grid] : launches_for(job, max_shared_floats())) launch(kernel, grid);
    return output;
  }

  // Draws the dropouts' masks. `workspace` gets the memory that must stay until the kernels have been launched.
  std::vector<DenseJob::Part> parts_for(int samples, const std::vector<Trained>& trained,
                                        const std::vector<at::Tensor>& gradients,
                                        std::vector<at::Tensor>& workspace) const {
    const auto matrix = [&](int width) {
      return Matrix{workspace.emplace_back(allocate({samples, padded(width)})).data_ptr<float>(), width};
    };
    size_t taken = 0;  // In the order of `parameters_of`.
    const auto take = [&](const at::Tensor& parameter) -> UpdateWeights::Parameter {
      if (!parameter.defined()) return {};
      ++taken;
      return {trained[taken - 1], gradients[taken - 1].data_ptr<float>()};
    };
    std::vector<DenseJob::Part> parts;
    for (const Section& section : sections_) {
      DenseJob::Part part{};
      if (section.linear != nullptr) {
        part.weight = take(section.linear->weight);
        part.bias = take(section.linear->bias);
      } else if (section.norm != nullptr) {
        part.weight = take(section.norm->weight);
        part.bias = take(section.norm->bias);
        part.norm = {static_cast<float>(section.norm->epsilon), matrix(section.width), matrix(1).data};
      } else {
        part.norm = NormState{};
      }
      part.layer = {
          part.weight.trained.values,
          part.bias.trained.values,
          section.linear != nullptr && has_aligned_rows(section.linear->weight),
          ending_of(section, samples, workspace),
          parts.empty() ? matrix(static_cast<int>(section.linear->weight.size(1))) : parts.back().layer.output,
          matrix(section.width),
          matrix(section.width),
          parts.empty() ? Matrix{} : parts.back().layer.deltas};
      parts.push_back(part);
    }
    return parts;
  }

  Ending ending_of(const Section& section, int samples, std::vector<at::Tensor>& workspace) const {
    Ending ending{section.activation.has_value(), section.activation.value_or(Activation::relu), nullptr};
    if (const double probability = section.dropout != nullptr ? section.dropout->probability() : 0; probability > 0) {
      const at::Tensor ones = at::ones({samples, section.width}, gradients_.front().options());
      ending.mask = workspace.emplace_back(at::dropout(ones, probability, /*train=*/true)).const_data_ptr<float>();
    }
    return ending;
  }

  DenseStack stack_;
  std::vector<Section> sections_;
  LossKind loss_;
  /// Whether the output says how many labels were not ignored, as autograd's does with this loss.
  bool counts_labels_;
  std::vector<at::Tensor> gradients_;
  int64_t widest_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<FusedStep> cuda_dense_step(DenseStack stack, const LossFunction& loss, Update& update) {
  return std::make_unique<cuda::DenseStep>(std::move(stack), loss, update);
}

}  // namespace kindling::detail
