// Stands in for recommender_step.cpp when Highway is not found.
#include <kindling/models/detail/recommender_step.hpp>

namespace kindling::detail {

std::unique_ptr<FusedStep> recommender_step(const std::vector<at::Tensor>& /*tables*/, const at::Tensor& /*mean*/,
                                            const LossFunction& /*loss*/, Update& /*update*/) {
  throw NotFused("Kindling was built without Highway");
}

}  // namespace kindling::detail
