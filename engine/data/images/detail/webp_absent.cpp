// Stands in for webp.cpp when libwebp is not found.
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {

Picture read_webp(std::FILE* /*file*/, ImagePart /*part*/) {
  throw InputError("cannot read a WebP: Kindling was built without libwebp");
}

}  // namespace kindling::detail
