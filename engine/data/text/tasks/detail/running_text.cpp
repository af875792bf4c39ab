#include <kindling/engine/data/text/tasks/detail/running_text.hpp>

#include <ATen/ops/arange.h>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/tasks/detail/token_rows.hpp>

namespace kindling::detail {

RunningText::RunningText(const TextEncoding& encoding, Shards path, const TextDialect& dialect)
    : path_(std::move(path)) {
  const Tokenizer& tokenizer = encoding.tokenizer();
  const ShardList files(path_);
  const TextFormat format = text_format_of(files, dialect.columns.empty() ? TextFormat::plain : TextFormat::table);
  TokenStore store;
  TokenIds ids;
  if (format == TextFormat::plain) {
    tokenizer.encode(read_plain_text(files, dialect.encoding), ids);
    store.add(ids);
  } else {
    read_text_rows(files, format, dialect, {{encoding.settings().text_column}}, [&](const auto& cells, int64_t) {
      ids.clear();
      tokenizer.encode(cells[0], ids);
      tokenizer.end_of_text ? ids.push_back(*tokenizer.end_of_text) : tokenizer.encode("\n", ids);
      store.add(ids);
    });
  }
  size_ = std::ssize(store.numbers());
  tokens_ = store.take("input", encoding.settings().max_length, encoding.padding());
}

Dataset RunningText::windows(int64_t begin, int64_t end) const {
  if (end - begin < 2) throw InputError(path_.string(), ": there is too little text to predict a next token");
  // A row's last token begins the next row, so that each token but the very first is predicted once.
  Column ids = tokens_;
  Ragged& rows = *ids.ragged;
  rows.starts = at::arange(begin, end - 1, rows.width - 1);
  rows.lengths = rows.starts.neg().add(end).clamp_max(rows.width).to(at::kInt);
  Dataset result = model_inputs(ids);
  rows.padding = ignored_label;
  add_next_tokens(ids, result);
  return result;
}

}  // namespace kindling::detail
