#pragma once

#include <limits>
#include <vector>

#include <kindling/engine/metric/metric.hpp>

/// COCO's metrics for object detection.
///
/// "prediction" is `[images, boxes, 6]`: left, top, right, bottom, score and class. "target" is `[images, boxes, 5]`:
/// left, top, right, bottom and class. It may have a sixth value, which is 1 for a crowd that any number of boxes may
/// match without counting. A box whose class is negative is padding.
///
/// Each metric is a mean over the thresholds, and over the classes that have a true box. Of detections with the same
/// score, the wrong ones rank first, so that the order of the images does not matter.
namespace kindling {

struct DetectionOptions {
  /// The intersection over union that a match needs. {0.5} gives AP50.
  std::vector<double> iou_thresholds{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95};
  /// In each image, only this many detections of each class count.
  int64_t max_detections = 100;
  /// Boxes with another area do not count. For COCO, small objects end at 32², and large ones begin at 96².
  double min_area = 0;
  double max_area = std::numeric_limits<double>::infinity();
};

namespace detail {

/// Matches the boxes on their device, and keeps each detection's score and outcomes.
class DetectionMetric : public Metric {
 public:
  [[nodiscard]] Goal goal() const final { return Goal::maximize; }

 protected:
  DetectionMetric(std::string name, DetectionOptions options);

  /// For one class and threshold. `is_right` has the detections from the highest score down.
  [[nodiscard]] virtual double score(const std::vector<bool>& is_right, int64_t true_boxes) const = 0;

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final;
  [[nodiscard]] at::Tensor is_in_range(const at::Tensor& boxes) const;

  DetectionOptions options_;
  /// A row has the score, the class, and for each threshold 1 if it is right, 0 if it is wrong, or -1 if it is left
  /// out.
  Accumulator detections_ = declare("detections", {.dtype = at::kFloat, .merge = Merge::append});
  /// The class of each true box, or -1 if it is left out.
  Accumulator truths_ = declare("truths", {.dtype = at::kLong, .merge = Merge::append});
};

}  // namespace detail

/// The mean average precision (mAP): the mean of the best precision at or beyond each of 101 levels of recall.
class DetectionAveragePrecision : public detail::DetectionMetric {
 public:
  explicit DetectionAveragePrecision(DetectionOptions options = {})
      : DetectionMetric("DetectionAveragePrecision", std::move(options)) {}

 private:
  [[nodiscard]] double score(const std::vector<bool>& is_right, int64_t true_boxes) const override;
};

/// The share of the true boxes that are found.
class DetectionAverageRecall : public detail::DetectionMetric {
 public:
  explicit DetectionAverageRecall(DetectionOptions options = {})
      : DetectionMetric("DetectionAverageRecall", std::move(options)) {}

 private:
  [[nodiscard]] double score(const std::vector<bool>& is_right, int64_t true_boxes) const override;
};

}  // namespace kindling
