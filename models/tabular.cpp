// The cosine embeddings, the scale per feature and the rates follow RealMLP (Holzmüller, Grinsztajn and Steinwart,
// 2024). Training members side by side on the mean of their losses follows TabM (Gorishniy, Kotelnikov and Babenko,
// 2025).
#include <kindling/models/tabular.hpp>

#include <cmath>
#include <numbers>

#include <torch/nn/module.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

// Adam moves every parameter by about the learning rate. So each one is stored divided by a gain, and is multiplied by
// it when it is used. Then one ordinary rate suits them all.
constexpr double weight_gain = 50;
constexpr double slow_gain = weight_gain / 10;
constexpr double scale_gain = weight_gain * 20;

// Turns each number into a few learnt mixtures of cosines, so that a layer can make much of a small change in it.
class CosineEmbedding : public torch::nn::Module {
 public:
  static constexpr int64_t width = 3;

  explicit CosineEmbedding(int64_t numbers)
      : frequencies_(register_parameter("frequencies", at::randn({numbers, 1, waves}).mul_(0.15 / slow_gain))),
        phases_(register_parameter(
            "phases", at::empty({numbers, 1, waves}).uniform_(-std::numbers::pi, std::numbers::pi).div_(slow_gain))),
        mixtures_(register_parameter(
            "mixtures", at::empty({numbers, waves, width}).uniform_(-1, 1).div_(std::sqrt(waves) * slow_gain))) {}

  at::Tensor forward(const at::Tensor& numbers) const {
    const at::Tensor angles =
        phases_.mul(slow_gain).addcmul(numbers.t().unsqueeze(2), frequencies_.mul(2 * std::numbers::pi * slow_gain));
    return angles.cos().bmm(mixtures_.mul(slow_gain)).transpose(0, 1).flatten(1);
  }

 private:
  static constexpr int64_t waves = 16;

  at::Tensor frequencies_;
  at::Tensor phases_;
  at::Tensor mixtures_;
};

// One table for all the columns. Training hides a category the more often the fewer rows it has, so that a rare one
// cannot be learnt by heart, and an unseen one, which is all zeros, is nothing new to the layers.
class CategoryEmbedding : public torch::nn::Module {
 public:
  static constexpr int64_t width = 8;

  explicit CategoryEmbedding(const std::vector<std::vector<int64_t>>& category_rows) {
    constexpr float rows_for_even_odds = 10;
    std::vector<int64_t> first_ids;
    std::vector<int64_t> last_ids;
    std::vector<float> chances;
    for (const std::vector<int64_t>& column : category_rows) {
      if (column.empty()) continue;
      first_ids.push_back(std::ssize(chances));
      for (const int64_t rows : column)
        chances.push_back(1 - rows_for_even_odds / (static_cast<float>(rows) + rows_for_even_odds));
      last_ids.push_back(std::ssize(chances) - 1);
    }
    first_ids_ = register_buffer("first_ids", at::tensor(first_ids));
    last_ids_ = register_buffer("last_ids", at::tensor(last_ids));
    chances_ = register_buffer("chances", at::tensor(chances));
    const at::Tensor is_seen = chances_.gt(0).unsqueeze(1);
    weight_ = register_parameter("weight", at::randn({chances_.size(0), width}).mul_(is_seen).mul_(0.1 / weight_gain));
  }

  at::Tensor forward(const at::Tensor& ids) const {
    const at::Tensor rows = ids.to(at::kLong).add(first_ids_).clamp(first_ids_, last_ids_).flatten();
    const at::Tensor vectors = weight_.index_select(0, rows);
    if (!is_training()) return vectors.mul(weight_gain).view({ids.size(0), -1});
    const at::Tensor chances = chances_.index_select(0, rows);
    const at::Tensor gains = at::rand_like(chances).lt_(chances).mul_(weight_gain);
    return vectors.mul(gains.unsqueeze(1)).view({ids.size(0), -1});
  }

 private:
  at::Tensor first_ids_;
  at::Tensor last_ids_;
  /// For each id: the probability that a training row shows it.
  at::Tensor chances_;
  at::Tensor weight_;
};

// A dense layer for each member, from [members, samples, inputs] to [members, samples, outputs].
class MemberLayer : public torch::nn::Module {
 public:
  MemberLayer(int64_t members, int64_t inputs, int64_t outputs, double deviation)
      : weight_(register_parameter("weight", at::randn({members, inputs, outputs}).mul_(deviation / weight_gain))),
        bias_(register_parameter("bias", at::randn({members, 1, outputs}).mul_(deviation / slow_gain))) {}

