#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace kindling::detail {

struct HttpServer {
  /// With no credentials in it, and no slash at its end.
  std::string url{};
  /// With no user, the token is sent, if there is one.
  std::string user{};
  std::string password{};
  std::string token{};
  /// A file of certificates to trust in place of the system's.
  std::string certificates{};
  /// A further header of each request, as "Name: value".
  std::string header{};
  /// For a whole request.
  std::chrono::milliseconds timeout{};
};

struct HttpReply {
  /// 0 if no reply came. The body then says why.
  long status = 0;
  std::string body{};
  std::chrono::seconds retry_after{};
};

/// Throws an InputError that names `purpose`, if this build cannot make requests.
void require_http(const std::string& purpose);

/// Posts JSON, or gets `path` if there is none. It follows no redirect, and gives up soon after `cancelled` is set.
[[nodiscard]] HttpReply http_request(const HttpServer& server, const std::string& path, const std::string& json,
                                     const std::atomic<bool>& cancelled);

/// Gets `url`, following redirects, and hands on its bytes as they come, with their total or else 0. It has no limit of
/// time, but gives up on a transfer that stalls. Throws an InputError if it fails, and passes on what `take` throws.
void http_get(const std::string& url, const std::function<void(std::string_view bytes, int64_t total)>& take);

}  // namespace kindling::detail
