#include <kindling/engine/data/images/augment.hpp>

#include "support/all_handlers.hpp"

namespace test {

TEST_CASE("a view of rows reaches the device, resident or streamed, and is augmented there", "[accelerator]") {
  const at::Device device = accelerator();
  const auto placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  const at::Tensor images = at::randn({9, 2, 4, 5}, seeded(1));
  const at::Tensor rows = labels({8, 0, 3, 5, 6});
  const kd::Transform transform = kd::augment::compose(
      {kd::augment::random_crop(1), kd::augment::random_flip(), kd::augment::normalize({1, 2}, {2, 4})});
  const auto seen = [&](const kd::Column& column, at::Device where) {
    kd::Loader loader(
        kd::Dataset{column},
        {.batch_size = 2, .shuffle = true, .device = where, .transform = transform, .placement = placement});
    std::vector<at::Tensor> batches;
    {
      const kd::SyncGuard guard({kd::OnStall::raise, device});
      for (const kd::Batch& batch : loader) batches.push_back(batch["input"]);
    }
    return numbers_in(at::cat(batches));
  };
  CHECK(seen({.name = "input", .values = images, .subset = rows}, device) ==
        seen({"input", images.index_select(0, rows)}, at::kCPU));
}

}  // namespace test
