#include <kindling/engine/kernels/cpu/detail/entries.hpp>

namespace kindling::detail::kernels {

const Entries& all_entries() {
  static const Entries all = [] {
    Entries joined;
    for (const Entries& part : {activation_entries(), attention_entries(), batch_norm_entries(), convolution_entries(),
                                cross_entropy_entries(), dropout_entries(), pooling_entries(), product_entries(),
                                row_norm_entries(), sum_entries(), update_entries()})
      joined.insert(joined.end(), part.begin(), part.end());
    return joined;
  }();
  return all;
}

}  // namespace kindling::detail::kernels
