#include <kindling/apps/trainer/job/job_data.hpp>

#include <kindling/engine/data/images/image_folder.hpp>

namespace kindling::trainer::detail {

JobData::JobData(const Recipe& recipe, Splits splits)
    : recipe_(&recipe),
      splits_(std::move(splits)),
      for_training_(recipe.images.use([this](const ImageKeys& keys) { return keys.for_training(splits_); })),
      for_evaluation_(recipe.images.value.for_evaluation(splits_.task)) {}

Loader JobData::training_loader() const {
  return recipe_->batch_size.use([&](int64_t size) {
    return Loader(with_whole_images(splits_.train), {.batch_size = size,
                                                     .shuffle = recipe_->shuffle,
                                                     .seed = recipe_->seed,
                                                     .drop_last = recipe_->drop_last,
                                                     .device = task().device,
                                                     .transform = for_training_,
                                                     .placement = recipe_->placement,
                                                     .mask = task().cuts_padding ? task().mask : "",
                                                     .max_lengths = max_lengths_,
                                                     .shuffles_blocks = recipe_->shuffles_blocks});
  });
}

Loader JobData::evaluation_loader(const Dataset& rows) const {
  return Loader(kindling::detail::without_whole_images(rows), {.batch_size = recipe_->eval_batch_size,
                                                               .device = task().device,
                                                               .transform = for_evaluation_,
                                                               .placement = recipe_->placement,
                                                               .mask = task().cuts_padding ? task().mask : "",
                                                               .max_lengths = max_lengths_});
}

}  // namespace kindling::trainer::detail
