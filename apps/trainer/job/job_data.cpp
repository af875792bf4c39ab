#include <kindling/apps/trainer/job/job_data.hpp>

namespace kindling::trainer::detail {

JobData::JobData(const Recipe& recipe, Splits splits)
    : recipe_(&recipe), splits_(std::move(splits)), transforms_(recipe.transforms(splits_.task)) {}

Loader JobData::training_loader() const {
  return recipe_->batch_size.use([&](int64_t size) {
    return Loader(splits_.train, {.batch_size = size,
                                  .shuffle = recipe_->shuffle,
                                  .seed = recipe_->seed,
                                  .drop_last = recipe_->drop_last,
                                  .device = task().device,
                                  .transform = transforms_.train,
                                  .placement = recipe_->placement,
                                  .mask = task().cuts_padding ? task().mask : "",
                                  .max_lengths = max_lengths_});
  });
}

Loader JobData::evaluation_loader(const Dataset& rows) const {
  return Loader(rows, {.batch_size = recipe_->eval_batch_size,
                       .device = task().device,
                       .transform = transforms_.evaluation,
                       .placement = recipe_->placement,
                       .mask = task().cuts_padding ? task().mask : "",
                       .max_lengths = max_lengths_});
}

}  // namespace kindling::trainer::detail
