// The config's models and losses.
#include <algorithm>
#include <cmath>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/catalogue/exported_model.hpp>
#include <kindling/apps/trainer/catalogue/room.hpp>
#include <kindling/apps/trainer/catalogue/tabular_model.hpp>
#include <kindling/apps/trainer/config/starting_weights.hpp>
#include <kindling/apps/trainer/task/image_transforms.hpp>
#include <kindling/models/cnn.hpp>
#include <kindling/models/mlp.hpp>
#include <kindling/models/recommender.hpp>
#include <kindling/models/resnet.hpp>
#include <kindling/models/torchscript.hpp>

namespace kindling::trainer::detail {
namespace {

using Sizes = std::vector<int64_t>;

Rule layer_size() { return {.at_least = 1, .at_most = 1'000'000}; }

ModelFactory read_mlp(Section& section) {
  const auto hidden = section.get<Sizes>("hidden", {64, 64}, "The widths of the hidden layers.", layer_size());
  const auto activation = section.choice<Activation>("activation",
                                                     {{"relu", Activation::relu},
                                                      {"tanh", Activation::tanh},
                                                      {"sigmoid", Activation::sigmoid},
                                                      {"gelu", Activation::gelu},
                                                      {"silu", Activation::silu}},
                                                     "What follows each hidden layer.");
  const auto dropout =
      section.get("dropout", 0.0, "The probability of dropout after each activation.", {.at_least = 0, .below = 1});
  return [=](const Task& task) {
    require_room_for_weights(weights_between(task.inputs, hidden, task.outputs));
    return mlp({task.inputs, hidden, task.outputs, activation, dropout});
  };
}

ModelFactory read_cnn(Section& section) {
  const CnnOptions defaults{};
  const auto channels = section.get("channels", defaults.channels,
                                    "For each: a 3x3 convolution, BatchNorm, ReLU and 2x2 max-pooling.", layer_size());
  const auto hidden =
      section.get("hidden", defaults.hidden, "The widths of the dense layers that follow.", layer_size());
  const auto dropout = section.get("dropout", defaults.dropout, "The probability of dropout after each of those.",
                                   {.at_least = 0, .below = 1});
  return [=](const Task& task) {
    const Sizes shape = image_shape(task, "a cnn");
    require_room_for_weights(9 * weights_between(shape[0], channels, 0) + weights_between(1, hidden, task.outputs));
    return cnn({{shape[0], shape[1], shape[2]}, channels, hidden, task.outputs, dropout});
  };
}

ModelChoice read_recommender(Section& section) {
  RecommenderOptions options{};
  options.factors = section.get("factors", options.factors, "The length of each user's and each item's vector.",
                                {.at_least = 1, .at_most = 4096});
  options.deviation = section.get("deviation", options.deviation,
                                  "The standard deviation of the factors' first values.", {.at_least = 0});
  const auto make = [options](const Task& task) {
    if (task.inputs != 2 || task.outputs != 1 || task.kind == TaskKind::multiclass) {
      throw InputError("a recommender takes two integer columns, the user and the item, and one rating per row");
    }
    require_room_for_weights(static_cast<double>((task.id_counts[0] + task.id_counts[1]) * options.factors));
    const double share = std::clamp(task.target_mean, 1e-6, 1 - 1e-6);
    const double mean = task.kind == TaskKind::binary ? std::log(share / (1 - share)) : task.target_mean;
    Model model = recommender({task.id_counts[0], task.id_counts[1], options.factors, mean, options.deviation});
    // No training row has that id, so it keeps these zeros, and gets the mean plus the other's bias.
    for (const auto& table : task.zero_is_unknown ? model.parameters() : NamedTensors())
      table.tensor.detach()[0].zero_();
    return model;
  };
  ModelChoice choice(make);
  choice.takes_ids = true;
  return choice;
}

ModelFactory read_resnet(Section& section) {
  const auto depth = section.get<int64_t>("depth", 18, "18, 34 or 50.", {.at_least = 18, .at_most = 50});
  auto stem = section.choice<std::optional<ResNetStem>>(
      "stem", {{"auto", std::nullopt}, {"standard", ResNetStem::standard}, {"small", ResNetStem::small}},
      "standard is a 7x7 convolution and max-pooling; small is a 3x3 convolution. auto takes small for images of up to "
      "64 pixels a side, unless there are weights.");
  // The key decides and not the file, so that the model can be made again from the run's folder alone.
  if (weights_key(section) && !stem) stem = ResNetStem::standard;
  return [depth, stem](const Task& task) {
    const auto shape = image_shape(task, "a resnet");
    const ResNetStem by_size = std::max(shape[1], shape[2]) <= 64 ? ResNetStem::small : ResNetStem::standard;
    return resnet({depth, shape[0], task.outputs, stem.value_or(by_size)});
  };
}

ModelChoice read_torchscript(Section& section) {
  const auto path = section.required<std::filesystem::path>(
      "path", "A file from torch.jit.script(model).save(path). It is code, so take only one that you trust.");
  ModelChoice choice([path, options = import_keys(section)](const Task& task) {
    const Model script = torchscript(path, options);
    // Unlike the other models, it was not made to fit the data.
    const auto checked = [script, outputs = task.outputs](const Batch& batch) {
      at::Tensor prediction = script(batch);
      const int64_t rows = batch["input"].size(0);
      if (prediction.dim() == 1 && outputs == 1) prediction = prediction.unsqueeze(1);
      if (prediction.dim() < 2 || prediction.size(0) != rows || prediction.numel() != rows * outputs) {
        throw InputError("the script returns shape ", prediction.sizes(), ", but the data needs [", rows, ", ", outputs,
                         ']');
      }
      return prediction;
    };
    return Model(checked, script.module());
  });
  choice.source_file = path;
  return choice;
}

}  // namespace

void add_models(Catalogue<ModelChoice>& models) {
  models.add("mlp", "A multilayer perceptron over the flattened input.", read_mlp);
  models.add("tabular",
             "An ensemble of small networks for tables. It has its own defaults for optimizer, schedule and train.",
             read_tabular);
  models.add("cnn", "A small convolutional network for images.", read_cnn);
  models.add("recommender", "Factors and biases of users and items, around the mean rating.", read_recommender);
  models.add("resnet", "A residual network for images, with torchvision's tensor names.", read_resnet);
  models.add("exported", "Any PyTorch model, as torch.export has saved it.", read_exported);
  models.add("torchscript", "A module that was scripted with a PyTorch older than 2.16.", read_torchscript);
}

void add_losses(Catalogue<LossChoice>& losses) {
  const auto add = [&](const char* type, const char* summary, const LossChoice& choice) {
    losses.add(type, summary, [choice](Section&) { return choice; });
  };
  add("mse", "Mean squared error.", {loss::mse});
  add("l1", "Mean absolute error.", {loss::l1});
  add("huber", "Squared error up to 1, and absolute error beyond.", {loss::huber});
  losses.add(
      "cross_entropy", "Classification, with one label per row, token or pixel, counted from 0.", [](Section& section) {
        const double share =
            section.get("label_smoothing", 0.0,
                        "The share of each label's probability that is spread over all classes, such as 0.1.",
                        {.at_least = 0, .below = 1});
        return LossChoice{share > 0 ? loss::smoothed_cross_entropy(share) : kindling::detail::cross_entropy_of_all,
                          TaskKind::multiclass, [share](at::Tensor weights) {
                            return loss::smoothed_cross_entropy(share, std::move(weights));
                          }};
      });
  add("bce", "Classification, with one or more targets of 0 or 1 per row.",
      {loss::bce, TaskKind::binary, loss::weighted_bce});
  add("model", "The loss that the model itself returns.", {});
  add("none", "For a step of your own whose model cannot be scored, such as a GAN's. Nothing is validated.", {});
}

}  // namespace kindling::trainer::detail
