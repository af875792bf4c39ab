#pragma once

#include <optional>

#include <kindling/engine/base/model.hpp>
#include <kindling/engine/metric/metric.hpp>

/// Metrics of generated samples, as a model that you give sees them. The usual one is a pretrained Inception v3, which
/// `exported` can load. It runs in evaluation mode, and must be on the samples' device. Without a model, the inputs are
/// taken to be its outputs already.
namespace kindling {

/// The Fréchet distance between two Gaussians, fitted to the features of the generated samples in "prediction" and to
/// those of the real samples in "target". It is NaN for one sample.
class FrechetInceptionDistance : public Metric {
 public:
  explicit FrechetInceptionDistance(std::optional<Model> features = {})
      : Metric("FrechetInceptionDistance", {"prediction", "target"}), features_(std::move(features)) {}
  [[nodiscard]] bool capturable() const override { return !features_; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  void combine(MetricState& state, const MetricState& other) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;
  void absorb_means(MetricState& state, const at::Tensor& rows, const at::Tensor& means,
                    const at::Tensor& deviations) const;

  std::optional<Model> features_;
  Accumulator rows_ = declare_count("rows");
  /// `[2, 1, features]`, and the summed products of the deviations as `[2, features, features]`.
  Accumulator means_ = declare("means", {.shape = std::nullopt});
  Accumulator spreads_ = declare("spreads", {.shape = std::nullopt});
};

/// e to the `MutualInformation` of a classifier's logits for the samples in "prediction", over all of them at once.
class InceptionScore : public Metric {
 public:
  explicit InceptionScore(std::optional<Model> classifier = {});
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }
  [[nodiscard]] bool capturable() const override { return !classifier_; }

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;

  std::optional<Model> classifier_;
  Part information_;
};

}  // namespace kindling
