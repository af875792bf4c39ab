#include <kindling/handlers/detail/mlflow_input.hpp>

#include <algorithm>
#include <charconv>

#include <kindling/engine/io/detail/checksum.hpp>
#include <kindling/engine/io/detail/environment.hpp>
#include <kindling/handlers/detail/log_names.hpp>

namespace kindling::detail {
namespace {

bool is_control(unsigned char byte) { return byte < ' ' || byte == 0x7f; }

bool is_plain(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
         letter == '_' || letter == '-' || letter == '.';
}

std::string hex_escape(char mark, unsigned char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {mark, digits[byte >> 4], digits[byte & 15]};
}

std::string percent_decoded(const std::string& text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(&text[at + 1], &text[at + 3], byte, 16).ptr == &text[at + 3];
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

std::string mlflow_variable(const std::string& suffix) {
  const std::string name = "MLFLOW_" + suffix;
  std::string value = environment_variable(name.c_str()).value_or("");
  if (std::ranges::any_of(value, is_control))
    throw InputError(name, " holds a line break or another control character");
  return value;
}

}  // namespace

HttpServer mlflow_server(const MlflowOptions& options) {
  const std::string uri = options.uri.empty() ? mlflow_variable("TRACKING_URI") : options.uri;
  if (uri.empty()) throw InputError("MLflow needs a server: give its uri, or set MLFLOW_TRACKING_URI");
  if (!uri.starts_with("http://") && !uri.starts_with("https://")) {
    throw InputError("the MLflow uri must begin with http:// or https://; ",
                     "to log to a folder or a database, serve it with `mlflow server`");
  }
  if (options.timeout.count() < 1 || options.timeout > std::chrono::hours(24))
    throw InputError("the MLflow timeout must be from 1 ms to 24 hours, not ", options.timeout.count(), " ms");

  const size_t scheme_end = uri.find("//") + 2;
  const size_t at = uri.rfind('@');
  const bool has_user = at != std::string::npos;
  if ((has_user && at > uri.find('/', scheme_end)) || uri.find_first_of("?# ") != std::string::npos ||
      std::ranges::any_of(uri, is_control)) {
    throw InputError("the MLflow uri must be http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], ",
                     "with special characters in its parts percent-encoded");
  }
  std::string place = uri.substr(has_user ? at + 1 : scheme_end);
  if (place.empty() || place.front() == '/' || place.front() == ':') throw InputError("the MLflow uri names no host");
  while (place.ends_with('/')) place.pop_back();

  HttpServer server{.url = uri.substr(0, scheme_end) + place,
                    .user = mlflow_variable("TRACKING_USERNAME"),
                    .password = mlflow_variable("TRACKING_PASSWORD"),
                    .token = mlflow_variable("TRACKING_TOKEN"),
                    .certificates = mlflow_variable("TRACKING_SERVER_CERT_PATH"),
                    .timeout = options.timeout};
  if (const std::string workspace = mlflow_variable("WORKSPACE"); !workspace.empty())
    server.header = "X-MLFLOW-WORKSPACE: " + workspace;
  if (has_user) {
    const size_t colon = std::min(uri.find(':', scheme_end), at);
    server.user = percent_decoded(uri.substr(scheme_end, colon - scheme_end));
    if (colon < at) server.password = percent_decoded(uri.substr(colon + 1, at - colon - 1));
  }
  return server;
}

std::string mlflow_key(const std::string& name) {
  std::string key;
  for (size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    // A key must also be a relative path in normal form, with no part that is empty, "." or "..".
    const bool opens_part = key.empty() || key.back() == '/';
    const bool is_last = at + 1 == name.size();
    const bool bends_path =
        letter == '/' ? opens_part || is_last
                      : letter == '.' && opens_part && (is_last || name[at + 1] == '.' || name[at + 1] == '/');
    if (!bends_path && (is_plain(letter) || letter == ' ' || letter == '/')) {
      key += letter;
    } else {
      key += letter == '@' ? "_at_" : hex_escape('_', letter);
    }
  }
  constexpr size_t longest = 250;
  if (key.size() <= longest) return key.empty() ? "_" : key;
  const std::string checksum = c10::str('_', crc32c(name));
  return key.substr(0, longest - checksum.size()) + checksum;
}

std::string mlflow_value(const std::string& text, size_t most_bytes) {
  std::string value = valid_utf8(text);
  for (size_t found = 0; (found = value.find("://", found)) < most_bytes;) {
    found += 3;
    const size_t at = value.substr(found, value.find_first_of("/ \"\n", found) - found).rfind('@');
    if (at != std::string::npos) value.erase(found, at + 1);
  }
  size_t size = std::min(value.size(), most_bytes);
  while ((static_cast<uint8_t>(value[size]) & 0xc0) == 0x80) --size;  // Not within a character.
  value.resize(size);
  return value;
}

std::string percent_encoded(const std::string& text) {
  std::string encoded;
  for (const char letter : text) encoded += is_plain(letter) ? std::string(1, letter) : hex_escape('%', letter);
  return encoded;
}

}  // namespace kindling::detail
