#include <bit>
#include <charconv>
#include <random>

#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/table.hpp>

#include "support/common.hpp"

namespace test {
namespace {

// Sixty rows of the columns x and y, each of which goes round its list.
std::filesystem::path cycling_table(const TemporaryFolder& folder, const Strings& xs, const Strings& ys) {
  std::string text = "x,y\n";
  for (size_t i = 0; i < 60; ++i) text += xs[i % xs.size()] + ',' + ys[i % ys.size()] + '\n';
  return folder.write("a.csv", text);
}

kd::TableData all_rows_of(const std::filesystem::path& path, kd::TableOptions options = {}) {
  options.target = {"y"};
  options.validation = 0;
  return kd::read_table(path, options);
}

}  // namespace

TEST_CASE("bytes that are not UTF-8 are refused by line, until the encoding is named", "[data]") {
  const TemporaryFolder folder;
  const auto path = cycling_table(folder, {"1", "2"}, {"Lodz", "Gda\xf1sk"});
  CHECK_THROWS_WITH(all_rows_of(path),
                    has("a.csv: line 3 is not valid UTF-8") && has("\"encoding\"") && has("windows-1252"));
  const kd::TableEncoding encoding = all_rows_of(path, {.encoding = "windows-1250"}).encoding;
  CHECK(encoding.targets[0].labels == Strings{"Gdańsk", "Lodz"});
  const auto other = folder.write("b.csv", "x,y\n1,Gdańsk\n");
  CHECK(numbers_in(encoding.read(other, {.with_targets = true, .encoding = "utf-8"})["target"].values) == Numbers{0});
  CHECK_THROWS_WITH(all_rows_of(folder.write("c.csv", std::string("x\0,\0y\0\n\0", 8))), has("utf-16le"));
}

TEST_CASE("if all lines have the same number of tabs, each is a row", "[data]") {
  const TemporaryFolder folder;
  const auto labels_in = [&](const std::string& rows, const kd::TableOptions& options = {}) {
    return all_rows_of(folder.write("a.txt", "x\ty\n" + rows), options).encoding.inputs[0].labels;
  };
  const std::string stray = "\"a\t1\nb\t2\nc\"\t3\n\"d \"\"e\"\"\"\t4\n\"f\" g\t5\n";
  CHECK(labels_in(stray) == Strings{"\"a", "\"f\" g", "b", "c\"", "d \"e\""});
  CHECK(labels_in("\"a\t1\nb\t2\n") == Strings{"\"a", "b"});
  CHECK(labels_in("\"a\nb\"\t1\nc\t2\n") == Strings{"a\nb", "c"});
  CHECK(labels_in("\"a\t1\nb\"\t2\nc\t3\n", {.quotes_span_lines = true}) == Strings{"a\t1\nb", "c"});

  // The only line with other tabs may come long after the first quote.
  std::string late = "\"a\t1\nb\"\t2\n";
  for (int i = 0; i < 300'000; ++i) late += "c\t3\n";
  CHECK(labels_in(late).size() == 3);
  CHECK(labels_in(late + "\"d\te\"\t4\n") == Strings{"a\t1\nb", "c", "d\te"});
}

TEST_CASE("the spellings of true and of yes are one label", "[data]") {
  const TemporaryFolder folder;
  const auto path = cycling_table(folder, {"Yes", "no", "yes", "NO"}, {"True", "false", "TRUE", "False"});
  const kd::TableData data = all_rows_of(path);
  CHECK(data.encoding.inputs[0].labels == Strings{"no", "Yes"});
  CHECK(data.encoding.targets[0].labels == Strings{"false", "True"});
  CHECK(numbers_in(data.train["target"].values.slice(0, 0, 4)) == Numbers{1, 0, 1, 0});
  const kd::Dataset more = data.encoding.read(folder.write("b.csv", "x,y\nYES,true\n"), {.with_targets = true});
  CHECK(numbers_in(more["input"].values) == Numbers{0, 1});
  CHECK(numbers_in(more["target"].values) == Numbers{1});
  CHECK(all_rows_of(path, {.label_case = kd::LabelCase::keep}).encoding.targets[0].labels.size() == 4);
}

TEST_CASE("a no-break space within a label is a space", "[data]") {
  const TemporaryFolder folder;
  const auto path = cycling_table(folder, {"Old\u00a0Town", "Old Town", "Port"}, {"a\u00a0b", "c", "a b"});
  const kd::TableData data = all_rows_of(path);
  CHECK(data.encoding.inputs[0].labels == Strings{"Old Town", "Port"});
  CHECK(data.encoding.targets[0].labels == Strings{"a b", "c"});
  CHECK(numbers_in(data.train["target"].values.slice(0, 0, 3)) == Numbers{0, 1, 0});
  CHECK(data.encoding.read(path, {.with_targets = true})["input"].values.equal(data.train["input"].values));
  CHECK(all_rows_of(path, {.label_case = kd::LabelCase::keep}).encoding.targets[0].labels.size() == 3);
}

TEST_CASE("other classes that differ only in case are refused until label_case says", "[data]") {
  const TemporaryFolder folder;
  const auto path = cycling_table(folder, {"a", "A"}, {"Émeu", "dog", "émeu"});
  CHECK_THROWS_WITH(all_rows_of(path), has("line 4") && has("\"Émeu\" and \"émeu\"") && has("label_case"));
  CHECK(all_rows_of(path, {.label_case = kd::LabelCase::keep}).encoding.targets[0].labels.size() == 3);
  const kd::TableEncoding folded = all_rows_of(path, {.label_case = kd::LabelCase::fold}).encoding;
  CHECK(folded.targets[0].labels == Strings{"dog", "Émeu"});
  CHECK(folded.inputs[0].labels == Strings{"A", "a"});
  CHECK(numbers_in(folded.read(folder.write("b.csv", "x,y\na,DOG\n"), {.with_targets = true})["target"].values) ==
        Numbers{0});
}

TEST_CASE("a word for no value among classes is refused until missing is set", "[data]") {
  const TemporaryFolder folder;
  const std::string word = GENERATE("NA", "null", "?");
  const auto path = cycling_table(folder, {"1", "2"}, {"EU", word, "AS"});
  CHECK_THROWS_WITH(all_rows_of(path), has("line 3") && has('"' + word + '"') && has("\"missing\""));
  CHECK(all_rows_of(path, {.missing = {}}).train.rows() == 60);
  CHECK(all_rows_of(path, {.missing = {word}}).train.rows() == 40);
  CHECK(all_rows_of(path, {.missing_is_certain = true}).train.rows() == 40);
  const auto further = folder.write("b.csv", read_file(path));
  CHECK_THROWS_WITH(
      all_rows_of(cycling_table(folder, {"1", "2"}, {"EU", "AS"})).encoding.read(further, {.with_targets = true}),
      has("b.csv: line 3") && has("\"missing\""));
  CHECK(all_rows_of(cycling_table(folder, {"1", "2"}, {"1", word, "2"}), {.target_kind = kd::TargetKind::classes})
            .train.rows() == 40);
}

TEST_CASE("dates that may all have the year first need a date_order", "[data]") {
  const TemporaryFolder folder;
  const auto range_of = [&](const Strings& dates, kd::DateOrder order = kd::DateOrder::automatic) {
    const auto path = cycling_table(folder, dates, {"1.5", "2.5"});
    return *all_rows_of(path, {.inputs = kd::TableInputs::rich, .date_order = order}).encoding.inputs[0].range;
  };
  constexpr double day = 86'400;
  CHECK_THROWS_WITH(range_of({"24/03/31", "24/03/30"}), has("line 2") && has("date_order") && has("ymd"));
  CHECK_THROWS_WITH(range_of({"24.03.31", "24.03.30"}), has("date_order"));
  CHECK(range_of({"24/03/31", "24/03/30"}, kd::DateOrder::year_first) == std::pair(19'812 * day, 19'813 * day));
  CHECK(range_of({"24/03/31", "24/03/99"}).first == 10'674 * day);  // No month has a day 99.
  const kd::TableEncoding iso = all_rows_of(cycling_table(folder, {"2024-03-31", "2024-03-30"}, {"1.5", "2.5"}),
                                            {.inputs = kd::TableInputs::rich})
                                    .encoding;
  CHECK_THROWS_WITH(iso.read(folder.write("b.csv", "x\n24/03/31\n")), has("year first"));
  CHECK_THROWS_WITH(iso.encode({{{"x", "24/03/31"}}}), has("year first"));
}

TEST_CASE("in a column of ticks and blanks, FALSE is a blank", "[data]") {
  const TemporaryFolder folder;
  const std::string tick = GENERATE("1", "x", "TRUE");
  const kd::TableEncoding encoding =
      all_rows_of(cycling_table(folder, {tick, ""}, {"1.5", "2.5"}), {.inputs = kd::TableInputs::rich}).encoding;
  const at::Tensor inputs =
      encoding.read(folder.write("b.csv", "x,y\n,0\nFALSE,0\n0,0\n" + tick + ",0\n"))["input"].values;
  CHECK(inputs[1].equal(inputs[0]));
  CHECK(inputs[2].equal(inputs[0]));
  CHECK_FALSE(inputs[3].equal(inputs[0]));
}

TEST_CASE("read_table warns of a column that gives the target away", "[data]") {
  const TemporaryFolder folder;
  std::string text = "copy,other,y\n";
  for (int i = 0; i < 200; ++i) text += c10::str(2 * i, ',', i * 37 % 11, ',', i, '\n');
  const CapturedWarnings warnings;
  all_rows_of(folder.write("a.csv", text));
  CHECK_THAT(warnings.text, has("\"copy\" gives the target \"y\" away") && !has("other"));
}

TEST_CASE("a float32 cell has the value of its shortest text", "[data]") {
  CHECK(kd::detail::as_written(0.1F) == 0.1);
  CHECK(kd::detail::as_written(16'777'218.0F) == 16'777'218);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  int64_t wrong = 0;
  for (uint32_t exponent = 90; exponent < 150; ++exponent) {
    for (int i = 0; i < 2000; ++i) {  // The first is a power of two.
      const auto number =
          std::bit_cast<float>(exponent << 23 | (i == 0 ? 0 : static_cast<uint32_t>(random()) & 0x807fffff));
      std::array<char, 32> text{};
      std::to_chars(text.data(), text.data() + text.size(), number);
      wrong += kd::detail::as_written(number) != std::strtod(text.data(), nullptr) ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
}

}  // namespace test
