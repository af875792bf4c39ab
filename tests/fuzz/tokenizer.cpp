// An input is a tokenizer.json and a text, with a NUL between them.
#include <kindling/engine/data/text/tokenizer.hpp>

#include "../support/tokenizers.hpp"
#include "harness.hpp"

std::vector<std::string> fuzz::seeds() {
  const std::string text = '\0' + std::string("Good cafés, abc aaa 11 中[SEP]\t\x01 é");
  return {test::word_piece_json + text, test::byte_pairs_json + text, test::unigram_json + text,
          test::format_2_json + text};
}

void fuzz::read(std::string_view bytes) {
  const kindling::Tokenizer tokenizer{std::string(bytes.substr(0, bytes.find('\0')))};
  kindling::TokenIds ids;
  tokenizer.encode(bytes.substr(bytes.find('\0') + 1), ids);
  for (const int32_t id : ids) static_cast<void>(tokenizer.decode(id));
}
