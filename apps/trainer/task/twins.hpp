#pragma once

#include <kindling/apps/trainer/task/splits.hpp>

namespace kindling::trainer::detail {

/// Says how many held-out rows have a twin in training, with the same inputs and targets: in a note, or in a warning if
/// that can make the scores too good. Data that is memory-mapped is not searched.
void note_twins(Splits& splits);

}  // namespace kindling::trainer::detail
