// Stands in for jpeg.cpp when libjpeg-turbo is not found.
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {

Picture read_jpeg(std::FILE* /*file*/, ImagePart /*part*/) {
  throw InputError("cannot read a JPEG: Kindling was built without libjpeg-turbo");
}

}  // namespace kindling::detail
