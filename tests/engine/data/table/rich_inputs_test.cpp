#include <cmath>
#include <numbers>

#include <nlohmann/json.hpp>

#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/load_table.hpp>

#include "support/common.hpp"

namespace test {
namespace {

kd::TableData rich_table(const std::string& text, kd::TableOptions options = {}) {
  const TemporaryFolder folder;
  options.target = {"y"};
  options.validation = 0;
  if (options.inputs == kd::TableInputs::basic) options.inputs = kd::TableInputs::rich_with_ids;
  return kd::read_table(folder.write("t.csv", text), options);
}

// A column "x" with these cells, beside a target.
std::string column_of(const Strings& cells) {
  std::string text = "x;y\n";
  for (int row = 0; const std::string& cell : cells) text += cell + ';' + std::to_string(++row) + '\n';
  return text;
}

Numbers encoded(const kd::TableEncoding& encoding, const std::string& cell) {
  return numbers_in(encoding.encode({{{"x", cell}}})["input"].values);
}

double clipped(double z) { return z / std::sqrt(1 + z * z / 9); }

bool are_close(const Numbers& actual, const Numbers& expected) {
  UNSCOPED_INFO(Catch::Detail::stringify(actual) << " should be " << Catch::Detail::stringify(expected));
  return std::ranges::equal(actual, expected, [](double a, double b) { return std::abs(a - b) < 1e-6; });
}

}  // namespace

TEST_CASE("a number is scaled by its quartiles and ranked, so one wild cell changes no other", "[data]") {
  Strings cells;
  for (int value = 0; value < 32; ++value) cells.push_back(std::to_string(value));
  cells.emplace_back(GENERATE("32", "1e30"));
  // The median is 16, the quartiles are 8 and 24, and each value is a quantile.
  const kd::TableEncoding encoding = rich_table(column_of(cells)).encoding;
  const CapturedWarnings warnings;
  CHECK(are_close(encoded(encoding, "16"), {0, 0}));
  CHECK(are_close(encoded(encoding, "24"), {clipped(0.5), 0.75}));
  CHECK(are_close(encoded(encoding, "2.5"), {clipped(-13.5 / 16), 3 * 2.5 / 32 - 1.5}));
  CHECK(are_close(encoded(encoding, "3e38"), {3, 1.5}));
  CHECK(are_close(encoded(encoding, "-3e38"), {-3, -1.5}));
  CHECK(are_close(encoded(encoding, ""), {0, 0}));
}

TEST_CASE("a column that is mostly one value is scaled by the usual distance of the others", "[data]") {
  Strings cells(30, "0");
  cells.insert(cells.end(), {"2", "4", "1e9"});
  const kd::TableEncoding encoding = rich_table(column_of(cells)).encoding;
  CHECK(are_close(encoded(encoding, "0"), {0, 3 * 14.5 / 32 - 1.5}));
  CHECK(are_close(encoded(encoding, "4"), {clipped(1), 3 * 31.0 / 32 - 1.5}));
}

TEST_CASE("a column of ticks and blanks keeps its meaning", "[data]") {
  const kd::TableData data = rich_table(column_of({"1", "", "1", "NA"}));
  CHECK(numbers_in(data.train["input"].values) == Numbers{0, 0, 0, 1, 0, 0, 0, 1});
  CHECK(encoded(data.encoding, "0") == Numbers{0, 1});
  CHECK(encoded(rich_table(column_of({"TRUE", ""})).encoding, "false") == Numbers{2});
}

TEST_CASE("a target of ticks and blanks, a wild target and a date far from training get a warning", "[data]") {
  const CapturedWarnings warnings;
  rich_table(column_of(Strings(60, "1")));
  CHECK(warnings.text.empty());
  rich_table(column_of(Strings(60, "1")) + "1;9999\n");
  CHECK_THAT(warnings.text, has("has one value, 9999,"));
  rich_table("x,y\n1,1\n2,\n3,1\n");
  CHECK_THAT(warnings.text, has("if a blank means no"));
  const kd::TableEncoding dates = rich_table(column_of({"2024-01-01", "2024-02-01"})).encoding;
  encoded(dates, "2024-12-01");
  encoded(dates, "17:30");
  CHECK_THAT(warnings.text, has("1 in \"x\" (the first is \"17:30\")") && !has("2024-12-01"));
}

TEST_CASE("categories are ids, with 0 for an unseen one, and thousands of them are kept", "[data]") {
  const kd::TableData few = rich_table(column_of({"red", "blue", "", "red"}));
  CHECK(numbers_in(few.train["input"].values) == Numbers{2, 1, 3, 2});
  const CapturedWarnings warnings;
  CHECK(encoded(few.encoding, "teal") == Numbers{0});
  CHECK_THAT(warnings.text, has("\"teal\""));
  CHECK(rich_table(column_of({"red", "blue"}), {.inputs = kd::TableInputs::rich}).encoding.input_width() == 2);

  Strings cells;
  for (int row = 0; row < 36'000; ++row) cells.push_back("shop" + std::to_string(row % 12'000));
  const kd::TableEncoding many = rich_table(column_of(cells)).encoding;
  CHECK(many.input_width() == 1);
  CHECK(many.inputs[0].labels.size() == 12'000);
}

TEST_CASE("a date means the same in each spelling", "[data]") {
  using enum kd::DateOrder;
  // 2 March 2024 is 54 years with 13 leap days, and then 31 + 29 + 1 days, after 1 January 1970.
  constexpr double midnight = (54 * 365 + 13 + 61) * 86'400.0;
  for (const char* text : {"2024-03-02", "2024/3/2", "2024.03.02", "2024. 03. 02.", "2024-Mar-02", "02MAR2024",
                           "2 March 2024", "02-Mar-24", "Mar 2, 2024", "2nd MAR 2024", "Sat, 02 Mar 2024 00:00:00 GMT",
                           "2024年3月2日", "2024-03-02 12:00 AM"}) {
    CAPTURE(text);
    CHECK(kd::detail::parse_date(text) == midnight);
  }
  for (const char* text : {"02/03/2024", "2.3.2024", "2. 3. 2024", "02.03.24", "2-3-24"})
    CHECK(kd::detail::parse_date(text, day_first) == midnight);
  CHECK(kd::detail::parse_date("3/2/24 1:30:15 PM", month_first) == midnight + 13 * 3600 + 30 * 60 + 15);
  CHECK(kd::detail::parse_date("24/03/02", year_first) == midnight);
  CHECK(kd::detail::parse_date("Mar-24") == midnight - 86'400);
  CHECK(kd::detail::parse_date("9:30") == 9.5 * 3600);
  for (const char* text :
       {"1.2.10", "10-19", "30/02/2024", "2024.03", "May", "Marble 2 2024", "1/2", "13:00 PM", "1 2 2024"}) {
    CAPTURE(text);
    CHECK_FALSE(kd::detail::is_date(text, automatic));
  }
}

TEST_CASE("a date gives a trend, and the cycles that the training rows cover", "[data]") {
  using enum kd::Cycle;
  const auto cycles = [](const Strings& cells) { return rich_table(column_of(cells)).encoding.inputs[0].cycles; };
  CHECK((cycles({"08:00", "17:30"}) == std::vector{day}));
  CHECK((cycles({"2024-01-01", "2024-01-09"}) == std::vector{week}));
  CHECK((cycles({"2023-01-01", "2024-03-09 10:00"}) == std::vector{day, week, month, year}));

  // The 1st is a Monday. The dates have their median on the 5th, and their quartiles four days apart.
  Strings cells;
  for (int date = 1; date <= 9; ++date) cells.push_back("2024-01-0" + std::to_string(date));
  cells.emplace_back("");
  const kd::TableEncoding encoding = rich_table(column_of(cells)).encoding;
  const double wednesday = 2 * std::numbers::pi * 2 / 7;
  CHECK(are_close(encoded(encoding, "2024-01-01"), {clipped(-1), 0, 1, 0}));
  CHECK(are_close(encoded(encoding, "17 Jan 2024"), {clipped(3), std::sin(wednesday), std::cos(wednesday), 0}));
  CHECK(are_close(encoded(encoding, ""), {0, 0, 0, 1}));
}

TEST_CASE("a file's dates show whether the day is first, however late", "[data]") {
  Strings iso(300, "2024-03-02");
  Strings day_first(300, "02/03/2024");
  Strings month_first(300, "3/2/24");
  CHECK_THROWS_WITH(rich_table(column_of(day_first)), has("line 2, column \"x\"") && has("\"date_order\""));
  CHECK(rich_table(column_of({"02.03.2024"})).encoding.date_order == kd::DateOrder::day_first);
  CHECK(rich_table(column_of(day_first), {.date_order = kd::DateOrder::day_first}).encoding.inputs[0].offset ==
        rich_table(column_of(iso)).encoding.inputs[0].offset);

  iso.emplace_back("2024-03-31");
  day_first.emplace_back("31/03/2024");
  month_first.emplace_back("3/31/24");
  const kd::TableData expected = rich_table(column_of(iso));
  const TemporaryFolder folder;
  for (const Strings& cells : {day_first, month_first}) {
    CHECK(rich_table(column_of(cells)).train["input"].values.equal(expected.train["input"].values));
    CHECK(expected.encoding.read(folder.write("new.csv", column_of(cells)))["input"].values.equal(
        expected.train["input"].values));
  }
  CHECK_THROWS_WITH(expected.encoding.read(folder.write("new.csv", "x\n02/03/2024\n")), has("day or the month first"));
  day_first.emplace_back("03/30/2024");
  CHECK_THROWS_WITH(rich_table(column_of(day_first)), has("line 303") && has("dmy"));
  iso.emplace_back("soon");
  CHECK_THROWS_WITH(rich_table(column_of(iso)), has("line 303") && has("\"soon\" is not a date") && has("\"missing\""));
}

TEST_CASE("a rich encoding comes back from JSON", "[data]") {
  const std::string text = "n,day,kind,y\n1,13/01/2024,a,1\n,14/05/2025 10:00,b,2\n3,,a,3\n7,01/02/2024,,4\n";
  const kd::TableEncoding encoding = rich_table(text).encoding;
  nlohmann::json saved = nlohmann::json::parse(encoding.to_json().dump());
  CHECK(saved["format"] == 2);
  CHECK(kd::TableEncoding::from_json(saved) == encoding);
  saved["inputs"][0]["quantiles"] = {2, 1};
  CHECK_THROWS_WITH(kd::TableEncoding::from_json(saved), has("damaged"));
}

TEST_CASE("a file without a header is the same however its columns are parted", "[data]") {
  const kd::TableData expected = rich_table("x,name,y\n1.5,a b,10\n2,c,20\n4,a b,30\n");
  const std::string text =
      GENERATE(as<std::string>(), "1.5,a b,10\n2,c,20\n4,a b,30\n", "\n1.5, a b, 10\n2, c, 20\n4, a b, 30\n\n",
               "|A title here\n1.5\ta b\t10\n2\tc\t20\n4\ta b\t30", "x;name;y\n1,5;a b;10\n2;c;20\n4;a b;30\n",
               "  1.5  \"a b\"\t10 \r\n  2    c  20\r\n  4    \"a b\" 30\r\n");
  CAPTURE(text);
  const kd::TableData data = rich_table(text, {.columns = {"x", "name", "y"}});
  CHECK(data.train["input"].values.equal(expected.train["input"].values));
  CHECK(data.train["target"].values.equal(expected.train["target"].values));

  const TemporaryFolder folder;
  for (const char* further : {"2,c,20\n", "2\tc\n", "name,x\nc,2\n"})
    CHECK(data.encoding.read(folder.write("new.csv", further))["input"].values.equal(
        expected.train["input"].values.slice(0, 1, 2)));
  CHECK_THROWS_WITH(data.encoding.read(folder.write("new.csv", "2,c,20,7\n")),
                    has("line 1 has 4 cells, but \"columns\" names 3"));
}

TEST_CASE("columns replace the names on a header line, and a file with too few cells is refused", "[data]") {
  CHECK(rich_table("a,b\n1,2\n3,4\n", {.header_line = 1, .columns = {"x", "y"}}).train.rows() == 2);
  CHECK_THROWS_WITH(rich_table("1,2\n3\n", {.columns = {"x", "y"}}), has("line 2 has 1 cell, but \"columns\" names 2"));
  CHECK_THROWS_WITH(rich_table("1\n2,3\n", {.columns = {"x", "y"}}), has("line 1 has 1 cell"));
  CHECK_THROWS_WITH(rich_table("a,b\n1,2\n3,4\n", {.columns = {"x", "y"}}), has("\"header_line\""));
  CHECK_THROWS_WITH(rich_table("", {.columns = {"x", "y"}}), has("there are no rows"));
  CHECK_THROWS_WITH(rich_table("39,State-gov,yes\n"), has("no column \"y\"") && has("\"columns\""));
}

TEST_CASE("columns that are aligned with spaces are found by their header", "[data]") {
  const kd::TableData data = rich_table("Values of y by kind\n   kind     y\n   a       10\n   b        5\n");
  CHECK(numbers_in(data.train["input"].values) == Numbers{1, 2});
  CHECK(numbers_in(data.train["target"].values) == Numbers{1, -1});
}

TEST_CASE("only a column that gives the target away is named, though the file is sorted by the target", "[data]") {
  std::string text = "constant,noise,good,copy,refund,y\n";
  for (int row = 0; row < 400; ++row) {
    const bool is_yes = row >= 300;
    const bool is_flipped = row % 10 == 0;
    text += c10::str("1,", row * 37 % 101, ',', is_yes != is_flipped, ',', is_yes ? "won" : "lost", ',',
                     is_yes ? "" : std::to_string(row % 7), ',', is_yes ? "yes" : "no", '\n');
  }
  const TemporaryFolder folder;
  const Strings found = kd::detail::load_table(folder.write("t.csv", text), {.target = {"y"}}, nullptr).giveaways;
  REQUIRE(found.size() == 2);
  CHECK_THAT(found[0], has("\"copy\" gives the target \"y\" away"));
  CHECK_THAT(found[1], has("\"refund\""));
}

TEST_CASE("a copy of a skewed or a rare target is found, also with holes in it", "[data]") {
  const bool is_rare = GENERATE(false, true);
  std::string text = "noise,copy,y\n";
  for (int row = 0; row < 600; ++row) {
    const std::string target = is_rare ? std::to_string(row % 71 == 3 ? 1 : 0) : c10::str(std::pow(1.1, row * 7 % 600));
    text += c10::str(row * 37 % 101, ',', row % 20 == 0 ? "" : target, ',', target, '\n');
  }
  const TemporaryFolder folder;
  const Strings found = kd::detail::load_table(folder.write("t.csv", text), {.target = {"y"}}, nullptr).giveaways;
  REQUIRE(found.size() == 1);
  CHECK_THAT(found[0], has("\"copy\""));
}

}  // namespace test
