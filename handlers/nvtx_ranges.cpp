#include <kindling/handlers/nvtx_ranges.hpp>

#include <kindling/engine/device/detail/backend.hpp>

namespace kindling {
namespace {

class RangeObserver final : public Observer {
  void enter(const Engine& /*engine*/, const Activity& activity) override {
    detail::backend()->push_range(activity.describe());
  }
  void leave(const Engine& /*engine*/, const Activity& /*activity*/, bool /*failed*/) override {
    detail::backend()->pop_range();
  }
};

}  // namespace

NvtxRanges::NvtxRanges() {
  if (!detail::backend()->has_ranges())
    throw InputError("NVTX ranges need a Kindling that is built against a CUDA LibTorch");
}

void NvtxRanges::attach(Engine& engine) { engine.observe(std::make_shared<RangeObserver>()); }

}  // namespace kindling
