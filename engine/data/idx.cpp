#include <kindling/engine/data/idx.hpp>

#include <map>

#include <kindling/engine/data/detail/array_file.hpp>

namespace kindling {

detail::ArrayLayout detail::read_idx_layout(InputFile& file, const std::string& start) {
  static const std::map<char, at::ScalarType> dtypes{{0x08, at::kByte}, {0x09, at::kChar},  {0x0b, at::kShort},
                                                     {0x0c, at::kInt},  {0x0d, at::kFloat}, {0x0e, at::kDouble}};
  const std::string magic = start + file.read(4 - start.size(), "an IDX header");
  if (magic[0] != 0 || magic[1] != 0 || !dtypes.contains(magic[2])) {
    file.fail("this is not an IDX file, which begins with two zero bytes and a type code");
  }
  const int dimensions = static_cast<uint8_t>(magic[3]);
  if (dimensions < 1 || dimensions > 8) file.fail("it has ", dimensions, " dimensions, but 1 to 8 are supported");

  std::vector<int64_t> shape(dimensions);
  for (int64_t& size : shape) {
    for (const char byte : file.read(4, "its header")) size = size << 8 | static_cast<uint8_t>(byte);
  }
  return {.shape = shape, .dtype = dtypes.at(magic[2]), .big_endian = true, .offset = 4 + 4 * dimensions};
}

at::Tensor read_idx(const std::filesystem::path& path) {
  detail::InputFile file(path);
  return detail::read_array(file, detail::read_idx_layout(file));
}

Dataset idx_dataset(const Shards& input, const Shards& target, Backing backing) {
  const auto layout = [](detail::InputFile& file) { return detail::read_idx_layout(file); };
  at::Tensor values = detail::load_arrays(input, layout, backing);
  if (values.dim() == 3) values = values.unsqueeze(1);
  const double divisor = values.scalar_type() == at::kByte ? 255 : 1;
  return detail::pair_files({"input", values, at::kFloat, divisor}, input,
                            detail::load_arrays(target, layout, detail::backing_of_targets(backing)), target);
}

}  // namespace kindling
