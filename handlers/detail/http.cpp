#include <kindling/handlers/detail/http.hpp>

#include <memory>

#include <curl/curl.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

size_t keep_reply(char* data, size_t /*one*/, size_t size, void* context) {
  constexpr size_t most_bytes = size_t{64} << 20;
  auto& body = *static_cast<std::string*>(context);
  if (body.size() + size > most_bytes) return 0;
  body.append(data, size);
  return size;
}

int heed_cancellation(void* flag, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                      curl_off_t /*sent*/) {
  return static_cast<const std::atomic<bool>*>(flag)->load() ? 1 : 0;
}

}  // namespace

void require_http(const std::string& purpose) {
  // Here, and not on a sending thread: in an older libcurl this is not safe beside other threads that use it.
  static const CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (code != CURLE_OK) throw Error(purpose, " needs libcurl, which cannot start: ", curl_easy_strerror(code));
}

HttpReply http_request(const HttpServer& server, const std::string& path, const std::string& json,
                       const std::atomic<bool>& cancelled) {
  curl_slist* lines = server.header.empty() ? nullptr : curl_slist_append(nullptr, server.header.c_str());
  if (!json.empty()) lines = curl_slist_append(curl_slist_append(lines, "Content-Type: application/json"), "Expect:");
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(lines, curl_slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) return {.body = "libcurl cannot start"};
  HttpReply reply;
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, (server.url + path).c_str());
  set(CURLOPT_USERAGENT, "kindling");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS, static_cast<long>(server.timeout.count()));
  set(CURLOPT_WRITEFUNCTION, &keep_reply);
  set(CURLOPT_WRITEDATA, &reply.body);
  set(CURLOPT_XFERINFOFUNCTION, &heed_cancellation);
  set(CURLOPT_XFERINFODATA, &cancelled);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_HTTPHEADER, headers.get());
  if (!json.empty()) set(CURLOPT_POSTFIELDS, json.c_str());
  if (!server.user.empty()) {
    set(CURLOPT_USERNAME, server.user.c_str());
    set(CURLOPT_PASSWORD, server.password.c_str());
  } else if (!server.token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, server.token.c_str());
  }
  if (!server.certificates.empty()) set(CURLOPT_CAINFO, server.certificates.c_str());

  const CURLcode code = curl_easy_perform(curl.get());
  if (code != CURLE_OK) return {.body = curl_easy_strerror(code)};
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &reply.status);
  curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &seconds);
  reply.retry_after = std::chrono::seconds(seconds);
  return reply;
}

}  // namespace kindling::detail
