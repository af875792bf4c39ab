// Stands in for download.cpp when libcurl or OpenSSL is not found.
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/detail/download.hpp>

namespace kindling::detail {

void download(const Download& request) {
  throw InputError("cannot download ", request.url, ": Kindling was built without libcurl and OpenSSL");
}

}  // namespace kindling::detail
