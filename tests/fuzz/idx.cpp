#include "arrays.hpp"

std::vector<std::string> fuzz::seeds() {
  using namespace std::string_literals;
  return {"\0\0\x08\1\0\0\0\3xyz"s, "\0\0\x0b\2\0\0\0\2\0\0\0\1wxyz"s, "\0\0\x0d\1\0\0\0\1wxyz"s,
          "\0\0\x0e\3\0\0\0\1\0\0\0\1\0\0\0\1stuvwxyz"s};
}

void fuzz::read(std::string_view bytes) { read_both_ways(bytes, kindling::detail::read_idx_layout); }
