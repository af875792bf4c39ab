#include <kindling/engine/data/table/detail/labels.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {
namespace {

constexpr std::string_view no_break_space = "\u00a0";

}  // namespace

std::optional<bool> truth_of(std::string_view label) {
  const auto is = [&](std::string_view word) {
    return std::ranges::equal(label, word, {}, [](char letter) { return static_cast<char>(letter | 0x20); });
  };
  if (is("true") || is("yes")) return true;
  return is("false") || is("no") ? std::optional(false) : std::nullopt;
}

std::string with_plain_spaces(std::string text) {
  for (size_t at = text.find(no_break_space); at != std::string::npos; at = text.find(no_break_space, at))
    text.replace(at, no_break_space.size(), " ");
  return text;
}

std::wstring label_key(std::string_view label, LabelCase rule) {
  const bool folds = rule == LabelCase::fold || (rule == LabelCase::automatic && truth_of(label).has_value());
  const std::string text = rule == LabelCase::keep ? std::string(label) : with_plain_spaces(std::string(label));
  return folds ? without_case(text) : std::wstring(text.begin(), text.end());
}

std::vector<size_t> first_spellings(const std::vector<std::string>& labels, LabelCase rule) {
  std::map<std::wstring, size_t> firsts;
  std::vector<size_t> places(labels.size());
  for (const bool with_no_break : {false, true}) {
    for (size_t i = 0; i < labels.size(); ++i) {
      if ((labels[i].find(no_break_space) != std::string::npos) == with_no_break)
        places[i] = firsts.emplace(label_key(labels[i], rule), i).first->second;
    }
  }
  return places;
}

std::optional<CaseDoubt> find_case_doubt(const std::vector<std::string>& classes, LabelCase rule) {
  if (rule != LabelCase::automatic) return std::nullopt;
  const std::vector<size_t> firsts = first_spellings(classes, LabelCase::fold);
  for (size_t i = 0; i < classes.size(); ++i) {
    if (label_key(classes[firsts[i]], rule) == label_key(classes[i], rule)) continue;
    return CaseDoubt{
        i, "the classes " + in_quotes(classes[firsts[i]]) + " and " + in_quotes(classes[i]) +
               R"( differ only in case; set "label_case" to "fold" if they are one class, or else to "keep")"};
  }
  return std::nullopt;
}

bool marker_may_be_class(const std::vector<std::string>& classes) { return !std::ranges::all_of(classes, is_number); }

std::string marker_fault(std::string_view cell) {
  return in_quotes(cell) + R"( may be a class, or stand for no value; set "missing" to [)" + in_quotes(cell) +
         "] to drop such rows, or to [] to keep the class";
}

std::vector<size_t> class_order(const std::vector<std::string>& labels, char decimal, LabelCase rule) {
  const bool are_truths = rule != LabelCase::keep && std::ranges::all_of(labels, [](const std::string& label) {
                            return truth_of(label).has_value();
                          });
  std::vector<double> values(labels.size());
  std::ranges::transform(labels, values.begin(), [&](const std::string& label) {
    if (are_truths) return *truth_of(label) ? 1.0 : 0.0;
    const double value = parse_number(label, decimal == ',' ? ',' : '.');
    return std::isnan(value) && decimal != '.' ? parse_number(label, ',') : value;
  });
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) std::ranges::fill(values, 0);
  std::vector<size_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(values[i], std::string_view(labels[i])); });
  return order;
}

}  // namespace kindling::detail
