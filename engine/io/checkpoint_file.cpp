#include <kindling/engine/io/checkpoint_file.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

#include <nlohmann/json.hpp>

#include <kindling/engine/io/detail/checksum.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling {
namespace {

constexpr const char* format_key = "kindling_checkpoint";

// Later formats keep this definition, so that a newer file can be told from a damaged one.
std::string checksum_of(const Safetensors& content, detail::Checksum checksum = detail::Checksum()) {
  for (const auto& [key, text] : content.metadata) {
    if (key == "checksum") continue;
    checksum.add(key);
    checksum.add(text);
  }
  std::vector<NamedTensor> tensors(content.tensors.begin(), content.tensors.end());
  std::ranges::sort(tensors, {}, &NamedTensor::name);
  for (const auto& [name, tensor] : tensors) {
    checksum.add(name);
    checksum.add(tensor);
  }
  return checksum.text();
}

bool is_utf8(const std::string& text) {
  using Handler = nlohmann::json::error_handler_t;
  const nlohmann::json value = text;
  return value.dump(-1, ' ', false, Handler::ignore) == value.dump(-1, ' ', false, Handler::replace);
}

// JSON has no NaN, no infinity, and no text but UTF-8.
nlohmann::json encode_scalar(const StateDict::Scalar& value) {
  if (const auto* number = std::get_if<double>(&value); number != nullptr && !std::isfinite(*number))
    return {{"float", std::isnan(*number) ? "nan" : (*number > 0 ? "inf" : "-inf")}};
  if (const auto* text = std::get_if<std::string>(&value); text != nullptr && !is_utf8(*text))
    return {{"bytes", std::vector<uint8_t>(text->begin(), text->end())}};
  return std::visit([](const auto& plain) { return nlohmann::json(plain); }, value);
}

StateDict::Scalar decode_scalar(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (value.contains("bytes")) {
    const auto bytes = value["bytes"].get<std::vector<uint8_t>>();
    return std::string(bytes.begin(), bytes.end());
  }
  const nlohmann::json& word = value.at("float");
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::numeric_limits<double>::infinity() * (word == "inf" ? 1 : -1);
}

// A safetensors file keeps no order, and a StateDict's tensors have one.
StateDict decode_state(const Safetensors& content) {
  const auto state = nlohmann::json::parse(content.metadata.at("state"));
  NamedTensors tensors;
  for (const auto& name : state.at("tensors")) tensors.add(name, content.tensors[name.get<std::string>()]);
  StateDict result(std::move(tensors));
  for (const auto& [name, value] : state.at("values").items()) result.set(name, decode_scalar(value));
  return result;
}

Safetensors encode_state(const StateDict& state) {
  nlohmann::json described{{"tensors", nlohmann::json::array()}, {"values", nlohmann::json::object()}};
  for (const auto& [name, value] : state.values()) described["values"][name] = encode_scalar(value);
  Safetensors content;
  for (const auto& [name, tensor] : state.tensors()) {
    described["tensors"].push_back(name);
    content.tensors.add(name, tensor.cpu().contiguous());
  }
  content.metadata = {{format_key, std::to_string(checkpoint_format)}, {"state", described.dump()}};
  return content;
}

}  // namespace

std::string detail::encode_checkpoint(const StateDict& state) { return encode_safetensors(encode_state(state)); }
StateDict detail::decode_checkpoint(std::string_view bytes) { return decode_state(decode_safetensors(bytes)); }

void write_checkpoint(const std::filesystem::path& path, const StateDict& state) {
  Safetensors content = encode_state(state);
  // Training goes on meanwhile, and needs the other threads.
  content.metadata["checksum"] = checksum_of(content, detail::Checksum(/*has_one_thread=*/true));
  write_safetensors(path, content);
}

StateDict read_checkpoint(const std::filesystem::path& path) {
  if (!std::ifstream(path)) {
    const std::string cause = detail::system_error_text();
    throw InputError("cannot open ", path.string(), ": ", cause);
  }
  Safetensors content;
  try {
    content = read_safetensors(path);
  } catch (const InputError& error) {
    throw DamagedCheckpoint(error.what());
  }
  if (!content.metadata.contains(format_key) || !content.metadata.contains("checksum"))
    throw DamagedCheckpoint(path.string(), ": it is a safetensors file, but no Kindling checkpoint");
  if (content.metadata["checksum"] != checksum_of(content))
    throw DamagedCheckpoint(path.string(), ": its content does not match its checksum");
  if (content.metadata[format_key] != std::to_string(checkpoint_format)) {
    throw InputError(path.string(), " has checkpoint format ", content.metadata[format_key],
                     ", and this Kindling reads up to format ", checkpoint_format, "; use a newer one");
  }
  try {
    return decode_state(content);
  } catch (const std::exception& error) {
    throw DamagedCheckpoint(path.string(), ": its state cannot be read: ", error.what());
  }
}

}  // namespace kindling
