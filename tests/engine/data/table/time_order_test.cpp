#include <kindling/engine/data/table/table.hpp>

#include "support/common.hpp"

namespace test {
namespace {

// The targets that are held out of 100 rows, each of which has its number as its target.
Numbers held_out_of_series(const std::function<std::string(int)>& date_of, kd::TableOptions options = {}) {
  const TemporaryFolder folder;
  const CapturedWarnings quiet;
  std::string text = "day,x,item,y\n";
  for (int row = 0; row < 100; ++row) text += c10::str(date_of(row), ',', row % 7, ',', row % 3, ',', row, '\n');
  options.target = {"y"};
  options.validation = 0.04;
  options.raw_targets = true;
  const kd::Dataset rows = kd::read_table(folder.write("a.csv", text), options).validation;
  return numbers_in(rows[options.user.empty() ? "raw_target" : "target"].values);
}

// Two rows a day, and ten days a month.
std::string day_of_row(int row) { return c10::str("2024-", 1 + row / 20, '-', 11 + row / 2 % 10); }

}  // namespace

TEST_CASE("rows in the order of their dates are split by time", "[data]") {
  const Numbers latest{96, 97, 98, 99};
  CHECK(held_out_of_series(day_of_row) == latest);
  CHECK(held_out_of_series(day_of_row, {.inputs = kd::TableInputs::rich}) == latest);
  CHECK(held_out_of_series(day_of_row, {.id = {"day"}}) == latest);
  CHECK(held_out_of_series(day_of_row, {.features = {"x"}}) == latest);
  CHECK(held_out_of_series([](int row) { return day_of_row(99 - row); }) == Numbers{0, 1, 2, 3});
  CHECK(held_out_of_series([](int row) { return row % 10 == 1 ? "" : day_of_row(row); }) == latest);
  CHECK(held_out_of_series([](int row) { return c10::str(1 + row % 10, '/', 1 + row / 10, "/2024"); }) == latest);
  CHECK(held_out_of_series([](int row) { return c10::str(1 + row / 10, '/', 1 + row % 10, "/2024"); }) == latest);
  CHECK(held_out_of_series([](int row) { return std::to_string(20'240'101 + row / 10 * 100 + row % 10); }) == latest);
}

TEST_CASE("a series may have a row in fifty that is out of order", "[data]") {
  const Numbers latest{96, 97, 98, 99};
  CHECK(held_out_of_series([](int row) { return day_of_row(row == 50 ? 0 : row); }) == latest);
  CHECK(held_out_of_series([](int row) { return row == 0 ? "unknown" : day_of_row(row); }) == latest);
  CHECK(held_out_of_series([](int row) { return day_of_row(row % 50); }) == Numbers{48, 49, 98, 99});
  CHECK(held_out_of_series([](int row) { return row % 30 == 5 ? "unknown" : day_of_row(row); }) != latest);
}

TEST_CASE("other rows are shuffled", "[data]") {
  const Numbers drawn = held_out_of_series(day_of_row, {.split = kd::SplitBy::random});
  REQUIRE(drawn != Numbers{96, 97, 98, 99});
  CHECK(held_out_of_series(day_of_row, {.split = kd::SplitBy::shuffled}) == drawn);
  CHECK(held_out_of_series(day_of_row, {.user = "x", .item = "item"}) == drawn);
  CHECK(held_out_of_series([](int row) { return day_of_row(row * 37 % 100); }) == drawn);
  CHECK(held_out_of_series([](int row) { return day_of_row(std::min(row, 37)); }) == drawn);  // 19 dates.
  CHECK(held_out_of_series([](int row) { return day_of_row(std::min(row, 38)); }) != drawn);
  CHECK(held_out_of_series([](int row) { return std::to_string(row); }) == drawn);
}

}  // namespace test
