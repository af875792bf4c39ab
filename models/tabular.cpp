// The cosine embeddings, the scale per feature and the rates follow RealMLP (Holzmüller, Grinsztajn and Steinwart,
// 2024). Training members side by side on the mean of their losses follows TabM (Gorishniy, Kotelnikov and Babenko,
// 2025).
#include <kindling/models/tabular.hpp>

#include <cmath>
#include <numbers>

#include <torch/nn/module.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/models/detail/tabular_step.hpp>

namespace kindling {
namespace {

using detail::GainedWeight;
using detail::TabularNoise;
using detail::TabularParts;

constexpr double weight_gain = 50;
constexpr double slow_gain = weight_gain / 10;
constexpr double scale_gain = weight_gain * 20;

// Tables differ in how much detail they bear. So the members range from smooth and cautious to the opposite: the first
// and the last have their frequencies and their pace of learning that many times below and above the middle.
constexpr double frequency_spread = 8;
constexpr double pace_spread = 2.5;

class Tabular : public torch::nn::Module, public detail::FixedForward, public OffersFusedStep {
 public:
  explicit Tabular(const TabularOptions& options)
      : Module("kindling::Tabular"),
        inputs_(std::ssize(options.category_rows)),
        dropout_(options.dropout),
        are_alike_(options.version == 1),
        embeddings_(are_alike_ ? 1 : options.members) {
    detail::require_at_least("the number of inputs", inputs_, 1);
    detail::require_at_least("members", options.members, 1);
    detail::require_fraction("dropout", options.dropout);
    if (options.version != 1 && options.version != 2)
      throw InputError("tabular has the versions 1 and 2, not ", options.version);
    const at::Tensor ranks = embeddings_ > 1 ? at::linspace(-1, 1, embeddings_) : at::zeros({1});
    if (!are_alike_) parts_.paces = register_buffer("paces", at::pow(pace_spread, ranks));

    std::vector<int64_t> numbers;
    std::vector<int64_t> categories;
    for (int64_t i = 0; i < inputs_; ++i) (options.category_rows[i].empty() ? numbers : categories).push_back(i);
    if (!numbers.empty()) add_cosines(numbers, at::pow(frequency_spread, ranks));
    if (!categories.empty()) add_categories(categories, options.category_rows);
    add_layers(options, std::ssize(numbers) * (1 + TabularParts::wave_mixtures) +
                            std::ssize(categories) * TabularParts::category_width);
  }

  Output forward(const Batch& batch) {
    const at::Tensor& input = batch["input"];
    if (input.dim() == 0 || input.numel() != input.size(0) * inputs_)
      throw InputError("the model takes ", inputs_, " values per sample, but its input has shape ", input.sizes());
    if (!are_alike_ && !is_training()) {
      if (const at::Tensor prediction = tabular_prediction(parts_, input); prediction.defined())
        return {{"prediction", prediction}};
    }
    const std::optional<TabularNoise> noise = draw(input.size(0));
    at::Tensor x = embedded(input.reshape({-1, inputs_}).t(), noise).transpose(1, 2);
    if (are_alike_) x = x.expand({parts_.scales.stored.size(0), -1, -1});
    for (size_t i = 0; i < parts_.weights.size(); ++i) {
      if (i > 0) x = are_alike_ ? x.relu_() : at::gelu(x);
      if (i > 0 && noise && !noise->dropout.empty()) x = x.mul(noise->dropout[i - 1].t().contiguous());
      const at::Tensor weight = value_of(parts_.weights[i]);
      // Scaling the weights costs less than scaling the inputs.
      x = at::baddbmm(value_of(parts_.biases[i]), x, i == 0 ? weight.mul(value_of(parts_.scales)) : weight);
    }
    if (!is_training()) return {{"prediction", x.mean(0)}};
    return {{"prediction", x.mean(0)}, {detail::member_predictions, x}};
  }

  std::unique_ptr<FusedStep> fused_step(const LossFunction& loss, Update& update) override {
    if (are_alike_ || !parts_.paces.is_cpu()) throw NotFused("tabular has one only for its version 2, on the CPU");
    return tabular_step(parts_, [this](int64_t samples) { return draw(samples); }, loss, update);
  }

 private:
  // Turns each number into a few learnt mixtures of cosines, so that a layer can make much of a small change in it.
  void add_cosines(const std::vector<int64_t>& columns, const at::Tensor& frequency_factors) {
    using std::numbers::pi;
    const int64_t waves = are_alike_ ? 16 : 8;
    const int64_t count = embeddings_ * std::ssize(columns);
    parts_.number_columns = register_buffer("number_columns", at::tensor(columns));
    Module& cosines = *register_module("cosines", std::make_shared<Module>());
    const at::Tensor usual = frequency_factors.mul(2 * pi * (are_alike_ ? 0.15 : 0.25))
                                 .repeat_interleave(std::ssize(columns))
                                 .view({-1, 1, 1});
    parts_.frequencies =
        add_weight(cosines, "frequencies", at::randn({count, 1, waves}).mul_(usual), 2 * pi * slow_gain);
    parts_.phases = add_weight(cosines, "phases", at::empty({count, 1, waves}).uniform_(-pi, pi), slow_gain);
    parts_.mixtures = add_weight(
        cosines, "mixtures",
        at::empty({count, waves, TabularParts::wave_mixtures}).uniform_(-1, 1).div_(std::sqrt(waves)), slow_gain);
  }

