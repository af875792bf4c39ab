#include <zlib.h>

#include <kindling/engine/io/detail/checksum.hpp>

namespace kindling::detail {

uint32_t crc32_after(uint32_t earlier, const void* bytes, size_t size) {
  return crc32_z(earlier, static_cast<const Bytef*>(bytes), size);
}

}  // namespace kindling::detail
