#include <cmath>

#include <kindling/engine/data/random.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/files/detail/reader.hpp>

#include "support/files.hpp"

namespace test {
namespace {

// The header, and then the rows.
Strings cells_of(const std::string& bytes) {
  const TemporaryFolder folder;
  kd::detail::CsvReader reader(folder.write("t.csv", bytes), {.names = {"y"}});
  Strings cells = reader.header();
  while (reader.next()) {
    for (size_t i = 0; i < reader.header().size(); ++i) cells.emplace_back(reader.cell(i));
  }
  return cells;
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

std::string as_utf16(std::u16string_view text) { return {reinterpret_cast<const char*>(text.data()), 2 * text.size()}; }

}  // namespace

TEST_CASE("a table is the same however it was saved", "[data]") {
  const std::string bytes =
      GENERATE(as<std::string>(), "x,y\né,1\n", "x;y\r\né;1", "x\ty\ré\t1\r", "x|y\né|1\n", "\ufeffx,y\né,1\n",
               "\"x\", \"y\" \n é , \"1\"\n", "sep=;\nx;y\né;1\n", "y\n\nSales, by year, in all\nx;y\n;\n\né;1\n;\n",
               "y,\nx,y\né,1,,\nx,y\n", as_utf16(u"\ufeffx\ty\r\né\t1\r\n"), gzipped("x,y\né,1\n"));
  CAPTURE(bytes);
  CHECK(cells_of(bytes) == Strings{"x", "y", "é", "1"});
}

TEST_CASE("joined files lose their further headers", "[data]") {
  CHECK(cells_of(repeated("\ufeffx,y\na,b\n", 2)) == Strings{"x", "y", "a", "b", "a", "b"});
  CHECK(cells_of(repeated("Unnamed: 0,y\n0,b\n", 2)) == Strings{"", "y", "0", "b", "0", "b"});
}

TEST_CASE("quotes hold delimiters, line breaks and quotes", "[data]") {
  CHECK(cells_of("x,y\n\"a,\nb\",\"\"\"\"\n5\" nail,\"Big\" Joe\n") ==
        Strings{"x", "y", "a,\nb", "\"", "5\" nail", "\"Big\" Joe"});
  CHECK(cells_of("y\n1,5\n") == Strings{"y", "1,5"});
}

TEST_CASE("text is decoded and cut the same wherever a piece ends", "[data]") {
  const std::string row = "\"é\"\"\r\n😀\",1\r\n";
  for (const std::string& bytes : {row + "é", as_utf16(u"\ufeff\"é\"\"\r\n😀\",1\r\né")}) {
    for (size_t cut = 4; cut <= bytes.size(); ++cut) {
      kd::detail::TextDecoder decoder;
      std::string text;
      REQUIRE(decoder.decode(bytes.substr(0, cut), /*last=*/false, text));
      REQUIRE(decoder.decode(bytes.substr(cut), /*last=*/true, text));
      CHECK(text == row + "é");
    }
  }
  const Strings first{"x", "y", "é\"\r\n😀", "1"};
  for (size_t cut = 0; cut <= row.size(); ++cut) {
    const std::string padding((1 << 20) - 5 - cut, ' ');
    CHECK(cells_of(c10::str("x,y\n", padding, '\n', row)) == first);
  }
}

TEST_CASE("numbers are read as spreadsheets write them", "[data]") {
  const auto [text, mark, value] = GENERATE(table<std::string, char, double>({
      {"0.1", '.', 0.1},
      {"-12,5", ',', -12.5},
      {"+.5", '.', 0.5},
      {"1,5E-3", ',', 1.5e-3},
      {"0.30000000000000004", '.', 0.1 + 0.2},
      {"123456789012345678901234", '.', 123456789012345678901234.0},
      {"1,234,567.5", '.', 1234567.5},
      {"1.234,5 €", ',', 1234.5},
      {"12,34,567", '.', 1234567},
      {"1 234", ',', 1234},
      {"($1,200)", '.', -1200},
      {"\u22123", '.', -3},
      {"25%", '.', 0.25},
  }));
  CHECK(kd::detail::parse_number(text, mark) == value);
}

TEST_CASE("digits with a mark anywhere among them give what strtod gives", "[data]") {
  for (uint64_t round = 0; round < 3000; ++round) {
    std::string text = std::to_string(kd::detail::mix(1, round)).substr(1, 1 + round % 18);
    if (const size_t at = kd::detail::mix(2, round) % 20; at <= text.size()) text.insert(at, ".");
    if (round % 5 == 0) text.insert(0, "-");
    CAPTURE(text);
    const double expected = std::stod(text);
    REQUIRE(kd::detail::parse_number(text, '.') == expected);
    std::ranges::replace(text, '.', ',');
    REQUIRE(kd::detail::parse_number(text, ',') == expected);
    text[kd::detail::mix(3, round) % text.size()] = round % 2 == 0 ? ':' : '/';
    REQUIRE(!kd::detail::is_number(text));
  }
}

TEST_CASE("what only resembles a number or a date is none", "[data]") {
  for (const char* text :
       {"", "-", ".", "inf", "nan", "1e39", "0x10", "1.2.3", "1,23,4", "--1", "1e", "3 kg", "$", "1 2"}) {
    CAPTURE(text);
    CHECK(!kd::detail::is_number(text));
  }
  CHECK(std::isnan(kd::detail::parse_number("0,123", '.')));
  CHECK(kd::detail::parse_date("1970-01-02") == 86'400);
  CHECK(kd::detail::parse_date("1970-02-01T01:00:30.5+02:00") == 31 * 86'400 - 3600 + 30.5);
  for (const char* text : {"2023-02-29", "01/02/2024", "2024-01-01 5", "2024"})
    CHECK(std::isnan(kd::detail::parse_date(text)));
}

TEST_CASE("a broken file, or one past a limit, is refused with its line", "[data]") {
  CHECK_THROWS_WITH(cells_of(""), has("t.csv: the file is empty"));
  CHECK_THROWS_WITH(cells_of("x,y\n\"a\nb\",1\n2\n"), has("line 4 has 1 cell, but the header on line 1 has 2"));
  CHECK_THROWS_WITH(cells_of("x,y\n1,2,3\n"), has("line 2 has 3 cells"));
  CHECK_THROWS_WITH(cells_of("x,y\n\"a,1\n\"b\",2\n"), has("line 2: a quote opens"));
  CHECK_THROWS_WITH(cells_of("PK\3\4..."), has("workbook"));
  CHECK_THROWS_WITH(cells_of(std::string("x,y\n\0", 5)), has("not a text file"));
  CHECK_THROWS_WITH(cells_of("y" + repeated(",x", 65'536)), has("limit of 65,536 columns"));
  CHECK_THROWS_WITH(cells_of("x,y\n1," + std::string((1 << 20) + 1, 'a')), has("line 2, column 2: the cell is longer"));
  CHECK_THROWS_WITH(cells_of("x,y\n\"" + std::string(18 << 20, 'a')), has("line 2: the row is longer"));
  const std::string packed = gzipped(repeated(std::string(1023, ' ') + '\n', 1024));
  CHECK_THROWS_WITH(cells_of(gzipped("x,y\n") + repeated(packed, 40)), has("unpacks to more than the limit"));
}

}  // namespace test
