#include <kindling/engine/data/text/detail/tokenizer_folder.hpp>

#include <nlohmann/json.hpp>

#include <kindling/engine/data/text/detail/text_files.hpp>
#include <kindling/engine/data/text/tokenizer.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {
namespace {

nlohmann::json config_beside(const std::filesystem::path& path, const char* name) {
  const std::filesystem::path file = tokenizer_path(path).parent_path() / name;
  if (!std::filesystem::exists(file)) return nlohmann::json::object();
  auto config = nlohmann::json::parse(read_tokenizer_file(file), nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) throw InputError(file.string(), ": it is not a JSON object");
  return config;
}

}  // namespace

std::filesystem::path tokenizer_path(const std::filesystem::path& path) {
  return std::filesystem::is_directory(path) ? path / "tokenizer.json" : path;
}

std::string read_tokenizer_file(const std::filesystem::path& file) {
  return unicode_text(InputFile(file).read_rest(Tokenizer::max_file_bytes), file);
}

std::map<std::string, std::string> special_tokens_beside(const std::filesystem::path& path) {
  std::map<std::string, std::string> tokens;
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    for (const nlohmann::json config = config_beside(path, name); const auto& [key, entry] : config.items()) {
      const nlohmann::json& token = entry.contains("content") ? entry["content"] : entry;
      if (key.ends_with("_token") && token.is_string()) tokens.emplace(key, token);
    }
  }
  return tokens;
}

std::string chat_template_beside(const std::filesystem::path& path) {
  const std::filesystem::path file = tokenizer_path(path).parent_path() / "chat_template.jinja";
  if (std::filesystem::exists(file)) return with_plain_line_breaks(read_tokenizer_file(file));
  nlohmann::json config = config_beside(path, "tokenizer_config.json");
  // It is one text, or a list of named ones.
  for (const nlohmann::json& each : config["chat_template"]) {
    const bool is_usual = each.contains("name") && each["name"] == "default" && each.contains("template");
    if (const nlohmann::json& source = is_usual ? each["template"] : each; source.is_string())
      return with_plain_line_breaks(source.get<std::string>());
  }
  throw InputError("the tokenizer has no chat template; take that of a model for chats, or give it one as ",
                   "tokenizer.chat_template in Python or as a file chat_template.jinja");
}

}  // namespace kindling::detail
