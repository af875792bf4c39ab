#include <kindling/engine/data/npy.hpp>

#include <algorithm>
#include <charconv>
#include <map>

#include <kindling/engine/data/detail/array_file.hpp>
#include <kindling/engine/data/idx.hpp>

namespace kindling {
namespace {

// The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }.
class NpyHeader {
 public:
  NpyHeader(std::string text, const detail::InputFile& file) : text_(std::move(text)), file_(file) {
    std::erase_if(text_, [](char letter) { return letter == ' ' || letter == '\n' || letter == '\t'; });
    std::ranges::replace(text_, '"', '\'');
  }

  [[nodiscard]] std::string_view descr() const {
    if (value("descr").starts_with('[')) file_.fail("it holds a structured array; save one plain array of numbers");
    return enclosed("descr", '\'', '\'');
  }

  [[nodiscard]] bool fortran_order() const {
    const std::string_view order = value("fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False")) malformed("fortran_order");
    return order.starts_with("True");
  }

  [[nodiscard]] std::vector<int64_t> shape() const {
    std::vector<int64_t> sizes;
    for (std::string_view rest = enclosed("shape", '(', ')'); !rest.empty();) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), sizes.emplace_back());
      if (error != std::errc() || sizes.back() < 0) malformed("shape");
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    if (sizes.size() > 32) file_.fail("it has ", sizes.size(), " dimensions, past the limit of 32");
    return sizes;
  }

 private:
  [[noreturn]] void malformed(const char* key) const { file_.fail("its header has no valid '", key, "'"); }

  [[nodiscard]] std::string_view value(const char* key) const {
    const std::string label = c10::str('\'', key, "':");
    const size_t at = text_.find(label);
    if (at == std::string::npos) malformed(key);
    return std::string_view(text_).substr(at + label.size());
  }

  [[nodiscard]] std::string_view enclosed(const char* key, char open, char close) const {
    const std::string_view rest = value(key);
    const size_t end = rest.find(close, 1);
    if (!rest.starts_with(open) || end == std::string_view::npos) malformed(key);
    return rest.substr(1, end - 1);
  }

  std::string text_;
  const detail::InputFile& file_;
};

// Also sets `offset` to where the data begins.
NpyHeader read_npy_header(detail::InputFile& file, const std::string& start, int64_t& offset) {
  const std::string magic = start + file.read(8 - start.size(), "an npy header");
  if (magic.starts_with("PK")) file.fail("this is an .npz archive; save each array by itself, with numpy.save");
  if (!magic.starts_with("\x93NUMPY")) file.fail("this is not an npy file, as numpy.save writes them");
  if (magic[6] < 1 || magic[6] > 3) file.fail("npy version ", int{magic[6]}, " is not supported");
  size_t length = 0;
  int shift = 0;
  for (const char byte : file.read(magic[6] == 1 ? 2 : 4, "its header")) {
    length |= size_t{static_cast<uint8_t>(byte)} << std::exchange(shift, shift + 8);
  }
  if (length > 1 << 16) file.fail("its header of ", length, " bytes is past the limit of 64 KiB");
  offset = static_cast<int64_t>(magic.size() + shift / 8 + length);
  return {file.read(length, "its header"), file};
}

}  // namespace

detail::ArrayLayout detail::read_npy_layout(InputFile& file, const std::string& start) {
  static const std::map<std::string_view, at::ScalarType> dtypes{
      {"b1", at::kBool},  {"u1", at::kByte},   {"i1", at::kChar},  {"u2", at::kUInt16},
      {"i2", at::kShort}, {"u4", at::kUInt32}, {"i4", at::kInt},   {"u8", at::kUInt64},
      {"i8", at::kLong},  {"f2", at::kHalf},   {"f4", at::kFloat}, {"f8", at::kDouble}};
  int64_t offset = 0;
  const NpyHeader header = read_npy_header(file, start, offset);
  const std::string_view descr = header.descr();
  const auto dtype = dtypes.find(descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size())));
  if (dtype == dtypes.end()) file.fail("its dtype '", descr, "' is not supported; save booleans, integers or floats");
  return {header.shape(), dtype->second, descr.starts_with('>'), header.fortran_order(), offset};
}

at::Tensor read_npy(const std::filesystem::path& path) {
  detail::InputFile file(path);
  return detail::read_array(file, detail::read_npy_layout(file));
}

Dataset npy_dataset(const Shards& input, const Shards& target, Backing backing) {
  const auto layout = [](detail::InputFile& file) { return detail::read_npy_layout(file); };
  at::Tensor values = detail::load_arrays(input, layout, backing);
  if (values.dim() == 1) values = values.unsqueeze(1);
  return detail::pair_files({"input", values, at::kFloat}, input,
                            detail::load_arrays(target, layout, detail::backing_of_targets(backing)), target);
}

}  // namespace kindling
