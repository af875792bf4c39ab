#pragma once

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/base/value.hpp>

namespace kindling::detail {

/// A number, or nested lists of them.
nlohmann::ordered_json as_json(const Value& value);

}  // namespace kindling::detail
