#pragma once

#include <functional>
#include <string>

#include <kindling/models/detail/exported/arguments.hpp>

namespace kindling::detail::pt2 {

/// The Python function of that name, such as `_operator.floordiv`, for a graph's arithmetic on sizes. It replaces the
/// `arguments` numbers on the stack with its result. Null if there is no such function.
[[nodiscard]] std::function<void(Stack&)> scalar_operator(const std::string& target, size_t arguments);

}  // namespace kindling::detail::pt2
