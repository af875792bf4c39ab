// Stands in for http.cpp when libcurl is not found.
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/detail/http.hpp>

namespace kindling::detail {

void require_http(const std::string& purpose) {
  throw InputError(purpose, " needs libcurl, and Kindling was built without it");
}

HttpReply http_request(const HttpServer& /*server*/, const std::string& /*path*/, const std::string& /*json*/,
                       const std::atomic<bool>& /*cancelled*/) {
  return {.body = "Kindling was built without libcurl"};
}

void http_get(const std::string& url, const std::function<void(std::string_view, int64_t)>& /*take*/) {
  require_http("downloading " + url);
}

}  // namespace kindling::detail
