#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kindling::detail {

/// Counts the rows that are dropped because their target is a word such as "NA", which may well be a class.
class LostLabels {
 public:
  /// Takes the target cell of a row that is dropped.
  void add(std::string_view cell);
  /// It says nothing unless `missing` is the default list, since any other is the user's own choice.
  void warn(const std::string& origin, const std::string& target, const std::vector<std::string>& missing) const;

 private:
  std::map<std::string, int64_t> rows_;
};

}  // namespace kindling::detail
