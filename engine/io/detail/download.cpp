#include <kindling/engine/io/detail/download.hpp>

#include <array>
#include <memory>

#include <curl/curl.h>
#include <openssl/evp.h>

#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

struct Transfer {
  const Download& request;
  AtomicFile& file;
  CURL* curl;
  int64_t received = 0;
  std::exception_ptr failure{};
};

// Exceptions must not pass through libcurl.
size_t receive_bytes(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.received += static_cast<int64_t>(size);
    if (transfer.received > transfer.request.most_bytes) {
      throw InputError(transfer.request.url, " is larger than the expected ", transfer.request.most_bytes, " bytes");
    }
    transfer.file.write({data, size});
    curl_off_t total = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    if (transfer.request.progress) transfer.request.progress(transfer.received, std::max<int64_t>(total, 0));
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, 32> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL cannot compute a SHA-256");
  }
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : digest) hex += {digits[byte >> 4], digits[byte & 15]};
  return hex;
}

bool is_verified(const std::filesystem::path& path, const Download& request) {
  try {
    return sha256_of(InputFile(path).read_rest(request.most_bytes)) == request.sha256;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void download(const Download& request) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) throw Error("libcurl cannot start");
  AtomicFile file(request.target);
  Transfer transfer{request, file, curl.get()};
  std::array<char, CURL_ERROR_SIZE> cause{};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_WRITEFUNCTION, &receive_bytes);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 5L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 15L);
  set(CURLOPT_LOW_SPEED_LIMIT, 100L);
  set(CURLOPT_LOW_SPEED_TIME, 30L);

  const CURLcode code = curl_easy_perform(curl.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) {
    throw InputError("cannot download ", request.url, ": ", cause[0] != 0 ? cause.data() : curl_easy_strerror(code));
  }
  if (!is_verified(file.temporary(), request)) {
    throw InputError("what came from ", request.url, " is not the expected file: its SHA-256 differs");
  }
  file.commit();
}

}  // namespace kindling::detail
