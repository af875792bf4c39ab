// Stands in for the fused steps when Highway is not found.
#include <kindling/engine/fused/dense_step.hpp>

namespace kindling {

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<FusedStep> dense_step(DenseStack /*stack*/, const LossFunction& /*loss*/, Update& /*update*/) {
  throw NotFused("Kindling was built without Highway");
}

}  // namespace kindling
