#pragma once

#include <zlib.h>

#include "support/common.hpp"

// Files put together byte by byte from their formats' descriptions.
namespace test {

inline std::string bytes_of(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.contiguous();
  return {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()};
}

inline std::string npy_file(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size() & 255) +
         static_cast<char>(header.size() >> 8) + header + data;
}

/// For float32 and int64.
inline std::string npy_file(const at::Tensor& tensor) {
  std::string shape;
  for (const int64_t size : tensor.sizes()) shape += std::to_string(size) + ", ";
  return npy_file(c10::str("{'descr': '", tensor.is_floating_point() ? "<f4" : "<i8",
                           "', 'fortran_order': False, 'shape': (", shape, "), }\n"),
                  bytes_of(tensor));
}

inline std::string idx_file(char type, const Ints& shape, const std::string& data) {
  std::string bytes{0, 0, type, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + data;
}

inline std::string gzipped(const std::string& bytes) {
  const TemporaryFolder folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return read_file(folder / "packed");
}

}  // namespace test
