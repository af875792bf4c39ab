#include <kindling/engine/data/images/detail/exif.hpp>

#include <kindling/engine/base/error.hpp>

#include "harness.hpp"

std::vector<std::string> fuzz::seeds() {
  using namespace std::string_literals;
  return {"MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s,
          "II*\0\x08\0\0\0\2\0\0\1\3\0\1\0\0\0\7\0\0\0\x12\x01\4\0\1\0\0\0\x08\0\0\0\0\0\0\0"s};
}

void fuzz::read(std::string_view bytes) {
  const int orientation = kindling::detail::exif_orientation(bytes);
  if (orientation < 1 || orientation > 8) throw kindling::Error("the orientation is ", orientation);
}
