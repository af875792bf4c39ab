#pragma once

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// Adds the types "resnet" and "torchscript".
void add_resnet_and_torchscript(Catalogue<ModelChoice>& models);

}  // namespace kindling::trainer::detail
