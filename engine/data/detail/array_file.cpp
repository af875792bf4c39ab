#include <kindling/engine/data/detail/array_file.hpp>

#include <algorithm>
#include <numeric>

#include <ATen/ops/empty.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling::detail {
namespace {

// LibTorch has few operators for the wider unsigned types.
at::ScalarType signed_dtype(at::ScalarType dtype) {
  if (!c10::isBarebonesUnsignedType(dtype)) return dtype;
  return dtype == at::kUInt16 ? at::kInt : at::kLong;
}

at::ScalarType training_dtype(at::ScalarType dtype) { return dtype == at::kDouble ? at::kFloat : signed_dtype(dtype); }

at::Tensor made_signed(const at::Tensor& values, const InputFile& file) {
  at::Tensor result = values.to(signed_dtype(values.scalar_type()));
  if (values.scalar_type() == at::kUInt64 && result.lt(0).any().item<bool>()) file.fail("it holds integers past 2^63");
  return result;
}

// An array in Fortran order is the row-major one with its axes reversed.
std::vector<int64_t> stored_shape(const ArrayLayout& layout) {
  return layout.fortran_order ? std::vector(layout.shape.rbegin(), layout.shape.rend()) : layout.shape;
}

at::Tensor in_own_order(const at::Tensor& stored, const ArrayLayout& layout) {
  std::vector<int64_t> axes(layout.shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return layout.fortran_order ? stored.permute(axes) : stored;
}

[[noreturn]] void refuse_length(const InputFile& file, const ArrayLayout& layout, int64_t held) {
  const int64_t bytes = checked_bytes(layout.shape, layout.dtype);
  const at::IntArrayRef shape = layout.shape;
  if (held > bytes) file.fail("there is more data than the shape ", shape, " accounts for");
  file.fail("the file is truncated: the shape ", shape, " needs ", with_commas(bytes), " bytes of data, but it has ",
            with_commas(held));
}

// Throws, before any room is taken, if the file's size does not fit the header.
void require_length(const InputFile& file, const ArrayLayout& layout) {
  const at::IntArrayRef shape = layout.shape;
  const int64_t bytes = checked_bytes(shape, layout.dtype);
  if (bytes < 0) file.fail("the shape ", shape, " is past the limit of ", most_tensor_bytes >> 30, " GiB");
  std::error_code not_a_plain_file;
  const auto on_disk = static_cast<int64_t>(std::filesystem::file_size(file.path(), not_a_plain_file));
  if (not_a_plain_file) return;
  constexpr int64_t best_gzip_ratio = 1032;
  if (file.is_gzip() && bytes / best_gzip_ratio > on_disk)
    file.fail("the file is truncated: it is too short to unpack to the shape ", shape);
  if (!file.is_gzip() && on_disk - layout.offset != bytes) refuse_length(file, layout, on_disk - layout.offset);
}

bool is_usable_in_place(const InputFile& file, const ArrayLayout& layout) {
  const auto width = static_cast<int64_t>(c10::elementSize(layout.dtype));
  std::error_code ignored;
  return std::filesystem::is_regular_file(file.path(), ignored) && !file.is_gzip() &&
         layout.dtype == training_dtype(layout.dtype) && layout.dtype != at::kBool && layout.offset % width == 0 &&
         (!layout.big_endian || width == 1);
}

at::Tensor room_for(const InputFile& file, const ArrayLayout& layout, at::ScalarType dtype, Backing backing) {
  try {
    return allocate(stored_shape(layout), dtype, backing);
  } catch (const c10::Error&) {
    file.fail("there is not enough memory for its ", with_commas(checked_bytes(layout.shape, layout.dtype)), " bytes");
  }
}

at::Tensor convert_piecewise(InputFile& file, const ArrayLayout& layout, at::ScalarType dtype, Backing backing) {
  at::Tensor result = room_for(file, layout, dtype, backing);
  const auto width = static_cast<int64_t>(c10::elementSize(layout.dtype));
  const int64_t step = std::min((int64_t{1} << 20) / width, result.numel());  // It stays in the cache.
  // Booleans are read as bytes, since any but 0 is true.
  const at::Tensor buffer = at::empty({step + 1}, layout.dtype == at::kBool ? at::kByte : layout.dtype);
  auto* data = static_cast<char*>(buffer.data_ptr());
  for (int64_t first = 0; first < result.numel(); first += step) {
    const int64_t count = std::min(step, result.numel() - first);
    const auto got = static_cast<int64_t>(file.read_some(data, count * width));
    if (got < count * width) refuse_length(file, layout, first * width + got);
    for (int64_t at = 0; layout.big_endian && at < got; at += width) std::reverse(data + at, data + at + width);
    result.view(-1).narrow(0, first, count).copy_(made_signed(buffer.narrow(0, 0, count), file));
  }
  if (file.read_some(data, 1) > 0) refuse_length(file, layout, result.numel() * width + 1);
  return result;
}

}  // namespace

ArrayLayout read_any_layout(InputFile& file) {
  const std::string start = file.read(4, "an npy or IDX header");
  if (start.starts_with('\x93') || start.starts_with("PK")) return read_npy_layout(file, start);
  if (start[0] != 0) file.fail("this is neither an npy file, as numpy.save writes them, nor an IDX file");
  return read_idx_layout(file, start);
}

at::Tensor read_array(InputFile& file, const ArrayLayout& layout) {
  require_length(file, layout);
  return in_own_order(convert_piecewise(file, layout, signed_dtype(layout.dtype), Backing::memory), layout)
      .contiguous();
}

at::Tensor load_array(InputFile& file, const ArrayLayout& layout, Backing backing) {
  const int64_t bytes = checked_bytes(layout.shape, layout.dtype);
  const bool is_small = bytes <= most_unmapped_bytes && backing_among_several(bytes) == Backing::memory;
  if (backing == Backing::memory || (backing == Backing::mapped ? bytes <= 0 : is_small)) {
    return read_array(file, layout).to(training_dtype(layout.dtype));
  }
  require_length(file, layout);
  const at::Tensor stored = is_usable_in_place(file, layout)
                                ? map_file(file.path(), layout.offset, stored_shape(layout), layout.dtype)
                                : convert_piecewise(file, layout, training_dtype(layout.dtype), backing);
  at::Tensor values = in_own_order(stored, layout);
  if (values.is_contiguous()) return values;
  at::Tensor result = allocate(layout.shape, values.scalar_type(), backing);
  for_each_piece({"", values},
                 [&](const at::Tensor& rows, int64_t first) { result.narrow(0, first, rows.size(0)).copy_(rows); });
  return result;
}

void require_like_first(const ShardList& files, size_t shard, const ArrayLayout& own, const ArrayLayout& first) {
  const auto fail = [&](const auto&... parts) {
    throw InputError(files.shards().string(), ": the shard ", files.name_of(shard), parts...);
  };
  if (own.shape.empty()) fail(" holds one number, and no rows");
  if (at::IntArrayRef(own.shape).slice(1) != at::IntArrayRef(first.shape).slice(1))
    fail(" has shape ", at::IntArrayRef(own.shape), ", but ", files.name_of(0), " has shape ",
         at::IntArrayRef(first.shape));
  if (training_dtype(own.dtype) != training_dtype(first.dtype))
    fail(" holds ", own.dtype, ", but ", files.name_of(0), " holds ", first.dtype);
}

at::Tensor load_arrays(const Shards& shards, const std::function<ArrayLayout(InputFile&)>& read_layout,
                       Backing backing) {
  const auto load = [&](const std::filesystem::path& path, Backing where) {
    InputFile file(path);
    return load_array(file, read_layout(file), where);
  };
  const ShardList list(shards);
  if (list.files().size() == 1) return load(list.files().front(), backing);
  std::vector<ArrayLayout> layouts;
  int64_t rows = 0;
  for (const std::filesystem::path& path : list.files()) {
    InputFile file(path);
    require_length(file, layouts.emplace_back(read_layout(file)));
    require_like_first(list, layouts.size() - 1, layouts.back(), layouts.front());
    rows += layouts.back().shape.front();
  }
  GrowingRows joined;
  for (const std::filesystem::path& path : list.files()) {
    const at::Tensor values = load(path, Backing::automatic);
    if (&path == list.files().data()) joined.reserve(rows, values, backing);
    joined.add(values);
  }
  return joined.rows();
}

void require_same_order(const Shards& one, const Shards& other) {
  const auto order_of = [](const Shards& shards) {
    std::vector<size_t> order(shards.paths().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return std::string_view(shards.paths()[i].native()); });
    return order;
  };
  if (one.paths().size() == other.paths().size() && order_of(one) != order_of(other)) {
    throw InputError("shards are read in the order of their names, which would not pair ", one.string(), " with ",
                     other.string(), " as they are listed; give the shards that belong together names that sort alike");
  }
}

Dataset pair_files(Column input, const Shards& input_path, const at::Tensor& target, const Shards& target_path) {
  require_same_order(input_path, target_path);
  for (const auto& [tensor, path] : {std::pair{input.values, input_path}, std::pair{target, target_path}}) {
    if (tensor.dim() == 0 || tensor.numel() == 0) {
      throw InputError(path.string(), ": it holds no rows of data; its shape is ", tensor.sizes());
    }
  }
  if (input.values.size(0) != target.size(0)) {
    throw InputError(input_path.string(), " has ", input.values.size(0), " rows, but ", target_path.string(), " has ",
                     target.size(0));
  }
  const bool is_whole = !target.is_floating_point();
  return {std::move(input), {"target", target, is_whole ? at::kLong : at::kFloat}};
}

}  // namespace kindling::detail
