#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>

#include "harness.hpp"

std::vector<std::string> fuzz::seeds() {
  return {"city=New%20York/year=2024/a.csv", "a=__HIVE_DEFAULT_PARTITION__/b=%4/c"};
}

// The bytes are the path of a shard. Nothing lies below a device, so no folder is read.
void fuzz::read(std::string_view bytes) {
  const kindling::detail::ShardList list({"/dev/null/first.csv", "/dev/null/x" + std::string(bytes)});
  for (const std::string& column : list.partition_columns()) {
    if (!list.partition_value(0, column) && !list.partition_value(1, column))
      throw kindling::Error("no shard has the column ", column);
  }
}
