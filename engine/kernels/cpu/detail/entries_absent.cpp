// Stands in for Kindling's own kernels when Highway is not found.
#include <kindling/engine/kernels/cpu/detail/table.hpp>

namespace kindling::detail::kernels {

const Entries& all_entries() {
  static const Entries none;
  return none;
}

}  // namespace kindling::detail::kernels
