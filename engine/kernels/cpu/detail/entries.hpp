#pragma once

#include <kindling/engine/kernels/cpu/detail/table.hpp>

// The parts of the table. Each is in the source file of its name.
namespace kindling::detail::kernels {

Entries activation_entries();
Entries attention_entries();
Entries batch_norm_entries();
Entries convolution_entries();
Entries cross_entropy_entries();
Entries dropout_entries();
Entries pooling_entries();
Entries product_entries();
Entries row_norm_entries();
Entries sum_entries();
Entries update_entries();

}  // namespace kindling::detail::kernels
