// Stands in for tabular_step.cpp when Highway is not found.
#include <kindling/models/detail/tabular_step.hpp>

namespace kindling::detail {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps them.
std::unique_ptr<FusedStep> tabular_step(TabularParts /*parts*/,
                                        std::function<std::optional<TabularNoise>(int64_t)> /*draw*/,
                                        const LossFunction& /*loss*/, Update& /*update*/) {
  throw NotFused("Kindling was built without Highway");
}

at::Tensor tabular_prediction(const TabularParts& /*parts*/, const at::Tensor& /*input*/) { return {}; }

}  // namespace kindling::detail
