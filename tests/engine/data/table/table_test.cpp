#include <kindling/engine/data/table/table.hpp>

#include <cmath>

#include <ATen/Parallel.h>
#include <nlohmann/json.hpp>

#include "support/common.hpp"

namespace test {
namespace {

kd::TableData loaded(const std::string& text, const kd::TableOptions& options = {.target = {"y"}, .validation = 0}) {
  const TemporaryFolder folder;
  return kd::read_table(folder.write("t.csv", text), options);
}

Numbers inputs_of(const kd::Dataset& rows) { return numbers_in(rows["input"].values); }
Numbers targets_of(const kd::Dataset& rows) { return numbers_in(rows["target"].values); }

struct ThreadCount {
  explicit ThreadCount(int threads) { at::set_num_threads(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { at::set_num_threads(before); }

  int before = at::get_num_threads();
};

// In training, size has mean 3 and deviation 2, y has 20 and 10, and z has 2 and 1. The last day is held out.
kd::TableData shop() {
  return loaded(
      "key;day;size;color;y;z;\n"
      "001;2024-01-01;1,0;red;10;1;\n"
      "002;2024-01-02;5;blue;30;1;\n"
      "003;2024-01-03;NA;;10;3;\n"
      "004;2024-01-03;99;pink;;3;\n"
      "005;2024-01-04;;red;30;3;\n"
      "006;2024-02-01;11;green;50;0;\n",
      {.target = {"y", "z"}, .id = {"key"}, .split = kd::SplitBy::time, .split_column = "day"});
}

}  // namespace

TEST_CASE("a table is encoded with the statistics and categories of its training rows", "[data]") {
  const kd::TableData data = shop();
  // Each row is size, blue, red, and no color.
  CHECK(inputs_of(data.train) == Numbers{-1, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0});
  CHECK(targets_of(data.train) == Numbers{-1, -1, 1, -1, -1, 1, 1, 1});
  CHECK(inputs_of(data.validation) == Numbers{4, 0, 0, 0});
  CHECK(targets_of(data.validation) == Numbers{3, -2});
  CHECK(data.test.rows() == 0);
  CHECK(data.notes == Strings{"ignored: 1 unnamed column", "numbers have decimal commas",
                              "dropped 1 row with no target", "missing cells filled with the training mean: \"size\" 2",
                              "missing cells taken as a category: \"color\" 1", "one-hot widths: \"color\" 3",
                              "held-out cells of a category that training lacks, all zeros: \"color\" 1"});
}

TEST_CASE("further rows are matched by name, in a dialect of their own", "[data]") {
  const kd::TableEncoding encoding = shop().encoding;
  const TemporaryFolder folder;
  const CapturedWarnings warnings;
  const auto path = folder.write("new.csv", "color,extra,key,size\nblue,a,007,4.5\n,,,\nteal,b,=1,\nplum,c,,3\n,,,\n");
  CHECK(encoding.id_columns_in(path) == Strings{"key"});
  std::vector<kd::TableChunk> chunks;
  encoding.read(path, {.with_targets = false}, [&](const kd::TableChunk& chunk) { chunks.push_back(chunk); });
  REQUIRE(chunks.size() == 1);
  CHECK(inputs_of(chunks[0].rows) == Numbers{0.75, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0});
  CHECK(chunks[0].ids == std::vector<Strings>{{"007", "", "=1", ""}});
  CHECK_THAT(warnings.text, has("2 in \"color\" (the first is \"teal\")"));
  CHECK(std::ranges::count(warnings.text, '\n') == 1);

  CHECK(inputs_of(encoding.read(folder.write("b.csv", "size\tcolor\n1,500\tred\n"))) == Numbers{-0.75, 0, 1, 0});
  CHECK_THROWS_WITH(encoding.read(path, {.with_targets = true}), has("no column \"y\""));
  CHECK_THROWS_WITH(encoding.read(folder.write("c.csv", "size,colour\n1,red\n")), has("no column \"color\""));
  CHECK_THROWS_WITH(encoding.read(folder.write("d.csv", "size,color\nbig,red\n")), has("line 2, column \"size\""));

  CHECK(inputs_of(encoding.encode({{{"size", 7.0}, {"color", "red"}}, {{"size", "2,5"}, {"color", ""}}})) ==
        Numbers{2, 0, 1, 0, -0.25, 0, 0, 1});
  CHECK_THROWS_WITH(encoding.encode({kd::TableRecord{{"size", 7.0}}}), has("has no column \"color\""));
}

TEST_CASE("an encoding comes back from JSON exactly", "[data]") {
  const kd::TableEncoding encoding = loaded("a,b,y\n0.1,é,1e-7\n0.7,,3\n0.3,x,2.2\n").encoding;
  auto saved = nlohmann::json::parse(encoding.to_json().dump());
  CHECK(kd::TableEncoding::from_json(saved) == encoding);
  saved["target_kind"] = "classes";
  CHECK_THROWS_WITH(kd::TableEncoding::from_json(saved), has("damaged"));
  saved["format"] = 3;
  CHECK_THROWS_WITH(kd::TableEncoding::from_json(saved), has("has format 3"));
}

TEST_CASE("the target's cells tell the task, unless the options do", "[data]") {
  using enum kd::TargetKind;
  CHECK(loaded("x,y\n1,b\n2,a\n").encoding.targets[0].labels == Strings{"a", "b"});
  CHECK(loaded("x,y\n1,1.0\n2,0\n").train["target"].values.equal(labels({1, 0})));
  const std::string grades = "x,y\n1,10\n2,9\n3,10.0\n4,9\n";
  CHECK(loaded(grades).target_may_be_classes);
  CHECK(targets_of(loaded(grades).train) == Numbers{1, -1, 1, -1});
  const kd::TableData classed = loaded(grades, {.target = {"y"}, .target_kind = classes, .validation = 0.5});
  CHECK(classed.encoding.targets[0].labels == Strings{"9", "10"});
  CHECK(classed.validation["target"].values.sum().item<int>() == 1);
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(classed.encoding.read(folder.write("n.csv", "x,y\n1,9\n1,8\n"), {.with_targets = true}),
                    has("line 3, column \"y\": the label \"8\""));

  CHECK(loaded("x,y\n1,yes\n2,no\n", {.target = {"y"}, .target_kind = binary, .validation = 0})
            .train["target"]
            .values.equal(floats({1, 0}).view({2, 1})));
  CHECK(loaded("x,y,z\n1,0,1\n2,1,1\n", {.target = {"y", "z"}}).encoding.target_kind == binary);
  CHECK_THROWS_WITH(loaded("x,y\n1,a\n2,b\n3,c\n", {.target = {"y"}, .target_kind = binary, .validation = 0}),
                    has("exactly two labels"));
}

TEST_CASE("users and items are numbered from 1 over the training rows", "[data]") {
  const kd::TableData data =
      loaded("u,i,t,y\n7,b,1,4\n007,a,2,2.5\nNA,b,3,1\n,b,3,1\nnew,a,4,5\n",
             {.target = {"y"}, .user = "u", .item = "i", .split = kd::SplitBy::time, .split_column = "t"});
  CHECK(data.train["input"].values.equal(labels({2, 2, 1, 1, 3, 2}).view({3, 2})));
  CHECK(targets_of(data.train) == Numbers{4, 2.5, 1});
  CHECK(inputs_of(data.validation) == Numbers{0, 1});
  CHECK(data.encoding.id_columns == Strings{"u", "i"});
}

TEST_CASE("a long table keeps its rows in order, and is read again in chunks", "[data]") {
  constexpr int64_t rows = 600'000;
  std::string text = "x,y\n";
  for (int64_t row = 0; row < rows; ++row) text.append(std::to_string(row)).append(row % 3 == 0 ? ",a\n" : ",b\n");
  const TemporaryFolder folder;
  const auto path = folder.write("t.csv", text);
  const kd::TableData data = kd::read_table(path, {.target = {"y"}, .validation = 0});
  const at::Tensor expected = at::arange(rows, at::kDouble).sub((rows - 1) / 2.0).div(rows / std::sqrt(12.0));
  CHECK(data.train["input"].values.view(-1).sub(expected).abs().max().item<double>() < 1e-6);
  CHECK(data.train["target"].values.equal(at::arange(rows).remainder(3).clamp_max(1)));
  CHECK(data.encoding.read(path)["input"].values.equal(data.train["input"].values));
}

TEST_CASE("the number of threads changes neither a table nor its first error", "[data]") {
  // Each row takes two lines, so the last is 300,001.
  std::string text = "x,c,y\n";
  for (int row = 0; row < 150'000; ++row) {
    text.append(std::to_string(row / 7.0)).append(row % 3 == 0 ? ",\"a\n\"\"\"," : ",\"b\nc\",");
    text.append(std::to_string(row)).append("\n");
  }
  const auto load_with = [&](int threads, const std::string& tail = "") {
    const ThreadCount count(threads);
    return loaded(text + tail, {.target = {"y"}, .test = 0.1});
  };
  const kd::TableData one = load_with(1);
  const kd::TableData three = load_with(3);
  CHECK(three.encoding == one.encoding);
  CHECK(three.encoding.inputs[1].labels == Strings{"a\n\"", "b\nc"});
  for (const auto part : {&kd::TableData::train, &kd::TableData::validation, &kd::TableData::test}) {
    for (const char* name : {"input", "target"}) CHECK((three.*part)[name].values.equal((one.*part)[name].values));
  }
  for (const int threads : {1, 3}) {
    CHECK_THROWS_WITH(load_with(threads, "one,a,1\n2\n"), has("line 300002, column \"x\""));
    CHECK_THROWS_WITH(load_with(threads, "2\none,a,1\n"), has("line 300002 has 1 cell"));
    CHECK_THROWS_WITH(load_with(threads, "one,a,1\n" + text + "2\n"), has("line 300002, column \"x\""));
  }
}

TEST_CASE("a number that stands for no value does so with zero decimals too", "[data]") {
  const kd::TableOptions options{.target = {"y"}, .missing = {"-999", " -1.0"}, .validation = 0};
  CHECK(inputs_of(loaded("x,y\n1.0,5\n-999.0,6\n-1,7\n3.0,8\n", options).train) == Numbers{-1, 0, 0, 1});
}

TEST_CASE("a column of text has no say in the decimal mark", "[data]") {
  CHECK_THROWS_WITH(loaded("room;x;y\nhall;1,234;5\n2.1;2,345;6\nattic;3,456;7\n"),
                    has("may have decimals or thousands"));
  CHECK(loaded("x;z;y\n1.234;NA;5\n2;NA;6\n3;0,5;7\n").encoding.inputs[0].offset == 413);
}

TEST_CASE("a column like an identifier is left out, unless it is declared", "[data]") {
  const int rows = GENERATE(30, 10'001);
  std::string text = "name,x,y\n";
  for (int row = 0; row < rows; ++row) text += c10::str('n', row, ',', row, ',', row, '\n');
  const CapturedWarnings warnings;
  CHECK(loaded(text).encoding.input_width() == 1);
  CHECK_THAT(warnings.text, has("\"name\" has"));
  CHECK_THROWS_WITH(loaded(text, {.target = {"y"}, .features = {"name"}}), has("like an identifier"));
  const kd::TableOptions declared{.target = {"y"}, .categorical = {"name"}, .validation = 0};
  if (rows == 30) {
    CHECK(loaded(text, declared).encoding.input_width() == 31);
  } else {
    CHECK_THROWS_WITH(loaded(text, declared), has("limit of 10,000"));
  }
}

TEST_CASE("a doubtful cell or column is named, and not guessed at", "[data]") {
  CHECK_THROWS_WITH(loaded("x,y\nabout 3,1\n2,2\n3,3\n"), has("line 2, column \"x\": \"about 3\" is not a number"));
  std::string mostly_dashes = "x,y\n";
  for (int row = 0; row < 40; ++row) mostly_dashes += (row % 4 == 0 ? std::to_string(row) : "-") + ",5\n";
  CHECK_THROWS_WITH(loaded(mostly_dashes), has("line 3, column \"x\": \"-\" is not a number"));
  const TemporaryFolder elsewhere;
  CHECK_THROWS_WITH(
      loaded("x,y\n1,2\n2,5\n")
          .encoding.read(elsewhere.write("t.csv", "key,x,y\na,1,3\nb,2,4\nTotal,3,7\n"), {.with_targets = true}),
      has("line 4") && has("total"));
  CHECK_THROWS_WITH(loaded("x,y\n1.5,2\n2,5\n").encoding.read(elsewhere.write("n.csv", "x;y\n1,234;2\n")),
                    has("may have decimals or thousands"));
  CHECK_THROWS_WITH(loaded("x;y\n1.234;1\n2;5\n"),
                    has("line 2, column \"x\": \"1.234\" may have decimals or thousands"));
  CHECK(loaded("x;y\n1.234;1,5\n2;5\n").encoding.inputs[0].offset == 618);
  CHECK_THROWS_WITH(loaded("x;y\n1,5;2,5\n2.5;5\n"),
                    has("line 3, column \"x\": \"2.5\" is not a number with the file's"));
  CHECK_THROWS_WITH(loaded("x,x,y\n1,2,3\n"), has("columns 1 and 2 are both named \"x\""));
  CHECK_THROWS_WITH(loaded("x,y\na,2\nb,3\nTotal,5\n"), has("line 4, column \"y\": this is the total"));
  CHECK_THROWS_WITH(loaded("x,y\na,2\nb,4\nAverage,3\nGrand Total,6\nSource: us,\n"),
                    has("line 4, column \"y\": this is the average"));
  CHECK(loaded("x,y\na,2\nb,3\nTotal,6\n").train.rows() == 3);
  CHECK_THROWS_WITH(loaded("1,2\n3,4\n"), has("needs a header line"));
  CHECK_THROWS_WITH(loaded("x,y\n1,\n"), has("no row has a target"));
  CHECK_THROWS_WITH(loaded("x,y\n1,2\n", {.target = {"y"}, .features = {"y"}}), has("in both"));
  CHECK_THROWS_WITH(
      loaded("t,x,y\n01/02/2024,1,2\n", {.target = {"y"}, .split = kd::SplitBy::time, .split_column = "t"}),
      has("line 2, column \"t\""));
}

TEST_CASE("a file that was trained on reads the same way again", "[data]") {
  const std::string text =
      GENERATE("x,y\n1,0.000000\n2,1.000000\n", "x,y\n1,0.0e+00\n2,1.0e+00\n", "x,y\n1,0.000\n2,1.000\n",
               "x,y\nWinter,2\nSpring,3\nSummer,5\n", "x,y\na,2\nb,3\nTotal,5\nc,1\n");
  const TemporaryFolder folder;
  const kd::TableData data = loaded(text);
  const kd::Dataset again = data.encoding.read(folder.write("t.csv", text), {.with_targets = true});
  CHECK(inputs_of(again) == inputs_of(data.train));
  CHECK(targets_of(again) == targets_of(data.train));
}

TEST_CASE("a category is known with a no-break space in it", "[data]") {
  const auto data = loaded("x,y\nOld Town,3\nPort,2\n");
  CHECK(inputs_of(data.encoding.encode({{{"x", "Old\u00a0Town"}}})) == Numbers{1, 0});
}

TEST_CASE("a decimal mark that was set holds for further files", "[data]") {
  const TemporaryFolder folder;
  const auto data = loaded("x,y\n1.000,1\n3.000,5\n", {.target = {"y"}, .decimal = ',', .validation = 0});
  CHECK(inputs_of(data.encoding.read(folder.write("t.csv", "x,y\n4.000,1\n"))) == Numbers{2});
  CHECK(inputs_of(data.encoding.encode({{{"x", 4000}}})) == Numbers{2});
}

TEST_CASE("a number that stands for no value is known with any count of zeros", "[data]") {
  const auto data =
      loaded("x,y\n1.5,1\n-999.000000,2\n-999.000,3\n2.5,5\n", {.target = {"y"}, .missing = {"-999"}, .validation = 0});
  CHECK(data.encoding.inputs[0].offset == 2);
}

TEST_CASE("a further file's column that is left blank and its rows with no target are named", "[data]") {
  const TemporaryFolder folder;
  const kd::TableEncoding encoding =
      kd::read_table(folder.write("a.csv", "a,b,y\n1,5,2.5\n2,7,3\n3,6,1\n"), {.target = {"y"}, .validation = 0})
          .encoding;
  std::string text = "a,b,y\n1,,\n";
  for (int i = 0; i < 10; ++i) text += "2,,3\n";
  const CapturedWarnings warnings;
  CHECK(encoding.read(folder.write("b.csv", text), {.with_targets = true}).rows() == 10);
  CHECK_THAT(warnings.text, has("blank in all or nearly all rows: \"b\"\n") && has("1 row with no target left out"));
}

}  // namespace test
