#include <kindling/engine/io/safetensors.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <functional>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/from_file.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/safetensors_header.hpp>

namespace kindling {
namespace {

constexpr size_t most_dimensions = 32;

struct DtypeName {
  at::ScalarType dtype;
  std::string_view name;
};

constexpr std::array<DtypeName, 13> dtype_names{{{at::kBool, "BOOL"},
                                                 {at::kByte, "U8"},
                                                 {at::kChar, "I8"},
                                                 {at::kShort, "I16"},
                                                 {at::kUInt16, "U16"},
                                                 {at::kInt, "I32"},
                                                 {at::kUInt32, "U32"},
                                                 {at::kLong, "I64"},
                                                 {at::kUInt64, "U64"},
                                                 {at::kHalf, "F16"},
                                                 {at::kBFloat16, "BF16"},
                                                 {at::kFloat, "F32"},
                                                 {at::kDouble, "F64"}}};

struct HeaderEntry {
  std::string name;
  at::ScalarType dtype;
  std::vector<int64_t> shape;
  std::pair<int64_t, int64_t> offsets;
};

std::vector<int64_t> sizes_in(const nlohmann::json& entry, const char* key, const std::string& name) {
  const auto list = entry.find(key);
  const auto is_size = [](const nlohmann::json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= uint64_t{1} << 62;
  };
  if (list == entry.end() || !list->is_array() || list->size() > most_dimensions ||
      !std::ranges::all_of(*list, is_size)) {
    throw InputError("the ", key, " of \"", name, "\" is not a short list of sizes");
  }
  return *list;
}

HeaderEntry parse_entry(const std::string& name, const nlohmann::json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) throw InputError("\"", name, "\" has no dtype");
  const auto* const type = std::ranges::find(dtype_names, dtype->get<std::string>(), &DtypeName::name);
  if (type == dtype_names.end())
    throw InputError("\"", name, "\" has the unsupported dtype ", dtype->dump().substr(0, 40));
  auto shape = sizes_in(entry, "shape", name);
  const auto offsets = sizes_in(entry, "data_offsets", name);
  const int64_t bytes = detail::checked_bytes(shape, type->dtype);
  if (bytes < 0) throw InputError("the shape ", at::IntArrayRef(shape), " of \"", name, "\" is too large");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    throw InputError("\"", name, "\" needs ", bytes, " bytes, but its offsets are ", at::IntArrayRef(offsets));
  }
  return {name, type->dtype, std::move(shape), {offsets[0], offsets[1]}};
}

// Each has a storage of its own, so that none seems to be a view of another.
at::Tensor tensor_in(const at::Tensor& mapped, size_t offset, at::IntArrayRef shape, at::ScalarType dtype) {
  uint8_t* const start = mapped.data_ptr<uint8_t>() + offset;
  at::Tensor tensor = at::from_blob(start, shape, [mapped](void* /*start*/) {}, dtype);
  if (offset % tensor.element_size() == 0) return tensor;
  const at::Tensor aligned = at::empty(shape, dtype);
  std::copy_n(start, aligned.nbytes(), static_cast<uint8_t*>(aligned.data_ptr()));
  return aligned;
}

// Undefined for a small file, and for one that the system will not map.
at::Tensor mapped_if_large(const std::filesystem::path& path, uint64_t size) try {
  if (size <= detail::most_unmapped_bytes) return {};
  return at::from_file(path.native(), /*shared=*/false, static_cast<int64_t>(size), at::kByte);
} catch (const c10::Error&) {
  return {};
}

// Reads `size` bytes in all, from start to end, through `read`. If they are `mapped` too, tensors stay where they lie.
Safetensors decode(uint64_t size, const std::function<void(void*, size_t)>& read, const at::Tensor& mapped = {}) {
  uint64_t length = 0;
  if (size < sizeof length) throw InputError("it is too short to be a safetensors file");
  read(&length, sizeof length);
  if (length > detail::most_header_bytes)
    throw InputError("it is not a safetensors file: its header would be too long");
  if (length > size - sizeof length) throw InputError("it is truncated in its header");
  std::string text(length, '\0');
  read(text.data(), length);
  detail::check_safetensors_header(text);

  Safetensors content;
  std::vector<HeaderEntry> entries;
  const auto header = nlohmann::json::parse(text);
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      entries.push_back(parse_entry(name, entry));
    } else if (entry.is_object() && std::ranges::all_of(entry, &nlohmann::json::is_string)) {
      entry.get_to(content.metadata);
    } else if (!entry.is_null()) {
      throw InputError("its metadata is not an object of strings");
    }
  }

  std::ranges::stable_sort(entries, {}, &HeaderEntry::offsets);
  int64_t end = 0;
  for (const HeaderEntry& entry : entries) {
    if (entry.offsets.first < end) throw InputError("\"", entry.name, "\" overlaps another tensor");
    if (entry.offsets.first > end) throw InputError("there is a hole before \"", entry.name, "\"");
    end = entry.offsets.second;
  }
  if (const auto held = static_cast<int64_t>(size - sizeof length - length); held != end) {
    throw InputError(held < end ? "it is truncated" : "it is too long", ": its tensors take ", end,
                     " bytes, but it has ", held);
  }
  for (const HeaderEntry& entry : entries) {
    const bool is_bool = entry.dtype == at::kBool;  // Any byte but 0 and 1 would be undefined behaviour in a bool.
    const at::ScalarType dtype = is_bool ? at::kByte : entry.dtype;
    const at::Tensor tensor = mapped.defined()
                                  ? tensor_in(mapped, sizeof length + length + entry.offsets.first, entry.shape, dtype)
                                  : at::empty(entry.shape, dtype);
    if (!mapped.defined() && tensor.nbytes() > 0) read(tensor.data_ptr(), tensor.nbytes());
    content.tensors.add(entry.name, is_bool ? tensor.ne(0) : tensor);
  }
  return content;
}

