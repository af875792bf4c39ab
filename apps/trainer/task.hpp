#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <c10/core/Device.h>

namespace kindling::trainer {

enum class TaskKind { regression, multiclass, binary };

/// What the targets stand for, so that results can be given in the user's own terms.
struct TargetMeaning {
  /// One per target, if they have names.
  std::vector<std::string> names{};
  /// The labels of the classes 0, 1 and so on, if they are not just those numbers. For a binary task, those of 0 and 1.
  std::vector<std::string> classes{};
  /// For standardized regression targets, an offset and a scale per target. The original is `value * scale + offset`.
  std::vector<double> offsets{};
  std::vector<double> scales{};
  /// Whether the next token is to be predicted. The source then gives the tokens themselves as "target", with -100 at
  /// the padding, and the trainer shifts them.
  bool is_next_token = false;
};

/// What the data and the loss ask of a model.
struct Task {
  TaskKind kind;
  /// The shape of one sample. With several inputs, it is the shape of the first input.
  std::vector<int64_t> input_shape;
  /// The number of values in one sample.
  int64_t inputs;
  /// The number of classes if the task is multiclass, and otherwise the number of targets per sample.
  int64_t outputs;
  /// For a model that takes ids: each input column's maximum id plus 1, over the training, validation and test data.
  std::vector<int64_t> id_counts{};
  /// Unless the task is multiclass: the mean of the training targets.
  double target_mean = 0;
  /// The device to train on. Create the model on the CPU, and the trainer moves it to this device.
  c10::Device device = c10::kCPU;
  TargetMeaning targets{};
  /// For a model that takes ids: whether id 0 of each column stands for any that training has not seen.
  bool zero_is_unknown = false;
  /// With two classes: which is the positive one, and above what probability it is predicted.
  int64_t positive_class = 1;
  double threshold = 0.5;
  /// Each class's weight in the loss. If it is empty, all weights are 1. A binary task has each target's weight for
  /// class 0, followed by each target's weight for class 1.
  std::vector<double> class_weights{};
  /// For a label per token or pixel: one sample's shape of labels. The model then returns `[N, classes, ...]`, and the
  /// label -100 is left out.
  std::vector<int64_t> label_shape{};
  /// False if there are no targets, or if they are passed unchanged to the model's own loss. `outputs` then equals
  /// `inputs`.
  bool has_targets = true;
  /// For rows of varying length: the input that is 0 at the padding, and whether batches are cut to their rows'
  /// lengths.
  std::string mask{};
  bool cuts_padding = false;
  /// For a model that embeds categories: see `TabularOptions::category_rows`. It is empty unless the data is a table.
  std::vector<std::vector<int64_t>> category_rows{};
  /// For each class that the data source numbers: the model's output for it. It is empty if the two are the same.
  std::vector<int64_t> class_outputs{};
};

}  // namespace kindling::trainer