  // One table for all the columns. Training hides a category the more often the fewer rows it has, so that a rare one
  // cannot be learnt by heart, and an unseen one, which is all zeros, is nothing new to the layers.
  void add_categories(const std::vector<int64_t>& columns, const std::vector<std::vector<int64_t>>& category_rows) {
    constexpr float rows_for_even_odds = 10;
    std::vector<int64_t> first_ids;
    std::vector<int64_t> last_ids;
    std::vector<float> chances;
    for (const int64_t column : columns) {
      first_ids.push_back(std::ssize(chances));
      for (const int64_t rows : category_rows[column])
        chances.push_back(1 - rows_for_even_odds / (static_cast<float>(rows) + rows_for_even_odds));
      last_ids.push_back(std::ssize(chances) - 1);
    }
    parts_.category_columns = register_buffer("category_columns", at::tensor(columns));
    Module& table = *register_module("categories", std::make_shared<Module>());
    parts_.first_ids = table.register_buffer("first_ids", at::tensor(first_ids));
    parts_.last_ids = table.register_buffer("last_ids", at::tensor(last_ids));
    parts_.chances = table.register_buffer("chances", at::tensor(chances));
    const at::Tensor is_seen = parts_.chances.gt(0).repeat(embeddings_).unsqueeze(1);
    parts_.categories =
        add_weight(table, "weight", at::randn({is_seen.size(0), TabularParts::category_width}).mul_(is_seen).mul_(0.1),
                   weight_gain);
  }

  void add_layers(const TabularOptions& options, int64_t inputs) {
    parts_.scales = add_weight(*this, "scales", at::ones({options.members, inputs, 1}), scale_gain);
    std::vector<int64_t> widths = options.hidden;
    widths.push_back(options.outputs);
    for (const int64_t width : widths) {
      detail::require_at_least("a layer's width", width, 1);
      const double deviation = parts_.weights.size() < options.hidden.size() ? 1 : 0;
      const double root = std::sqrt(inputs);
      Module& layer = *register_module("layer" + std::to_string(parts_.weights.size()), std::make_shared<Module>());
      parts_.weights.push_back(add_weight(
          layer, "weight", at::randn({options.members, inputs, width}).mul_(deviation / root), weight_gain / root));
      parts_.biases.push_back(
          add_weight(layer, "bias", at::randn({options.members, 1, width}).mul_(deviation), slow_gain));
      inputs = width;
    }
  }

  GainedWeight add_weight(Module& owner, const std::string& name, const at::Tensor& start, double gain) const {
    return {owner.register_parameter(name, start.div(with_gain(at::ones_like(start), gain))), gain};
  }

  // Takes a tensor that begins with a part for each member.
  [[nodiscard]] at::Tensor with_gain(const at::Tensor& stored, double gain) const {
    if (are_alike_) return stored.mul(gain);
    return stored.view({embeddings_, -1}).mul(parts_.paces.mul(gain).unsqueeze(1)).view(stored.sizes());
  }
  [[nodiscard]] at::Tensor value_of(const GainedWeight& weight) const { return with_gain(weight.stored, weight.gain); }

  // The members' units have nothing to do with each other, so one draw serves them all, and takes fewer random numbers.
  [[nodiscard]] std::optional<TabularNoise> draw(int64_t samples) const {
    if (!is_training()) return std::nullopt;
    const at::TensorOptions floats = parts_.scales.stored.options();
    TabularNoise noise;
    if (parts_.chances.defined()) noise.hiding = at::rand({parts_.first_ids.numel(), samples}, floats);
    for (size_t i = 1; dropout_ > 0 && i < parts_.weights.size(); ++i)
      noise.dropout.push_back(
          at::dropout(at::ones({parts_.weights[i].stored.size(1), samples}, floats), dropout_, /*train=*/true));
    return noise;
  }

  // From [inputs, samples] to [embeddings, embedded inputs, samples].
  [[nodiscard]] at::Tensor embedded(const at::Tensor& columns, const std::optional<TabularNoise>& noise) const {
    const int64_t samples = columns.size(1);
    std::vector<at::Tensor> parts;
    if (parts_.number_columns.defined()) {
      const at::Tensor numbers = columns.index_select(0, parts_.number_columns);
      const auto by_wave = [&](const GainedWeight& weight) {
        return value_of(weight).view({embeddings_, numbers.size(0), -1, 1});
      };
      const at::Tensor waves = by_wave(parts_.phases).addcmul(by_wave(parts_.frequencies), numbers.unsqueeze(1)).cos();
      parts.push_back(numbers.expand({embeddings_, -1, -1}));
      parts.push_back(
          value_of(parts_.mixtures).transpose(1, 2).bmm(waves.flatten(0, 1)).view({embeddings_, -1, samples}));
    }
    if (parts_.category_columns.defined()) {
      const at::Tensor first_ids = parts_.first_ids.unsqueeze(1);
      const at::Tensor ids = columns.index_select(0, parts_.category_columns)
                                 .to(at::kLong)
                                 .add(first_ids)
                                 .clamp(first_ids, parts_.last_ids.unsqueeze(1))
                                 .flatten();
      const at::Tensor tables = parts_.categories.stored.view({embeddings_, -1, TabularParts::category_width});
      at::Tensor vectors = with_gain(tables.index_select(1, ids), parts_.categories.gain);
      if (noise) vectors = vectors.mul(noise->hiding.flatten().lt(parts_.chances.index_select(0, ids)).unsqueeze(1));
      parts.push_back(
          vectors.view({embeddings_, -1, samples, TabularParts::category_width}).transpose(2, 3).flatten(1, 2));
    }
    return at::cat(parts, 1);
  }

  int64_t inputs_;
  double dropout_;
  /// Whether the members share one embedding of each input, have one pace, and use ReLU.
  bool are_alike_;
  int64_t embeddings_;
  TabularParts parts_;
};

}  // namespace

Model tabular(const TabularOptions& options) { return std::make_shared<Tabular>(options); }

}  // namespace kindling