// Hugging Face's index says which of the files beside it has each tensor.
Safetensors read_shards(const std::filesystem::path& path) {
  detail::InputFile file(path);
  const auto index =
      nlohmann::json::parse(file.read_rest(detail::most_header_bytes), nullptr, /*allow_exceptions=*/false);
  const auto places = index.find("weight_map");
  if (places == index.end() || !places->is_object() || !std::ranges::all_of(*places, &nlohmann::json::is_string))
    file.fail(R"(it is no index of shards, which is JSON with a "weight_map" from tensors to files)");
  std::map<std::string, NamedTensors> shards;
  Safetensors content;
  for (const auto& [name, place] : places->items()) {
    const auto shard = place.get<std::string>();
    if (shard.find('/') != std::string::npos || !shard.ends_with(".safetensors"))
      file.fail("the shard \"", shard, "\" is not the name of a .safetensors file beside the index");
    if (!shards.contains(shard)) shards[shard] = read_safetensors(path.parent_path() / shard).tensors;
    if (!shards[shard].contains(name)) file.fail("the shard ", shard, " lacks the tensor \"", name, '"');
    content.tensors.add(name, shards[shard][name]);
  }
  return content;
}

// Hands out the file's bytes: the header's length, the header, and then each tensor.
void stream_safetensors(const Safetensors& content, const std::function<void(std::string_view)>& write) {
  // Widest first, so that every tensor is aligned for readers that map the file.
  std::vector<NamedTensor> tensors(content.tensors.begin(), content.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const NamedTensor& item) { return item.tensor.element_size(); });

  nlohmann::json header = nlohmann::json::object();
  if (!content.metadata.empty()) header["__metadata__"] = content.metadata;
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* const type = std::ranges::find(dtype_names, tensor.scalar_type(), &DtypeName::dtype);
    if (type == dtype_names.end() || tensor.layout() != at::kStrided || name == "__metadata__") {
      throw Error("safetensors cannot hold the ", tensor.layout(), ' ', tensor.scalar_type(), " tensor \"", name, "\"");
    }
    header[name] = {
        {"dtype", type->name}, {"shape", tensor.sizes().vec()}, {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  try {
    detail::check_safetensors_header(text);
  } catch (const InputError& cause) {
    throw Error("this safetensors file could not be read back: ", cause.what());
  }
  const uint64_t length = text.size();
  write({reinterpret_cast<const char*>(&length), sizeof length});
  write(text);
  for (const auto& item : tensors) {
    const at::Tensor host = item.tensor.detach().cpu().contiguous();
    write({static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
  }
}

}  // namespace

void write_safetensors(const std::filesystem::path& path, const Safetensors& content) {
  detail::AtomicFile file(path);
  stream_safetensors(content, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

std::string encode_safetensors(const Safetensors& content) {
  std::string result;
  stream_safetensors(content, [&](std::string_view bytes) { result += bytes; });
  return result;
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  if (path.extension() == ".json") return read_shards(path);
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  std::ifstream file(path, std::ios::binary);
  try {
    if (error || !file)
      throw InputError("cannot open the file: ", error ? error.message() : detail::system_error_text());
    const auto read = [&](void* buffer, size_t count) {
      if (!file.read(static_cast<char*>(buffer), static_cast<std::streamsize>(count))) {
        const std::string cause = detail::system_error_text();
        throw Error("cannot read ", path.string(), ": ", cause);  // No InputError, as the file may well be sound.
      }
    };
    return decode(size, read, mapped_if_large(path, size));
  } catch (const InputError& cause) {
    throw InputError(path.string(), ": ", cause.what());
  }
}

Safetensors decode_safetensors(std::string_view bytes) {
  return decode(bytes.size(), [&](void* buffer, size_t count) {
    std::memcpy(buffer, bytes.data(), count);
    bytes.remove_prefix(count);
  });
}

}  // namespace kindling
