#include <kindling/engine/data/text/tasks/detail/row_reader.hpp>

#include <algorithm>
#include <cmath>
#include <sstream>

#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/table.hpp>

namespace kindling::detail {
namespace {

// A list in JSON, or else text with spaces between its entries.
std::vector<std::string> entries_in(const std::string& cell, bool are_tags) {
  const auto list = cell.starts_with('[') ? nlohmann::json::parse(cell, nullptr, /*allow_exceptions=*/false) : nullptr;
  if (!list.is_array()) {
    if (cell.starts_with("['") || cell.starts_with("[\"") || (are_tags && cell.starts_with('[')))
      throw InputError(in_quotes(cell), " is not a list in JSON; save the file as JSON Lines or Parquet");
    std::istringstream stream(cell);
    return {std::istream_iterator<std::string>(stream), {}};
  }
  std::vector<std::string> entries;
  for (const nlohmann::json& entry : list) {
    if (!entry.is_string() && !entry.is_number())
      throw InputError("each ", are_tags ? "tag" : "word", " must be text or a number, and one is ", entry.type_name());
    entries.push_back(entry.is_string() ? entry.get<std::string>() : entry.dump());
  }
  return entries;
}

}  // namespace

TextRowReader::TextRowReader(const TextEncoding& encoding, bool with_targets)
    : settings_(encoding.settings()),
      with_targets_(with_targets),
      padding_(encoding.padding()),
      examples_{encoding.tokenizer(), static_cast<size_t>(settings_.max_length)},
      is_missing_(settings_.missing.value_or(TableOptions().missing)) {
  if (with_targets && settings_.task == TextTask::chat) chat_.emplace(settings_.chat);
}

void TextRowReader::read(const Shards& path, const TextDialect& dialect, const std::function<void()>& after_row) {
  files_.emplace(path);
  TextColumns columns{{settings_.text_column}};
  if (!settings_.pair_column.empty()) columns.names.push_back(settings_.pair_column);
  if (with_targets_ && !chat_) columns.names.push_back(settings_.target_column);
  columns.required = columns.names.size();
  columns.keeps_empty_rows = !with_targets_ && !chat_;
  const TextFormat format = text_format_of(
      *files_, chat_ ? TextFormat::json_lines : (columns.required > 1 ? TextFormat::table : TextFormat::plain));
  if (chat_) columns.names.emplace_back("tools");
  if (chat_ || settings_.task == TextTask::tags) columns.nested = columns.names.size();
  if (!with_targets_ && format != TextFormat::plain)
    columns.names.insert(columns.names.end(), settings_.id_columns.begin(), settings_.id_columns.end());
  read_text_rows(*files_, format, dialect, columns, [&](const std::vector<std::string>& cells, int64_t line) {
    try {
      add(cells, line);
    } catch (const InputError& error) {
      throw InputError(origin_of(line), ": ", error.what());
    }
    after_row();
  });

  if (!doubt_.empty() && !std::ranges::all_of(labels_seen_, is_number)) throw InputError(path.string(), ": ", doubt_);
  const std::string cut_off =
      c10::str(counted(cut_off_.rows, "row"), " whose answer lies beyond max_length, which is ", settings_.max_length,
               " tokens; the first is ", files_->place(cut_off_.first_line));
  if (cut_off_.rows > 0 && cut_off_.rows + unlabelled_.rows == texts_)
    throw InputError(path.string(), " has only ", cut_off);
  if (cut_off_.rows > 0) warn(c10::str(path.string(), ": left out ", cut_off));
  if (unlabelled_.rows > 0) {
    warn(c10::str(path.string(), ": left out ", counted(unlabelled_.rows, "row"), " with no ",
                  settings_.has_answers() ? "answer" : "label", "; the first is ",
                  files_->place(unlabelled_.first_line)));
  }
}

void TextRowReader::add(const std::vector<std::string>& cells, int64_t line) {
  if (!with_targets_) {
    add_to_predict(cells);
  } else if (chat_) {
    add_answered(cells[0].empty() ? Example() : chat_->encode(cells[0], cells[1], examples_), line);
  } else if (settings_.has_answers() && trim_cell(cells[1]).empty()) {
    unlabelled_.note(line);
  } else if (settings_.task == TextTask::answer) {
    add_answered(examples_.answered(cells[0], cells[1], settings_.end_token), line);
  } else if (settings_.task == TextTask::decoder_answer) {
    const Example example = examples_.translated(cells[0], cells[1], settings_.end_token);
    labels_.add(example.labels);
    add_example(example);
  } else {
    settings_.task == TextTask::tags ? add_tagged(cells, line) : add_labelled(cells, line);
  }
  ++texts_;
}

void TextRowReader::add_example(Example example) {
  if (example.ids.empty()) example.ids = {padding_};  // Attention needs something to see.
  ids_.add(example.ids);
  first_parts_.push_back(static_cast<int64_t>(std::min(example.second_part, example.ids.size())));
  cut_rows += example.is_cut ? 1 : 0;
}

Example TextRowReader::text_of(const std::vector<std::string>& cells) const {
  if (settings_.task == TextTask::next_token) return examples_.beginning(cells[0]);
  return settings_.pair_column.empty() ? examples_.single(cells[0]) : examples_.pair(cells[0], cells[1]);
}

void TextRowReader::add_to_predict(const std::vector<std::string>& cells) {
  std::vector<std::string> returned(cells.begin() + (settings_.pair_column.empty() ? 1 : 2), cells.end());
  const auto give_back = [&] {
    returned_cells_.resize(returned.size());
    for (size_t i = 0; i < returned.size(); ++i) returned_cells_[i].push_back(returned[i]);
  };
  if (settings_.task != TextTask::tags) {
    give_back();
    return add_example(text_of(cells));
  }
  const std::vector<std::string> words = entries_in(cells[0], /*are_tags=*/false);
  returned.insert(returned.end(), {std::to_string(texts_), ""});
  for (const std::string& word : words) {
    returned.back() = word;
    give_back();
  }
  for (size_t first = 0; first < words.size();) {  // A long text takes several rows.
    const Example example = examples_.words(words, first);
    first += example.labels.size();
    labels_.add(example.labels);
    add_example(example);
  }
}

void TextRowReader::add_labelled(const std::vector<std::string>& cells, int64_t line) {
  const std::string_view cell = trim_cell(cells.back());
  if (is_missing_(cell)) {
    if (!cell.empty() && !settings_.missing && doubt_.empty())
      doubt_ = c10::str(files_->place(line), ": ", marker_fault(cell));
    return unlabelled_.note(line);
  }
  if (settings_.task == TextTask::number) {
    numbers_.push_back(number_in(cell));
  } else {
    labels_.add(TokenIds{code_of(std::string(as_label(cell)), line)});
  }
  empty_texts += cells[0].empty() ? 1 : 0;
  add_example(text_of(cells));
}

float TextRowReader::number_in(std::string_view cell) {
  const bool has_comma = cell.find(',') != std::string_view::npos;
  const double by_point = parse_number(cell, '.');
  const double by_comma = has_comma ? parse_number(cell, ',') : std::nan("");
  if (std::isnan(by_point) && std::isnan(by_comma))
    throw InputError("the target ", in_quotes(cell),
                     " is not a number; to classify with one logit, set the loss to bce");
  const char mark = std::isnan(by_point) ? ',' : '.';
  const bool shows_mark = has_comma || cell.find('.') != std::string_view::npos;
  if (!std::isnan(by_point + by_comma) ||
      (shows_mark && std::exchange(decimal_mark_, mark) == (mark == '.' ? ',' : '.')))
    throw InputError("the decimal mark of ", in_quotes(cell), " is in doubt; write the targets as in 1234.5");
  return static_cast<float>(mark == '.' ? by_point : by_comma);
}

void TextRowReader::add_tagged(const std::vector<std::string>& cells, int64_t line) {
  const std::vector<std::string> words = entries_in(cells[0], /*are_tags=*/false);
  const std::vector<std::string> tags = entries_in(cells[1], /*are_tags=*/true);
  if (tags.empty()) return unlabelled_.note(line);
  if (tags.size() != words.size())
    throw InputError("it has ", counted(std::ssize(words), "word"), ", but ", counted(std::ssize(tags), "tag"));
  const Example example = examples_.words(words);
  TokenIds codes(std::max<size_t>(1, example.ids.size()), ignored_label);
  for (size_t word = 0; word < tags.size(); ++word) {
    const std::string_view tag = as_label(trim_cell(tags[word]));
    if (tag.empty()) throw InputError("the word ", in_quotes(words[word]), " has an empty tag");
    if (tag == "-100") continue;
    const auto& names = settings_.tag_names;
    const double number = parse_number(tag, '.');
    const bool is_numbered = number >= 0 && number < static_cast<double>(names.size()) &&
                             number == std::floor(number) && std::ranges::count(names, tag) == 0;
    const int32_t code = code_of(is_numbered ? names[static_cast<size_t>(number)] : std::string(tag), line);
    if (word < example.labels.size() && example.labels[word] >= 0) codes[example.labels[word]] = code;
  }
  if (std::ranges::max(codes) < 0) return unlabelled_.note(line);
  labels_.add(codes);
  add_example(example);
}

void TextRowReader::add_answered(Example example, int64_t line) {
  // Nothing predicts a row's first token.
  if (example.labels.size() < 2 || *std::max_element(example.labels.begin() + 1, example.labels.end()) < 0)
    return (example.is_cut ? cut_off_ : unlabelled_).note(line);
  labels_.add(example.labels);
  add_example(std::move(example));
}

int32_t TextRowReader::code_of(std::string label, int64_t line) {
  const auto [found, is_new] = codes_.try_emplace(label, codes_.size());
  if (is_new) {
    labels_seen_.push_back(std::move(label));
    first_lines_.push_back(line);
  }
  return found->second;
}

std::vector<std::string> TextRowReader::classes() const {
  if (const auto doubt = find_case_doubt(labels_seen_, settings_.label_case))
    throw InputError(origin_of(first_lines_[doubt->place]), ": ", doubt->fault);
  const std::vector<size_t> firsts = first_spellings(labels_seen_, settings_.label_case);
  std::vector<std::string> result;
  for (const size_t i : class_order(labels_seen_, '.', settings_.label_case)) {
    if (firsts[i] == i) result.push_back(labels_seen_[i]);
  }
  return result;
}

void TextRowReader::turn_codes_into_classes() {
  std::map<std::wstring, int32_t> numbers;
  for (const std::string& label : settings_.classes)
    numbers.emplace(label_key(label, settings_.label_case), numbers.size());
  TokenIds classes;
  for (const std::string& label : labels_seen_) {
    const auto found = numbers.find(label_key(label, settings_.label_case));
    if (found == numbers.end()) {
      throw InputError(origin_of(first_lines_[classes.size()]), ": the label ", in_quotes(label),
                       " is not among the training data's: ", short_list(settings_.classes));
    }
    classes.push_back(found->second);
  }
  for (int32_t& code : labels_.numbers()) code = code < 0 ? code : classes[code];
}

TableChunk TextRowReader::take() {
  const TextTask task = settings_.task;
  const int64_t width = settings_.max_length;
  const Column ids = ids_.take("input", width, padding_);
  TableChunk chunk{model_inputs(ids, at::tensor(std::exchange(first_parts_, {}))), std::exchange(returned_cells_, {})};
  if (!with_targets_) {
    if (task == TextTask::tags) chunk.rows.add(labels_.take(TextEncoding::word_places, width, ignored_label));
    return chunk;
  }
  if (settings_.has_classes()) turn_codes_into_classes();
  Column target = labels_.take("target", width, ignored_label);
  if (task == TextTask::number) target = {"target", at::tensor(std::exchange(numbers_, {})).unsqueeze(1)};
  if (task == TextTask::label) target = {"target", target.values.narrow(0, 0, ids.rows()).to(at::kLong)};
  if (task == TextTask::decoder_answer) target.ragged->has_own_length = true;
  task == TextTask::answer || task == TextTask::chat ? add_next_tokens(target, chunk.rows) : chunk.rows.add(target);
  return chunk;
}

}  // namespace kindling::detail
