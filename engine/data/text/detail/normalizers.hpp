#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace kindling::detail {

using Normalizer = std::function<std::string(std::string_view)>;

/// Appends the steps of one normalizer of a tokenizer.json.
void add_normalizers(const nlohmann::json& part, std::vector<Normalizer>& steps);

}  // namespace kindling::detail
