#include <kindling/engine/io/checksum.hpp>

#include <iomanip>
#include <sstream>

#include <zlib.h>

namespace kindling::detail {

void Checksum::add_bytes(const void* bytes, size_t size) {
  if (size > 0) value_ = crc32_z(value_, static_cast<const Bytef*>(bytes), size);
}

void Checksum::add(std::string_view text) {
  add_bytes(text.data(), text.size());
  add_bytes("", 1);
}

void Checksum::add(const at::Tensor& tensor) {
  std::string header =
      c10::str(tensor.is_floating_point() ? 'F' : (tensor.is_signed() ? 'I' : 'U'), tensor.element_size());
  for (const int64_t size : tensor.sizes()) header += ' ' + std::to_string(size);
  add(header);
  const at::Tensor host = tensor.detach().cpu().contiguous();
  add_bytes(host.const_data_ptr(), host.nbytes());
}

std::string Checksum::text() const {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::hex << std::setw(8) << std::setfill('0') << value_;
  return text.str();
}

}  // namespace kindling::detail
