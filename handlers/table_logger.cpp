#include <kindling/handlers/table_logger.hpp>

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling {
namespace {

class TableSink final : public LogSink {
 public:
  explicit TableSink(std::ostream& stream) : stream_(stream) {}

  void write(const LogRow& row) override {
    std::map<std::string, std::string> cells;
    const size_t known = columns_.size();
    for (const auto& [name, value] : row.values) {
      if (!value.is_number()) continue;
      if (std::ranges::count(columns_, name) == 0) columns_.push_back(name);
      cells[name] = c10::str(value.number());
    }
    std::ostringstream text;
    const auto add_line = [&](const auto& epoch, const auto& iteration, const auto& cell_of) {
      text << std::setw(5) << epoch << std::setw(11) << iteration;
      for (const std::string& name : columns_)
        text << "  " << std::setw(std::max(12, static_cast<int>(name.size()))) << cell_of(name);
      text << '\n';
    };
    if (columns_.size() > known) add_line("epoch", "iteration", detail::printable);
    if (!cells.empty()) add_line(row.stamp.epoch, row.stamp.iteration, [&](const auto& name) { return cells[name]; });
    for (const auto& [name, content] : row.texts) {
      text << detail::printable(name) << ": ";
      std::istringstream lines(content + '\n');
      for (std::string line; std::getline(lines, line);) text << detail::printable(line) << '\n';
    }
    stream_ << text.str() << std::flush;
  }

 private:
  std::ostream& stream_;
  std::vector<std::string> columns_;
};

}  // namespace

TableLogger::TableLogger(std::ostream& stream, LoggerOptions options)
    : Logger(std::make_shared<TableSink>(stream), std::move(options)) {}

}  // namespace kindling
