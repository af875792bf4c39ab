#include <nlohmann/json.hpp>

#include "support/common.hpp"
#include "support/tokenizers.hpp"

namespace test {

TEST_CASE("read_text gives padded tokens and classes, and its encoding reads further text alike", "[data]") {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", word_piece_json);
  const auto path = folder.write("a.csv", "text,mood\ngood film,up\nbad,down\nvery very good films,up\n");
  const kd::TextData data =
      kd::read_text(path, {.tokenizer = folder.path,
                           .target = "mood",
                           .max_length = 5,
                           .validation_path = folder.write("b.csv", "text,mood\nbad film,down\n")});
  CHECK(numbers_in(data.train["input"].values) == Numbers{2, 4, 6, 3, 0, 2, 5, 3, 0, 0, 2, 15, 15, 4, 3});
  CHECK(numbers_in(data.train["attention_mask"].values.sum(1)) == Numbers{4, 3, 5});
  CHECK(numbers_in(data.train["target"].values) == Numbers{1, 0, 1});
  CHECK(data.encoding.settings().classes == Strings{"down", "up"});
  CHECK(numbers_in(data.validation["target"].values) == Numbers{0});
  CHECK(data.test.rows() == 0);

  const auto restored = kd::TextEncoding::from_json(data.encoding.to_json());
  CHECK(numbers_in(restored.encode({"Bad films"})["input"].values) == Numbers{2, 5, 6, 7, 3});
}

TEST_CASE("without labels, each token's target is the next one, and each is predicted once", "[data]") {
  const TemporaryFolder folder;
  const auto tokenizer = folder.write("tokenizer.json", word_piece_json);
  const auto path = folder.write("a.txt", "a b c good bad film");
  const kd::TextData data = kd::read_text(path, {.tokenizer = tokenizer, .max_length = 4, .validation = 0});
  CHECK(numbers_in(data.train["input"].values) == Numbers{11, 12, 13, 4, 4, 5, 6, 0});
  CHECK(numbers_in(data.train["target"].values) == Numbers{12, 13, 4, -100, 5, 6, -100, -100});

  CHECK(kd::Tokenizer::load(folder.path).decode(6) == "film");
  CHECK_THROWS_WITH(kd::Tokenizer::load(path), has("a.txt") && has("not a tokenizer.json"));
  CHECK_THROWS_WITH(kd::read_text(path, {.tokenizer = tokenizer, .validation = -1}), has("below 0"));
}

TEST_CASE("an encoding of text or of a table keeps quotes_span_lines for further files", "[data]") {
  const TemporaryFolder folder;
  const auto path = folder.write("a.tsv", "text\ty\n\"a\tup\nb\"\tdown\nc\tup\nc\tdown\n");
  const kd::TextData text = kd::read_text(path, {.tokenizer = folder.write("tokenizer.json", word_piece_json),
                                                 .target = "y",
                                                 .validation = 0,
                                                 .quotes_span_lines = true});
  int64_t rows = 0;
  kd::TextEncoding::from_json(text.encoding.to_json()).read(path, {}, [&](const kd::TableChunk& chunk) {
    rows += chunk.rows.rows();
  });
  CHECK(rows == 3);
  const kd::TableData table = kd::read_table(path, {.target = {"y"}, .validation = 0, .quotes_span_lines = true});
  CHECK(kd::TableEncoding::from_json(table.encoding.to_json()).read(path).rows() == 3);
}

}  // namespace test
