#pragma once

// Two tokenizer.json files, small enough to follow by hand.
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

}  // namespace test
