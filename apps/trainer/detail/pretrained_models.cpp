#include <kindling/apps/trainer/detail/pretrained_models.hpp>

#include <algorithm>

#include <kindling/apps/trainer/detail/starting_weights.hpp>
#include <kindling/models/resnet.hpp>
#include <kindling/models/torchscript.hpp>

namespace kindling::trainer::detail {
namespace {

std::vector<int64_t> resnet_image_shape(const Task& task) {
  std::vector<int64_t> shape = task.input_shape;
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  if (shape.size() != 3) {
    throw InputError("a resnet needs images, [channels, height, width] or [height, width], but a sample has shape ",
                     at::IntArrayRef(shape));
  }
  if (shape[2] <= 4 && shape[0] > 4) {
    throw InputError("a sample of shape ", at::IntArrayRef(shape),
                     " looks like [height, width, channels], but a resnet takes the channels first; save the images "
                     "as numpy's transpose(0, 3, 1, 2) gives them");
  }
  return shape;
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
    const auto shape = resnet_image_shape(task);
    const ResNetStem by_size = std::max(shape[1], shape[2]) <= 64 ? ResNetStem::small : ResNetStem::standard;
    return resnet({depth, shape[0], task.outputs, stem.value_or(by_size)});
  };
}

ModelChoice read_torchscript(Section& section) {
  const auto path = section.required<std::filesystem::path>(
      "path", "A file from torch.jit.script(model).save(path). It is code, so take only one that you trust.");
  ModelChoice choice([path](const Task& task) {
    const Model script = torchscript(path);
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

void add_resnet_and_torchscript(Catalogue<ModelChoice>& models) {
  models.add("resnet", "A residual network for images, with torchvision's tensor names.", read_resnet);
  models.add("torchscript", "A module that was written and scripted in Python.", read_torchscript);
}

}  // namespace kindling::trainer::detail
