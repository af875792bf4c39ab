#include <kindling/engine/io/detail/download.hpp>

#include <array>
#include <memory>

#include <openssl/evp.h>

#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/http.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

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
  AtomicFile file(request.target);
  int64_t received = 0;
  http_get(request.url, [&](std::string_view bytes, int64_t total) {
    received += std::ssize(bytes);
    if (received > request.most_bytes)
      throw InputError(request.url, " is larger than the expected ", request.most_bytes, " bytes");
    file.write(bytes);
    if (request.progress) request.progress(received, total);
  });
  if (!is_verified(file.temporary(), request)) {
    throw InputError("what came from ", request.url, " is not the expected file: its SHA-256 differs");
  }
  file.commit();
}

}  // namespace kindling::detail
