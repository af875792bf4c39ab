#include <kindling/engine/io/detail/download.hpp>

#include "support/files.hpp"
#include "support/loopback_server.hpp"

namespace test {
namespace {

// The example in FIPS 180-2.
constexpr const char* sha256_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

}  // namespace

TEST_CASE("a download is verified by its unpacked content, and reports its progress", "[io]") {
  const TemporaryFolder folder;
  const std::string packed = gzipped("abc");
  const LoopbackServer server([&](const std::string&) { return LoopbackServer::ok(packed); });
  Ints progress;
  kd::detail::download(
      {server.url, folder / "a.gz", sha256_of_abc, 100, [&](int64_t got, int64_t total) { progress = {got, total}; }});
  CHECK(read_file(folder / "a.gz") == packed);
  CHECK(progress == Ints(2, std::ssize(packed)));
}

TEST_CASE("a download that goes wrong leaves no file", "[io]") {
  const auto [reply, cause] = GENERATE(table<std::string, std::string>({
      {LoopbackServer::ok("abd"), "SHA-256 differs"},
      {LoopbackServer::ok(gzipped(std::string(1000, 'a'))), "SHA-256 differs"},
      {LoopbackServer::ok(std::string(101, 'a')), "larger than"},
      {"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab", "cannot download"},
      {"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "404"},
  }));
  const TemporaryFolder folder;
  const LoopbackServer server([bytes = reply](const std::string&) { return bytes; });
  CHECK_THROWS_WITH(kd::detail::download({server.url, folder / "a", sha256_of_abc, 100}), has(cause));
  CHECK(folder.list().empty());
}

TEST_CASE("offline, Fashion-MNIST says where to get its files and where to put them", "[io]") {
  const TemporaryFolder folder;
  const LoopbackServer hangs_up([](const std::string&) { return ""; });
  CHECK_THROWS_WITH(
      kd::fashion_mnist({.system_folder = folder / "none", .cache = folder / "cache", .url = hangs_up.url}),
      has(hangs_up.url + "train-images-idx3-ubyte.gz") && has("dataset-fashion-mnist") && has(folder / "cache"));
}

}  // namespace test
