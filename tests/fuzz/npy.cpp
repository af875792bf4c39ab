#include "arrays.hpp"

std::vector<std::string> fuzz::seeds() {
  using namespace std::string_literals;
  std::vector<std::string> files;
  for (const std::string descr : {"|b1", "|u1", ">i2", "<u4", "<u8", "<f2", "<f4", ">f8"}) {
    for (const char* order : {"True", "False"}) {
      std::string header = c10::str("{'descr': '", descr, "', 'fortran_order': ", order, ", 'shape': (2, 3), }");
      header.resize(70, ' ');
      files.push_back(c10::str("\x93NUMPY\1\0\x46\0"s, header, std::string(6 * (descr.back() - '0'), '\1')));
    }
  }
  return files;
}

void fuzz::read(std::string_view bytes) { read_both_ways(bytes, kindling::detail::read_npy_layout); }
