#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

// The layout of a tokenizer.json, in the formats 1.0 and 2.0.
namespace kindling::detail {

/// The component under `key`, or those that it lists under `list` if it is a Sequence.
[[nodiscard]] std::vector<const nlohmann::json*> tokenizer_components(const nlohmann::json& file, const char* key,
                                                                      const char* list);
[[nodiscard]] std::string tokenizer_model_type(const nlohmann::json& model);
/// A component's "pattern", for a `Pattern`. `is_exact` is as in `Tokenizer::Reading`.
[[nodiscard]] std::string expression_of(const nlohmann::json& pattern, bool is_exact = true);

[[noreturn]] void refuse_component(const char* role, const std::string& type);

/// Throws an InputError for a format, a key or a template that Kindling does not know, as it could change the ids.
void require_known_layout(const nlohmann::json& file);

}  // namespace kindling::detail
