#include <kindling/apps/trainer/registry.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/apps/trainer/detail/array_reader.hpp>
#include <kindling/apps/trainer/detail/built_in.hpp>
#include <kindling/apps/trainer/detail/csv_source.hpp>
#include <kindling/apps/trainer/detail/image_source.hpp>
#include <kindling/apps/trainer/detail/pretrained_models.hpp>
#include <kindling/models/cnn.hpp>
#include <kindling/models/mlp.hpp>
#include <kindling/models/recommender.hpp>

namespace kindling::trainer {
namespace {

using Sizes = std::vector<int64_t>;

Rule layer_size() { return {.at_least = 1, .at_most = 1'000'000}; }

ModelFactory read_mlp(Section& section) {
  const auto hidden = section.get<Sizes>("hidden", {64, 64}, "The widths of the hidden layers.", layer_size());
  const auto activation = section.choice<Activation>("activation",
                                                     {{"relu", Activation::relu},
                                                      {"tanh", Activation::tanh},
                                                      {"sigmoid", Activation::sigmoid},
                                                      {"gelu", Activation::gelu}},
                                                     "What follows each hidden layer.");
  const auto dropout =
      section.get("dropout", 0.0, "The probability of dropout after each activation.", {.at_least = 0, .below = 1});
  return [=](const Task& task) { return mlp({task.inputs, hidden, task.outputs, activation, dropout}); };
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
    Sizes shape = task.input_shape;
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    if (shape.size() != 3) {
      throw InputError("a cnn needs images, [channels, height, width] or [height, width], but a sample has shape ",
                       at::IntArrayRef(shape));
    }
    if (shape[2] <= 4 && shape[0] > 4) {
      throw InputError("a sample of shape ", at::IntArrayRef(shape),
                       " looks like [height, width, channels], but a cnn takes the ",
                       "channels first; save the images as numpy's transpose(0, 3, 1, 2) gives them");
    }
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
    const double share = std::clamp(task.target_mean, 1e-6, 1 - 1e-6);
    const double mean = task.kind == TaskKind::binary ? std::log(share / (1 - share)) : task.target_mean;
    Model model = recommender({task.id_counts[0], task.id_counts[1], options.factors, mean, options.deviation});
    // No training row has that id, so it keeps these zeros, and gets the mean plus the other's bias.
    for (const auto& table : task.zero_is_unknown ? model.parameters() : NamedTensors())
      table.tensor.detach()[0].zero_();
    return model;
  };
  return {make, /*ids=*/true};
}

void add_losses(Catalogue<LossChoice>& losses) {
  const auto add = [&](const char* type, const char* summary, const LossChoice& choice) {
    losses.add(type, summary, [choice](Section&) { return choice; });
  };
  add("mse", "Mean squared error.", {loss::mse});
  add("l1", "Mean absolute error.", {loss::l1});
  add("huber", "Squared error up to 1, and absolute error beyond.", {loss::huber});
  add("cross_entropy", "Classification, with one label per row, counted from 0.",
      {loss::cross_entropy, TaskKind::multiclass, loss::weighted_cross_entropy});
  add("bce", "Classification, with one or more targets of 0 or 1 per row.",
      {loss::bce, TaskKind::binary, loss::weighted_bce});
}

}  // namespace

Registry::Registry() {
  detail::add_data_sources(data);
  detail::add_csv_source(*this);
  detail::add_array_reader(*this);
  detail::add_image_source(*this);
  models.add("mlp", "A multilayer perceptron over the flattened input.", read_mlp);
  models.add("cnn", "A small convolutional network for images.", read_cnn);
  models.add("recommender", "Factors and biases of users and items, around the mean rating.", read_recommender);
  detail::add_resnet_and_torchscript(models);
  add_losses(losses);
  detail::add_optimizers(optimizers);
  detail::add_schedules(schedules);
  detail::add_metric_types(metrics);
  detail::add_handlers(handlers);
  detail::add_loggers(handlers);
}

}  // namespace kindling::trainer
