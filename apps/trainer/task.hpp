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
  /// For regression targets that were standardized, one of each per target: its own value is `value * scale + offset`.
  std::vector<double> offsets{};
  std::vector<double> scales{};
  /// Whether the next token is to be predicted. The source then gives the tokens themselves as "target", with -100 at
  /// the padding, and the trainer shifts them.
  bool is_next_token = false;
};

/// What the data and the loss ask of a model.
struct Task {
  TaskKind kind;
  /// One sample's shape. Of several inputs, it is the first's.
  std::vector<int64_t> input_shape;
  /// The values in one sample.
  int64_t inputs;
  /// The classes if the task is multiclass, and otherwise the targets per sample.
  int64_t outputs;
  /// For a model that takes ids: the highest of each input column, in any of the data, plus 1.
  std::vector<int64_t> id_counts{};
  /// Unless the task is multiclass: the mean of the training targets.
  double target_mean = 0;
  /// Where it will train. A model is made on the CPU, and the trainer moves it there.
  c10::Device device = c10::kCPU;
  TargetMeaning targets{};
  /// For a model that takes ids: whether id 0 of each column stands for any that training has not seen.
  bool zero_is_unknown = false;
  /// With two classes: which is the positive one, and above what probability it is predicted.
  int64_t positive_class = 1;
  double threshold = 0.5;
  /// What a sample of each class weighs in the loss, if not 1. For a binary task: each target's of 0, then each one's
  /// of 1.
  std::vector<double> class_weights{};
  /// For a label per token or pixel: one sample's shape of labels. The model then returns `[N, classes, ...]`, and the
  /// label -100 is left out.
  std::vector<int64_t> label_shape{};
  /// False if there are none, or if they go as they are to a loss of the model's own. `outputs` is then `inputs`.
  bool has_targets = true;
  /// For rows of varying length: the input that is 0 at the padding, and whether batches are cut to their rows'
  /// lengths.
  std::string mask{};
  bool cuts_padding = false;
  /// For a model that embeds categories: as in `TabularOptions`. It is empty if the data is no table.
  std::vector<std::vector<int64_t>> category_rows{};
};

}  // namespace kindling::trainer
