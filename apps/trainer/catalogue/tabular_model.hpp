#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// The model type "tabular", with the way in which it is trained by default.
ModelChoice read_tabular(Section& section);

}  // namespace kindling::trainer::detail
