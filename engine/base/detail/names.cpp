#include <kindling/engine/base/detail/names.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdint>

#include <c10/util/StringUtil.h>

namespace kindling::detail {
namespace {

// Edit distance that ignores case and counts a swap of neighbours as one edit.
size_t typo_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) == std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

// `learning_rate` gives `lr`.
std::string initials(std::string_view name) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i == 0 || name[i - 1] == '_') result += name[i];
  }
  return result;
}

}  // namespace

std::string join(const std::vector<std::string>& names, std::string_view separator) {
  std::string text;
  for (const auto& name : names) {
    if (&name != names.data()) text += separator;
    text += name;
  }
  return text;
}

std::string suggest(std::string_view name, const std::vector<std::string>& known) {
  if (known.empty()) return "there are none";
  name = name.substr(0, 100);
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(1, name.size() / 3) + 1;
  for (const auto& candidate : known) {
    size_t distance = typo_distance(name, candidate);
    const bool abbreviated = candidate == initials(name) || (name.size() > 2 && candidate.starts_with(name));
    if (abbreviated) distance = std::min<size_t>(distance, 1);
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest != nullptr ? "did you mean \"" + *nearest + "\"?" : "the choices are: " + join(known);
}

bool matches(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return name.ends_with(pattern);
}

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_c1 =
        text[at] == '\xc2' && at + 1 < text.size() && (text[at + 1] & 0xe0) == 0x80;  // U+0080 to U+009F.
    const auto code = static_cast<uint8_t>(is_c1 ? text[++at] : text[at]);
    if (code == '\n' || code == '\t') {
      result += ' ';
    } else if (is_c1 || code < ' ' || code == 0x7f) {
      result += {'\\', 'u', '0', '0', digits[code >> 4], digits[code & 15]};
    } else {
      result += text[at];
    }
  }
  return result;
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  const int first_digit = number < 0 ? 1 : 0;
  for (auto at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string counted(int64_t count, const std::string& noun) {
  return with_commas(count) + ' ' + noun + (count == 1 ? "" : "s");
}

std::string short_list(std::vector<std::string> items) {
  constexpr int64_t most_shown = 8;
  const int64_t more = std::ssize(items) - most_shown;
  if (more <= 0) return join(items);
  items.resize(most_shown);
  return join(items) + " and " + with_commas(more) + " more";
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  const auto two_digits = [](int64_t number) { return c10::str(number / 10, number % 10); };
  if (seconds < 10) return c10::str(std::round(seconds * 100) / 100, 's');
  if (whole < 60) return c10::str(whole, 's');
  if (whole < 3600) return c10::str(whole / 60, 'm', two_digits(whole % 60), 's');
  return c10::str(whole / 3600, 'h', two_digits(whole / 60 % 60), 'm');
}

}  // namespace kindling::detail
