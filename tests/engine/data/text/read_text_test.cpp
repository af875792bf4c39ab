#include <nlohmann/json.hpp>

#include "support/common.hpp"
#include "support/tokenizers.hpp"

namespace test {

inline Numbers padded_rows(const kd::Column& column) { return numbers_in(column.gather(at::arange(column.rows()))); }

TEST_CASE("read_text gives padded tokens and classes, and its encoding reads further text alike", "[data]") {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", word_piece_json);
  const auto path = folder.write("a.csv", "text,mood\ngood film,up\nbad,down\nvery very good films,up\n");
  const kd::TextData data =
      kd::read_text(path, {.tokenizer = folder.path,
                           .target = "mood",
                           .max_length = 5,
                           .validation_path = folder.write("b.csv", "text,mood\nbad film,down\n")});
  CHECK(padded_rows(data.train["input"]) == Numbers{2, 4, 6, 3, 0, 2, 5, 3, 0, 0, 2, 15, 15, 4, 3});
  CHECK(padded_rows(data.train["attention_mask"]) == Numbers{1, 1, 1, 1, 0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1});
  CHECK(padded_rows(data.train["target"]) == Numbers{1, 0, 1});
  CHECK(data.encoding.settings().classes == Strings{"down", "up"});
  CHECK(padded_rows(data.validation["target"]) == Numbers{0});
  CHECK(data.test.rows() == 0);

  const auto restored = kd::TextEncoding::from_json(data.encoding.to_json());
  CHECK(padded_rows(restored.encode({"Bad films"})["input"]) == Numbers{2, 5, 6, 7, 3});
}

TEST_CASE("without labels, each token's target is the next one, and each is predicted once", "[data]") {
  const TemporaryFolder folder;
  const auto tokenizer = folder.write("tokenizer.json", word_piece_json);
  const auto path = folder.write("a.txt", "a b c good bad film");
  const kd::TextData data = kd::read_text(path, {.tokenizer = tokenizer, .max_length = 4, .validation = 0});
  CHECK(padded_rows(data.train["input"]) == Numbers{11, 12, 13, 4, 4, 5, 6, 0});
  CHECK(padded_rows(data.train["target"]) == Numbers{12, 13, 4, -100, 5, 6, -100, -100});
  CHECK(padded_rows(data.train["labels"]) == Numbers{11, 12, 13, 4, 4, 5, 6, -100});

  CHECK(kd::Tokenizer::load(folder.path).decode(6) == "film");
  CHECK_THROWS_WITH(kd::Tokenizer::load(path), has("a.txt") && has("not a tokenizer.json"));
  CHECK_THROWS_WITH(kd::read_text(path, {.tokenizer = tokenizer, .validation = -1}), has("below 0"));
}

TEST_CASE("the answers of an encoder-decoder are trimmed apart from their prompts", "[data]") {
  const TemporaryFolder folder;
  const auto path = folder.write("a.csv", "text,reply\na a a a a a a a a,good\nb,bad\n");
  const kd::TextData data = kd::read_text(path, {.tokenizer = folder.write("tokenizer.json", word_piece_json),
                                                 .task = kd::TextTask::decoder_answer,
                                                 .target = "reply",
                                                 .max_length = 1000,
                                                 .validation = 0});
  kd::Loader loader(data.train, {.mask = "attention_mask", .max_lengths = 0});
  const auto batch = loader.begin();
  CHECK(numbers_in((*batch)["attention_mask"].sum(1)) == Numbers{3, 11});
  CHECK((*batch)["input"].size(1) == 11);
  CHECK(numbers_in((*batch)["target"].slice(1, 0, 4)) == Numbers{2, 5, 3, -100, 2, 4, 3, -100});
  CHECK((*batch)["target"].size(1) == 8);
}

TEST_CASE("doubtful numbers, tags and chats are refused with their line", "[data]") {
  const TemporaryFolder folder;
  const auto tokenizer = folder.write("tokenizer.json", word_piece_json);
  folder.write("chat_template.jinja", "{% for m in messages %}{{ m.content }} [SEP] {% endfor %}");
  const auto read = [&](kd::TextTask task, const char* name, const std::string& content) {
    const char* target = task == kd::TextTask::chat ? "" : "y";
    return kd::read_text(folder.write(name, content),
                         {.tokenizer = tokenizer, .task = task, .target = target, .validation = 0})
        .train;
  };
  using enum kd::TextTask;
  CHECK(padded_rows(read(number, "a.csv", "text;y\na;3,5\nb;NA\nc;-2\n")["target"]) == Numbers{3.5, -2});
  CHECK_THROWS_WITH(read(number, "a.csv", "text;y\na;3,5\nb;1.500\n"), has("line 3: the decimal mark"));
  CHECK_THROWS_WITH(read(number, "a.csv", "text;y\na;1,500\n"), has("line 2: the decimal mark"));
  CHECK_THROWS_WITH(read(number, "a.csv", "text,y\na,1\nb,up\n"), has("line 3: the target \"up\" is not a number"));
  CHECK_THROWS_WITH(read(tags, "a.csv", "text,y\na b,O\n"), has("line 2: it has 2 words, but 1 tag"));
  CHECK_THROWS_WITH(read(tags, "a.csv", "text,y\n['a'],['O']\n"), has("is not a list in JSON"));
  CHECK_THROWS_WITH(read(chat, "a.jsonl", R"({"text": [{"role": "user", "content": null}]})"),
                    has("line 1: a message"));
  CHECK_THROWS_WITH(read(chat, "a.jsonl", R"({"text": [{"role": "User", "content": "a"}]})"), has("lower case"));
  CHECK_THROWS_WITH(read(chat, "a.jsonl", R"({"text": [{"from": "human", "value": "a"}]})"), has("line 1: a message"));
  CHECK_THROWS_WITH(read(chat, "a.jsonl", R"({"text": )" + std::string(200, '[') + std::string(200, ']') + '}'),
                    has("nested more than 100"));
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
