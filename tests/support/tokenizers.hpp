#pragma once

// Four tokenizer.json files, small enough to follow by hand.
namespace test {

inline constexpr const char* word_piece_json = R"({
  "added_tokens": [{"id": 3, "content": "[SEP]", "normalized": false, "single_word": false, "lstrip": false, "rstrip": false}],
  "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": null, "lowercase": true},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
  "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
    "vocab": {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "good": 4, "bad": 5, "film": 6, "##s": 7, "cafe": 8, ",": 9,
              "中": 10, "a": 11, "b": 12, "c": 13, "##a": 14, "very": 15}}})";

inline constexpr const char* byte_pairs_json = R"({
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "pattern": {"Regex": "\\d"}, "behavior": "Isolated", "invert": false},
    {"type": "ByteLevel", "add_prefix_space": false}]},
  "model": {"type": "BPE", "merges": ["b c", ["a", "b"], "Ġ a", "a a", "Ã ©", "1 1"],
    "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "bc": 4, "ab": 5, "Ġa": 6, "aa": 7, "Ã": 8, "©": 9, "Ã©": 10, "1": 11, "11": 12}}})";

inline constexpr const char* unigram_json = R"({
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled", "precompiled_charsmap": "BAAAAAAAAAAA"},
    {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}]},
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
  "model": {"type": "Unigram", "unk_id": 0, "byte_fallback": true,
    "vocab": [["<unk>", 0], ["▁", -2], ["a", -3], ["b", -3], ["▁a", -6], ["ab", -5], ["<0x63>", -9]]}})";

inline constexpr const char* format_2_json =
    R"json({"version": "2.0", "role_to_token": {"eos_token": "c", "pad_token": "b"},
  "added_tokens": [{"id": 7, "content": "<s>", "normalized": false, "single_word": false, "lstrip": false, "rstrip": false,
                    "special": true, "control": false}],
  "piece_normalizer": {"type": "PrefixSpace"},
  "pre_tokenizer": {"type": "Split", "pattern": {"Regex": {"syntax": "oniguruma",
    "pattern": "(?i:'s)|\\p{N}{1,2}+| ?[\\w&&[^\\p{Han}c\\d]]+\\b|^\\x{20}(?!\\S)"}}},
  "post_processor": {"type": "TemplateProcessing", "single": [{"ids": [7, 1]}, {"seq": "A", "type_id": 0}, {"ids": [2]}]},
  "model": {"type": "BPE", "byte_level": true, "merges": [["Ġ", "a"], ["1", "1"]],
    "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "Ġa": 4, "1": 5, "11": 6}}})json";

}  // namespace test
