#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// The CRC-32 of all that is added.
class Checksum {
 public:
  explicit Checksum(bool has_one_thread = false) : has_one_thread_(has_one_thread) {}

  /// With a zero byte after it, so that two texts cannot trade letters.
  void add(std::string_view text);
  /// Its type and shape, as text like "F4 2 3" for float32 of shape [2, 3], and then its bytes in row-major order.
  void add(const at::Tensor& tensor);
  /// The same in steps: the type of `like` with this shape, and then the values, some rows at a time.
  void begin_tensor(const at::Tensor& like, at::IntArrayRef shape);
  void add_values(const at::Tensor& tensor);
  void add_bytes(const void* bytes, size_t size);
  /// Eight hexadecimal digits.
  [[nodiscard]] std::string text() const;

 private:
  bool has_one_thread_;
  uint32_t value_ = 0;
};

/// Carries a CRC-32 on. libdeflate is many times as fast at it as zlib, which a build without it takes.
[[nodiscard]] uint32_t crc32_after(uint32_t earlier, const void* bytes, size_t size);

/// Castagnoli's CRC, which TensorBoard's records take and zlib lacks.
[[nodiscard]] uint32_t crc32c(std::string_view bytes);

}  // namespace kindling::detail
