#include <kindling/handlers/table_logger.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <utility>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling {
namespace {

class TableSink final : public LogSink {
 public:
  explicit TableSink(std::ostream& stream) : stream_(stream) {}

  void write(const LogRow& row) override {
    const size_t known = columns_.size();
    std::vector<std::string> cells(known);
    bool has_numbers = false;
    for (const auto& [name, value] : row.values) {
      if (!value.is_number()) continue;
      const size_t column = std::ranges::find(columns_, name) - columns_.begin();
      if (column == columns_.size()) columns_.push_back(name);
      cells.resize(columns_.size());
      cells[column] = with_six_digits(value.number());
      has_numbers = true;
    }
    if (columns_.size() > known)
      add_line("epoch", "iteration", [&](size_t i) { return detail::printable(columns_[i]); });
    if (has_numbers)
      add_line(std::to_string(row.stamp.epoch), std::to_string(row.stamp.iteration),
               [&](size_t i) { return cells[i]; });
    for (const auto& [name, content] : row.texts) {
      text_ += detail::printable(name) + ": ";
      std::istringstream lines(content + '\n');
      for (std::string line; std::getline(lines, line);) text_ += detail::printable(line) + '\n';
    }
  }

  void pause() override {
    if (!text_.empty()) stream_ << std::exchange(text_, {}) << std::flush;
  }

 private:
  static std::string with_six_digits(double number) {
    std::array<char, 16> text{};
    return {text.data(),
            std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::general, 6).ptr};
  }

  void add_cell(std::string_view cell, size_t width) {
    text_.append(width - std::min(width, cell.size()), ' ') += cell;
  }

  void add_line(std::string_view epoch, std::string_view iteration, const auto& cell_at) {
    add_cell(epoch, 5);
    add_cell(iteration, 11);
    for (size_t i = 0; i < columns_.size(); ++i) {
      text_ += "  ";
      add_cell(cell_at(i), std::max<size_t>(12, columns_[i].size()));
    }
    text_ += '\n';
  }

  std::ostream& stream_;
  std::vector<std::string> columns_;
  std::string text_;
};

}  // namespace

TableLogger::TableLogger(std::ostream& stream, LoggerOptions options)
    : Logger(std::make_shared<TableSink>(stream), std::move(options)) {}

}  // namespace kindling
