// Loads a table as the trainer does, and reports the time and the memory.
#include <sys/resource.h>

#include <kindling/engine/data/table/table.hpp>

#include "program.hpp"

namespace kindling::bench {
namespace {

Json measure(const Json& settings) {
  keep_freed_memory();
  rusage before{};
  getrusage(RUSAGE_SELF, &before);
  const auto began = Clock::now();
  const TableData data = read_table(settings.at("path").get<std::string>(), {.target = {"target"}});
  return {{"seconds", seconds_since(began)},
          {"rows", data.train.rows() + data.validation.rows()},
          {"tensor_bytes", data.train.bytes() + data.validation.bytes()},
          {"bytes_before", before.ru_maxrss * 1024}};
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) { return kindling::bench::report(argc == 2 ? argv[1] : "", kindling::bench::measure); }
