#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/table.hpp>

#include "harness.hpp"

std::vector<std::string> fuzz::seeds() {
  using namespace std::string_literals;
  return {"x,c,y\n1.5,a,1\n-2e3,\"b,\"\"\n\",0\nNA,,1\n4,a,0\n",
          "A title\r\n\r\nc;x;y;\r\né;1.234,5 €;No;\r\nb;(12%);yes;\r\n;;;\r\nb;3;no;\r\n",
          "\xff\xfex\0\t\0y\0\n\0a\0\t\0b\0\n\0a\0\t\0c\0\n\0a\0\t\0c\0"s,
          "x|c|y\n2024-01-31|a|1.25\n2024-02-01T10:00:00.5+01:00|b|3\n2024-03|a|4\n2025-01-01 10:00Z|c|4\n ",
          "x,c,y\n13/01/24 1:30 PM,a,1\n\"Mar 2, 2024\",,2\n,b,3\n01/02/2024,a,4\n\r",
          "x\tc\ty\n24/03/31\t\"a\tTrue\n24/04/01\tb\"\tTRUE\n24/04/02\t\"c\"\tno\n",
          " 1.5  \"a b\"  1\n 2    c      2\n NA   c      3\n\t"};
}

// The last byte picks the options, so that the fuzzer reaches them all.
void fuzz::read(std::string_view bytes) {
  using namespace kindling;
  const std::filesystem::path path = as_file(bytes);
  TableOptions options{.target = {"y"}};
  if (bytes.ends_with(' ')) options = {.target = {"y"}, .split = SplitBy::time, .split_column = "x"};
  if (bytes.ends_with(',')) options = {.target = {"y"}, .test = 0.2, .split = SplitBy::group, .split_column = "c"};
  if (bytes.ends_with(';')) options = {.target = {"y"}, .user = "x", .item = "c"};
  if (bytes.ends_with('|')) options = {.target = {"y", "x"}, .target_kind = TargetKind::binary};
  if (bytes.ends_with('\r')) options.inputs = TableInputs::rich_with_ids;
  if (bytes.ends_with('\t')) options = {.target = {"y"}, .inputs = TableInputs::rich, .columns = {"x", "c", "y"}};
  const TableEncoding encoding = read_table(path, options).encoding;
  if (TableEncoding::from_json(nlohmann::json::parse(encoding.to_json().dump())) != encoding)
    throw Error("the encoding did not come back from JSON");
  static_cast<void>(encoding.read(path, {.with_targets = true}));
}
