// Stands in for http.cpp when libcurl is not found.
#include <kindling/engine/base/error.hpp>
#include <kindling/handlers/detail/http.hpp>

namespace kindling::detail {

void require_http(const std::string& purpose) {
  throw InputError(purpose, " needs libcurl, and Kindling was built without it");
}

HttpReply http_request(const HttpServer& /*server*/, const std::string& /*path*/, const std::string& /*json*/,
                       const std::atomic<bool>& /*cancelled*/) {
  return {.body = "Kindling was built without libcurl"};
}

}  // namespace kindling::detail
