// dump_text FILE TOKENIZER TASK MAX_LENGTH TEXT [TARGET [PAIR]]: the rows of read_text as JSON. TASK is a number.
#include <iostream>
#include <span>

#include <ATen/ops/arange.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/text.hpp>

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  words.resize(7);
  const kindling::TextData data = kindling::read_text(words[0], {.tokenizer = words[1],
                                                                 .task = kindling::TextTask(std::stoi(words[2])),
                                                                 .text = words[4],
                                                                 .text_pair = words[6],
                                                                 .target = words[5],
                                                                 .max_length = std::stoi(words[3]),
                                                                 .validation = 0});
  nlohmann::json columns{{"classes", data.encoding.settings().classes}};
  for (const kindling::Column& column : data.train) {
    for (const at::Tensor& row : column.gather(at::arange(column.rows())).to(at::kDouble).unbind())
      columns[column.name].push_back(std::span(row.const_data_ptr<double>(), row.numel()));
  }
  std::cout << columns << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
