// Stands in for the fused CPU step when Highway is not found.
#include <kindling/engine/fused/detail/dense_steps.hpp>

namespace kindling {

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<FusedStep> detail::cpu_dense_step(DenseStack /*stack*/, const LossFunction& /*loss*/,
                                                  Update& /*update*/) {
  throw NotFused("Kindling was built without Highway");
}

}  // namespace kindling
