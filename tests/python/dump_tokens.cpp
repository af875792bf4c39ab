// dump_tokens TOKENIZER.json: for each JSON string on stdin, a line with its ids between the special tokens.
#include <iostream>

#include <nlohmann/json.hpp>

#include <kindling/engine/data/text/tokenizer.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

int main(int argc, char** argv) try {
  using kindling::Tokenizer;
  if (argc != 2) throw kindling::InputError("it takes a tokenizer.json");
  const Tokenizer tokenizer(kindling::detail::InputFile(argv[1]).read_rest(Tokenizer::max_file_bytes));
  for (std::string line; std::getline(std::cin, line);) {
    kindling::TokenIds ids = tokenizer.prefix;
    tokenizer.encode(nlohmann::json::parse(line).get<std::string>(), ids);
    ids.insert(ids.end(), tokenizer.suffix.begin(), tokenizer.suffix.end());
    std::cout << nlohmann::json(ids) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
