#include <kindling/engine/data/text/tasks/detail/examples.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

void append_ids(TokenIds& ids, const TokenIds& more) { ids.insert(ids.end(), more.begin(), more.end()); }

// Cuts the tokens so that the suffix fits, and adds that.
void close_with(const TokenIds& suffix, size_t max_length, Example& example) {
  example.is_cut = example.is_cut || example.ids.size() + suffix.size() > max_length;
  example.ids.resize(std::min(example.ids.size(), max_length - suffix.size()));
  append_ids(example.ids, suffix);
}

}  // namespace

void Example::limit_to(size_t length) {
  is_cut = ids.size() > length;
  ids.resize(std::min(ids.size(), length));
  labels.resize(ids.size());
}

Example Examples::single(std::string_view text) const {
  Example example{tokenizer.prefix};
  tokenizer.encode(text, example.ids);
  close_with(tokenizer.suffix, max_length, example);
  return example;
}

Example Examples::pair(std::string_view first, std::string_view second) const {
  TokenIds a;
  TokenIds b;
  tokenizer.encode(first, a);
  tokenizer.encode(second, b);
  const size_t room = max_length - (tokenizer.pair.size() - 2);
  Example example{.ids = {}, .is_cut = a.size() + b.size() > room};
  if (example.is_cut) {
    TokenIds& shorter = a.size() > b.size() ? b : a;
    TokenIds& longer = a.size() > b.size() ? a : b;
    shorter.resize(std::min(shorter.size(), room / 2));
    longer.resize(room - shorter.size());
  }
  for (const auto& [id, type_id] : tokenizer.pair) {
    if (type_id == 1) example.second_part = std::min(example.second_part, example.ids.size());
    id >= 0 ? example.ids.push_back(id) : append_ids(example.ids, id == Tokenizer::first_text ? a : b);
  }
  return example;
}

Example Examples::beginning(std::string_view text) const {
  Example example;
  tokenizer.encode(text, example.ids);
  example.is_cut = example.ids.size() > max_length;
  if (example.is_cut) example.ids.erase(example.ids.begin(), example.ids.end() - static_cast<ptrdiff_t>(max_length));
  return example;
}

Example Examples::answered(std::string_view prompt, std::string_view answer, int32_t end) const {
  Example example{tokenizer.prefix};
  tokenizer.encode(prompt, example.ids);
  const size_t unlabelled = example.ids.size();
  tokenizer.encode(answer, example.ids);
  if (example.ids.size() == unlabelled || example.ids.back() != end) example.ids.push_back(end);
  example.labels = example.ids;
  std::fill_n(example.labels.begin(), unlabelled, ignored_label);
  example.limit_to(max_length);
  return example;
}

Example Examples::translated(std::string_view prompt, std::string_view answer, int32_t end) const {
  Example example = single(prompt);
  Example target{tokenizer.prefix};
  tokenizer.encode(answer, target.ids);
  close_with(tokenizer.suffix.empty() ? TokenIds{end} : tokenizer.suffix, max_length, target);
  example.labels = std::move(target.ids);
  example.is_cut = example.is_cut || target.is_cut;
  return example;
}

Example Examples::words(const std::vector<std::string>& all, size_t first) const {
  Example example{tokenizer.prefix};
  size_t word = first;
  for (; word < all.size() && example.ids.size() + tokenizer.suffix.size() < max_length && word - first < max_length;
       ++word) {
    const auto place = static_cast<int32_t>(example.ids.size());
    tokenizer.encode(all[word], example.ids);
    example.labels.push_back(std::ssize(example.ids) > place ? place : -1);
  }
  example.is_cut = word < all.size();
  close_with(tokenizer.suffix, max_length, example);
  return example;
}

}  // namespace kindling::detail