  // Scaling the weights costs less than scaling the inputs.
  at::Tensor forward(const at::Tensor& x, const at::Tensor& input_scales = {}) const {
    const at::Tensor weight = input_scales.defined() ? weight_.mul(input_scales) : weight_;
    return at::baddbmm(bias_.mul(slow_gain), x, weight.mul(weight_gain / std::sqrt(weight_.size(1))));
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

class Tabular : public torch::nn::Module, public detail::FixedForward {
 public:
  explicit Tabular(const TabularOptions& options)
      : Module("kindling::Tabular"), inputs_(std::ssize(options.category_rows)), dropout_(options.dropout) {
    detail::require_at_least("the number of inputs", inputs_, 1);
    detail::require_at_least("members", options.members, 1);
    detail::require_fraction("dropout", options.dropout);
    std::vector<int64_t> numbers;
    std::vector<int64_t> categories;
    for (int64_t i = 0; i < inputs_; ++i) (options.category_rows[i].empty() ? numbers : categories).push_back(i);
    if (!numbers.empty()) {
      number_columns_ = register_buffer("number_columns", at::tensor(numbers));
      cosines_ = register_module("cosines", std::make_shared<CosineEmbedding>(std::ssize(numbers)));
    }
    if (!categories.empty()) {
      category_columns_ = register_buffer("category_columns", at::tensor(categories));
      categories_ = register_module("categories", std::make_shared<CategoryEmbedding>(options.category_rows));
    }

    int64_t inputs =
        std::ssize(numbers) * (1 + CosineEmbedding::width) + std::ssize(categories) * CategoryEmbedding::width;
    scales_ = register_parameter("scales", at::full({options.members, inputs, 1}, 1 / scale_gain));
    std::vector<int64_t> widths = options.hidden;
    widths.push_back(options.outputs);
    for (const int64_t width : widths) {
      detail::require_at_least("a layer's width", width, 1);
      const double deviation = layers_.size() < options.hidden.size() ? 1 : 0;
      const auto layer = std::make_shared<MemberLayer>(options.members, std::exchange(inputs, width), width, deviation);
      layers_.push_back(register_module("layer" + std::to_string(layers_.size()), layer));
    }
  }

  Output forward(const Batch& batch) {
    at::Tensor x = embedded(batch["input"]);
    x = layers_.front()->forward(x.expand({scales_.size(0), -1, -1}), scales_.mul(scale_gain));
    for (size_t i = 1; i < layers_.size(); ++i) x = layers_[i]->forward(dropped(x.relu_()));
    if (!is_training()) return {{"prediction", x.mean(0)}};
    return {{"prediction", x.mean(0)}, {detail::member_predictions, x}};
  }

 private:
  [[nodiscard]] at::Tensor embedded(const at::Tensor& input) const {
    if (input.dim() == 0 || input.numel() != input.size(0) * inputs_)
      throw InputError("the model takes ", inputs_, " values per sample, but its input has shape ", input.sizes());
    const at::Tensor values = input.reshape({-1, inputs_});
    std::vector<at::Tensor> parts;
    if (cosines_) {
      parts.push_back(values.index_select(1, number_columns_));
      parts.push_back(cosines_->forward(parts.back()));
    }
    if (categories_) parts.push_back(categories_->forward(values.index_select(1, category_columns_)));
    return at::cat(parts, 1);
  }

  // The members' units have nothing to do with each other, so one mask serves them all, and takes fewer random numbers.
  [[nodiscard]] at::Tensor dropped(const at::Tensor& x) const {
    if (!is_training() || dropout_ == 0) return x;
    return x.mul(at::rand(x.sizes().slice(1), x.options().dtype(at::kFloat)).ge_(dropout_).div_(1 - dropout_));
  }

  int64_t inputs_;
  double dropout_;
  at::Tensor number_columns_;
  at::Tensor category_columns_;
  std::shared_ptr<CosineEmbedding> cosines_;
  std::shared_ptr<CategoryEmbedding> categories_;
  /// A factor for each member and embedded input, by which it can learn to pass over one.
  at::Tensor scales_;
  std::vector<std::shared_ptr<MemberLayer>> layers_;
};

}  // namespace

Model tabular(const TabularOptions& options) { return std::make_shared<Tabular>(options); }

}  // namespace kindling
