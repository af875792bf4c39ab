#pragma once

#include <filesystem>
#include <map>
#include <string>

// The files that transformers saves for a tokenizer. A path names the tokenizer.json, or its folder.
namespace kindling::detail {

[[nodiscard]] std::filesystem::path tokenizer_path(const std::filesystem::path& path);
[[nodiscard]] std::string read_tokenizer_file(const std::filesystem::path& file);

/// Entries such as "eos_token", from tokenizer_config.json or else from special_tokens_map.json.
[[nodiscard]] std::map<std::string, std::string> special_tokens_beside(const std::filesystem::path& path);
/// From chat_template.jinja or else from tokenizer_config.json, with "\n" for each line break. Throws if there is none.
[[nodiscard]] std::string chat_template_beside(const std::filesystem::path& path);

}  // namespace kindling::detail
