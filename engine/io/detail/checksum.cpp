#include <kindling/engine/io/detail/checksum.hpp>

#include <array>
#include <iomanip>
#include <sstream>
#include <vector>

#include <ATen/Parallel.h>
#include <zlib.h>

namespace kindling::detail {

void Checksum::add_bytes(const void* bytes, size_t size) {
  constexpr size_t piece = size_t{1} << 18;
  const auto* const start = static_cast<const char*>(bytes);
  std::vector<uint32_t> sums(has_one_thread_ ? 0 : size / piece);
  at::parallel_for(0, std::ssize(sums), 1, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) sums[i] = crc32_after(0, start + i * piece, piece);
  });
  for (const uint32_t sum : sums) value_ = crc32_combine(value_, sum, piece);
  if (const size_t done = sums.size() * piece; done < size) value_ = crc32_after(value_, start + done, size - done);
}

void Checksum::add(std::string_view text) {
  add_bytes(text.data(), text.size());
  add_bytes("", 1);
}

void Checksum::add(const at::Tensor& tensor) {
  begin_tensor(tensor, tensor.sizes());
  add_values(tensor);
}

void Checksum::begin_tensor(const at::Tensor& like, at::IntArrayRef shape) {
  std::string header = c10::str(like.is_floating_point() ? 'F' : (like.is_signed() ? 'I' : 'U'), like.element_size());
  for (const int64_t size : shape) header += ' ' + std::to_string(size);
  add(header);
}

void Checksum::add_values(const at::Tensor& tensor) {
  const at::Tensor host = tensor.detach().cpu().contiguous();
  add_bytes(host.const_data_ptr(), host.nbytes());
}

std::string Checksum::text() const {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::hex << std::setw(8) << std::setfill('0') << value_;
  return text.str();
}

uint32_t crc32c(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> entries{};
    for (uint32_t byte = 0; byte < entries.size(); ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78U : 0);
      entries[byte] = crc;
    }
    return entries;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = table[(crc ^ static_cast<uint8_t>(byte)) & 0xff] ^ (crc >> 8);
  return ~crc;
}

}  // namespace kindling::detail
