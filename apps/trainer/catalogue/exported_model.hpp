#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// The model type "exported".
ModelChoice read_exported(Section& section);

}  // namespace kindling::trainer::detail
