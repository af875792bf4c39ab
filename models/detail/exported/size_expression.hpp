#pragma once

#include <map>
#include <string>
#include <string_view>

namespace kindling::detail::pt2 {

/// Symbols such as "s31", and sizes of inputs under the names that `size_name` gives them.
using SizeValues = std::map<std::string, double, std::less<>>;

[[nodiscard]] std::string size_name(std::string_view input, size_t dimension);

/// Evaluates either of the archive's two notations: SymPy's `Mul(Integer(2), Symbol('s6', integer=True))`, or Python's
/// `(L['x'].size()[0] % 2) == 0`. True is 1. The result is NaN if the text has anything that is not known.
[[nodiscard]] double evaluate_sizes(std::string_view text, const SizeValues& values);

}  // namespace kindling::detail::pt2
