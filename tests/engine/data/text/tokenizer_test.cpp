#include <kindling/engine/data/text/tokenizer.hpp>

#include <nlohmann/json.hpp>

#include "support/common.hpp"
#include "support/tokenizers.hpp"

namespace test {
namespace {

using kd::TokenIds;
using kd::Tokenizer;

TokenIds ids_of(const Tokenizer& tokenizer, std::string_view text) {
  TokenIds ids;
  tokenizer.encode(text, ids);
  return ids;
}

Tokenizer patched_tokenizer(const char* json, const std::string& patch,
                            Tokenizer::Reading reading = Tokenizer::Reading::exact) {
  nlohmann::json file = nlohmann::json::parse(json);
  file.merge_patch(nlohmann::json::parse(patch));
  return Tokenizer(file.dump(), reading);
}

std::string split_patch(const std::string& pattern) {
  return R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "invert": false, "pattern": {"Regex": )" +
         nlohmann::json(pattern).dump() + "}}}";
}

}  // namespace

TEST_CASE("Unigram takes the likeliest pieces, and spells unknown text in bytes if it can", "[data]") {
  kd::TokenIds ids;
  kd::Tokenizer(nlohmann::json::parse(unigram_json)
                    .patch(R"([{"op": "remove", "path": "/normalizer/normalizers/0"}])"_json)
                    .dump())
      .encode("ab  c xy", ids);
  CHECK(ids == kd::TokenIds{1, 5, 1, 6, 1, 0});
  CHECK_THROWS_WITH(kd::Tokenizer(unigram_json).encode("a", ids), has("precompiled_charsmap is damaged"));
}

TEST_CASE("WordPiece normalizes, splits at punctuation, and takes the longest pieces", "[data]") {
  const Tokenizer tokenizer(word_piece_json);
  CHECK(ids_of(tokenizer, "GOOD Caf\u00e9s,bad\tfi\alm") == TokenIds{4, 8, 7, 9, 5, 6});
  CHECK(ids_of(tokenizer, "a中b[SEP]c") == TokenIds{11, 10, 12, 3, 13});
  CHECK(ids_of(tokenizer, "goodx aa aaaaaaaaaa") == TokenIds{1, 11, 14, 1});  // The last is too long.
  CHECK(tokenizer.prefix == TokenIds{2});
  CHECK(tokenizer.suffix == TokenIds{3});
  CHECK(tokenizer.padding == 0);
  CHECK_THROWS_WITH(ids_of(tokenizer, "a\xff"), has("UTF-8"));
}

TEST_CASE("byte-level BPE merges by rank, and from the left", "[data]") {
  const Tokenizer tokenizer(byte_pairs_json);
  CHECK(ids_of(tokenizer, "abc") == TokenIds{0, 4});
  CHECK(ids_of(tokenizer, "aaa ab aa") == TokenIds{7, 0, 3, 5, 6, 0});
  CHECK(ids_of(tokenizer, "\u00e911") == TokenIds{10, 11, 11});
  CHECK(tokenizer.decode(6) == " a");
  CHECK(tokenizer.decode(10) == "\u00e9");
  CHECK(tokenizer.decode(8) == "\ufffd");
}

TEST_CASE("a tokenizer's other components are refused by name", "[data]") {
  const auto with = [](const char* json, const char* patch) { return patched_tokenizer(json, patch); };
  CHECK_THROWS_WITH(with(word_piece_json, R"({"normalizer": {"type": "Odd"}})"), has("normalizer Odd"));
  CHECK_THROWS_WITH(with(word_piece_json, R"({"pre_tokenizer": {"type": "UnicodeScripts"}})"),
                    has("pre-tokenizer UnicodeScripts"));
  CHECK_THROWS_WITH(with(word_piece_json, R"({"post_processor": {"type": "Odd"}})"), has("post-processor Odd"));
  CHECK_THROWS_WITH(with(word_piece_json, R"({"model": {"type": "WordLevel"}})"), has("model WordLevel"));
  CHECK_THROWS_WITH(with(byte_pairs_json, R"({"model": {"byte_fallback": true}})"), has("byte_fallback"));
  CHECK_THROWS_WITH(with(byte_pairs_json, R"({"model": {"merges": ["c c"]}})"), has("lacks the token \"cc\""));
  CHECK_THROWS_AS(Tokenizer("[PAD]\n[UNK]\n"), kd::InputError);
}

TEST_CASE("a tokenizer of format 2.0 has its special tokens, its bytes and its space in front", "[data]") {
  const Tokenizer tokenizer(format_2_json);
  CHECK(tokenizer.prefix == TokenIds{7, 1});
  CHECK(tokenizer.suffix == TokenIds{2});
  CHECK(ids_of(tokenizer, "ab<s>a 111") == TokenIds{4, 1, 7, 4, 3, 6, 5});
  CHECK(tokenizer.end_of_text == 2);
  CHECK(tokenizer.padding == 1);
}

TEST_CASE("what could change a tokenizer's ids unseen is refused by name", "[data]") {
  const auto [json, patch, cause] = GENERATE(table<const char*, const char*, const char*>({
      {word_piece_json, R"({"version": "3.0"})", "format \"3.0\""},
      {word_piece_json, R"({"stemmer": {}})", "\"stemmer\" of the file"},
      {word_piece_json, R"({"normalizer": {"odd": 1}})", "\"odd\" of BertNormalizer"},
      {word_piece_json, R"({"model": {"odd": 1}})", "\"odd\" of WordPiece"},
      {word_piece_json, R"({"added_tokens": [{"odd": 1}]})", "\"odd\" of an added token"},
      {word_piece_json, R"({"truncation": {"direction": "Left"}})", "\"direction\""},
      {byte_pairs_json, R"({"model": {"byte_level": true}})", "\"byte_level\" of BPE"},
      {format_2_json, R"({"piece_normalizer": {"type": "Other"}})", "piece normalizer Other"},
      {format_2_json, R"({"pre_tokenizer": {"pattern": {"Regex": {"syntax": "re2"}}}})", "syntax re2"},
      {format_2_json, R"({"post_processor": {"single": [{"seq": "A"}, {"token": 1}]}})", "\"token\" of a piece"},
      {format_2_json, R"({"post_processor": {"single": [{"seq": "A", "type_id": 1}]}})", "\"type_id\""},
      {format_2_json, R"({"post_processor": {"single": [{"seq": "A"}, {"seq": "A"}]}})", "sequence A once"},
      {format_2_json, R"({"role_to_token": {"eos_token": "z"}})", "lacks the eos_token"},
  }));
  CHECK_THROWS_WITH(patched_tokenizer(json, patch), has(cause));
}

TEST_CASE("a tokenizer's pattern is refused where the engines disagree", "[data]") {
  const std::string construct = GENERATE(R"(\h)", R"(\Q)", R"(\xe9)", "(?m)", "(?i)", "(?i:ss)", R"((?i:\p{Lu}))");
  CHECK_THROWS_WITH(patched_tokenizer(word_piece_json, split_patch("a" + construct + "b")),
                    has("because of \"" + construct));
  for (const char* pattern : {"[[:alpha:]]", "a{,2}", "a{2}?", "[a--b]", R"(\p{Alnum})", R"(\pL)", "(a", "[a", "a)"})
    CHECK_THROWS_WITH(patched_tokenizer(word_piece_json, split_patch(pattern)), has("is not supported"));
}

TEST_CASE("a class with an intersection matches along a long word", "[data]") {
  const Tokenizer tokenizer = patched_tokenizer(word_piece_json, split_patch("[a-c&&[^b]]+"));
  CHECK(ids_of(tokenizer, std::string(100'000, 'a') + "b") == TokenIds{1, 12});
}

TEST_CASE("the lenient reading keeps the patterns of stored runs as PCRE2 has them", "[data]") {
  CHECK(ids_of(patched_tokenizer(word_piece_json, split_patch("a{1,2}+")), "aaa") == TokenIds{11, 14, 14});
  CHECK(ids_of(patched_tokenizer(word_piece_json, split_patch("a{1,2}+"), Tokenizer::Reading::lenient), "aaa") ==
        TokenIds{11, 14, 11});
}

}  // namespace test
