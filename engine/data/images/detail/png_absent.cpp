// Stands in for png.cpp when libpng is not found.
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {

Picture read_png(std::FILE* /*file*/, ImagePart /*part*/) {
  throw InputError("cannot read a PNG: Kindling was built without libpng");
}

}  // namespace kindling::detail
