#include <kindling/engine/io/detail/http.hpp>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>

#include <curl/curl.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

// One request. It hands the reply's bytes to a function, which returns whether to go on.
class Transfer {
 public:
  Transfer(const std::string& url, std::function<bool(std::string_view)> take) : take_(std::move(take)) {
    if (!curl_) throw Error("libcurl cannot start");
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "kindling");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_WRITEFUNCTION, &receive);
    set(CURLOPT_WRITEDATA, this);
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }
  template <class Value>
  [[nodiscard]] Value get(CURLINFO what) const {
    Value value = 0;
    curl_easy_getinfo(curl_.get(), what, &value);
    return value;
  }
  CURLcode run() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    return code;
  }

 private:
  // Exceptions must not pass through libcurl.
  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
    auto& transfer = *static_cast<Transfer*>(context);
    try {
      return transfer.take_({data, size}) ? size : 0;
    } catch (...) {
      transfer.failure_ = std::current_exception();
      return 0;
    }
  }

  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::function<bool(std::string_view)> take_;
  std::exception_ptr failure_;
};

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
  HttpReply reply;
  Transfer transfer(server.url + path, [&](std::string_view bytes) {
    constexpr size_t most_bytes = size_t{64} << 20;
    return reply.body.append(bytes).size() <= most_bytes;
  });
  transfer.set(CURLOPT_TIMEOUT_MS, static_cast<long>(server.timeout.count()));
  transfer.set(CURLOPT_XFERINFOFUNCTION, &heed_cancellation);
  transfer.set(CURLOPT_XFERINFODATA, &cancelled);
  transfer.set(CURLOPT_NOPROGRESS, 0L);
  transfer.set(CURLOPT_HTTPHEADER, headers.get());
  if (!json.empty()) transfer.set(CURLOPT_POSTFIELDS, json.c_str());
  if (!server.user.empty()) {
    transfer.set(CURLOPT_USERNAME, server.user.c_str());
    transfer.set(CURLOPT_PASSWORD, server.password.c_str());
  } else if (!server.token.empty()) {
    transfer.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    transfer.set(CURLOPT_XOAUTH2_BEARER, server.token.c_str());
  }
  if (!server.certificates.empty()) transfer.set(CURLOPT_CAINFO, server.certificates.c_str());

  if (const CURLcode code = transfer.run(); code != CURLE_OK) return {.body = curl_easy_strerror(code)};
  reply.status = transfer.get<long>(CURLINFO_RESPONSE_CODE);
  reply.retry_after = std::chrono::seconds(transfer.get<curl_off_t>(CURLINFO_RETRY_AFTER));
  return reply;
}

void http_get(const std::string& url, const std::function<void(std::string_view, int64_t)>& take) {
  std::array<char, CURL_ERROR_SIZE> cause{};
  Transfer transfer(url, [&](std::string_view bytes) {
    take(bytes, std::max<int64_t>(0, transfer.get<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T)));
    return true;
  });
  transfer.set(CURLOPT_ERRORBUFFER, cause.data());
  transfer.set(CURLOPT_FAILONERROR, 1L);
  transfer.set(CURLOPT_FOLLOWLOCATION, 1L);
  transfer.set(CURLOPT_MAXREDIRS, 5L);
  transfer.set(CURLOPT_CONNECTTIMEOUT, 15L);
  transfer.set(CURLOPT_LOW_SPEED_LIMIT, 100L);
  transfer.set(CURLOPT_LOW_SPEED_TIME, 30L);
  if (const CURLcode code = transfer.run(); code != CURLE_OK)
    throw InputError("cannot download ", url, ": ", cause[0] != 0 ? cause.data() : curl_easy_strerror(code));
}

}  // namespace kindling::detail
