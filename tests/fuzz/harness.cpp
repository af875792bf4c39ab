// libFuzzer's entry points.
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include <sys/mman.h>

#include <kindling/engine/base/error.hpp>

#include "harness.hpp"

std::filesystem::path fuzz::as_file(std::string_view bytes) {
  static const std::filesystem::path path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) throw kindling::Error("cannot write ", path);
  return path;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const char* corpus = std::getenv("KINDLING_FUZZ_CORPUS");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  if (corpus == nullptr) return 0;
  int index = 0;
  for (const std::string& seed : fuzz::seeds()) {
    fuzz::read(seed);  // A seed that is refused would leave most of the reader unvisited, so this may not throw.
    std::ofstream(c10::str(corpus, "/seed-", index++), std::ios::binary) << seed;
  }
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    fuzz::read({reinterpret_cast<const char*>(data), size});
  } catch (const kindling::InputError&) {
    return 0;
  }
  return 0;
}
