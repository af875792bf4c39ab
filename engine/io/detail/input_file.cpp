#include <kindling/engine/io/detail/input_file.hpp>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <system_error>

#include <zlib.h>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {

static_assert(std::endian::native == std::endian::little, "the file readers assume a little-endian machine");

std::string system_error_text() { return std::generic_category().message(errno); }

int64_t checked_bytes(at::IntArrayRef shape, at::ScalarType dtype) {
  auto bytes = static_cast<int64_t>(c10::elementSize(dtype));
  for (const int64_t size : shape) {
    if (size < 0 || size > most_tensor_bytes / bytes) return -1;
    bytes *= std::max<int64_t>(size, 1);  // The other sizes of an empty tensor must not overflow either.
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)), file_(nullptr, gzclose) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path_, ignored)) fail("this is a folder, but a file is needed");
  file_.reset(gzopen(path_.string().c_str(), "rb"));
  if (!file_) fail("cannot open the file: ", system_error_text());
  gzbuffer(file_.get(), 1 << 18);
}

size_t InputFile::read_some(void* buffer, size_t size) {
  const size_t count = gzfread(buffer, 1, size, file_.get());
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_ERRNO) fail("cannot read the file: ", system_error_text());
  if (code == Z_BUF_ERROR) fail("the file is truncated: its gzip stream ends early");
  if (code != Z_OK) fail("the file is damaged: its gzip stream does not unpack");
  return count;
}

std::string InputFile::read(size_t size, const char* what) {
  std::string bytes(size, '\0');
  if (read_some(bytes.data(), size) < size) {
    fail(gztell(file_.get()) == 0 ? "the file is empty, but should begin with " : "the file is truncated in ", what);
  }
  return bytes;
}

bool InputFile::is_gzip() const { return gzdirect(file_.get()) == 0; }

void InputFile::for_each_piece(const std::function<void(std::string_view)>& take) {
  std::string piece(size_t{1} << 20, '\0');
  while (const size_t count = read_some(piece.data(), piece.size())) take({piece.data(), count});
}

std::string InputFile::read_rest(size_t most) {
  std::string bytes;
  for (size_t filled = 0; filled == bytes.size();) {
    bytes.resize(std::min(std::max<size_t>(2 * filled, 1 << 16), most + 1));
    filled += read_some(bytes.data() + filled, bytes.size() - filled);
    if (filled > most) fail("the file is longer than the limit of ", with_commas(most), " bytes");
    if (filled < bytes.size()) return bytes.erase(filled);
  }
  return bytes;
}

}  // namespace kindling::detail
