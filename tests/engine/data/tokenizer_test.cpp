#include <kindling/engine/data/detail/text/tokenizer.hpp>

#include <nlohmann/json.hpp>

#include "support/common.hpp"
#include "support/tokenizers.hpp"

namespace test {
namespace {

using kd::detail::TokenIds;
using kd::detail::Tokenizer;

TokenIds ids_of(const Tokenizer& tokenizer, std::string_view text) {
  TokenIds ids;
  tokenizer.encode(text, ids);
  return ids;
}

}  // namespace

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
  const auto with = [](const char* json, const char* patch) {
    nlohmann::json file = nlohmann::json::parse(json);
    file.merge_patch(nlohmann::json::parse(patch));
    return Tokenizer(file.dump());
  };
  CHECK_THROWS_WITH(with(word_piece_json, R"({"normalizer": {"type": "Precompiled"}})"), has("normalizer Precompiled"));
  CHECK_THROWS_WITH(with(word_piece_json, R"({"pre_tokenizer": {"type": "Metaspace"}})"),
                    has("pre-tokenizer Metaspace"));
  CHECK_THROWS_WITH(with(word_piece_json, R"({"post_processor": {"type": "Odd"}})"), has("post-processor Odd"));
  CHECK_THROWS_WITH(with(word_piece_json, R"({"model": {"type": "Unigram"}})"), has("model Unigram"));
  CHECK_THROWS_WITH(with(byte_pairs_json, R"({"pre_tokenizer": null})"), has("BPE without ByteLevel"));
  CHECK_THROWS_WITH(with(byte_pairs_json, R"({"model": {"byte_fallback": true}})"), has("byte_fallback"));
  CHECK_THROWS_WITH(with(byte_pairs_json, R"({"model": {"merges": ["c c"]}})"), has("lacks the token \"cc\""));
  CHECK_THROWS_AS(Tokenizer("[PAD]\n[UNK]\n"), kd::InputError);
}

}  // namespace test
