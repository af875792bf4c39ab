#include <kindling/handlers/csv_logger.hpp>

#include <algorithm>
#include <fstream>
#include <limits>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/io/detail/append_file.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>
#include <kindling/handlers/detail/log_channel.hpp>

namespace kindling {
namespace {

using Cells = std::vector<std::string>;

// A row stays one line, so that rows can be counted.
std::string one_line_cell(std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return detail::csv_cell(text);
}

// The cells keep their quotes.
Cells split_cells(std::string_view line) {
  Cells cells(1);
  bool is_quoted = false;
  for (const char letter : line) {
    is_quoted = is_quoted != (letter == '"');
    if (letter == ',' && !is_quoted) {
      cells.emplace_back();
    } else if (letter != '\r') {
      cells.back() += letter;
    }
  }
  return cells;
}

class CsvSink final : public LogSink {
 public:
  explicit CsvSink(const std::filesystem::path& path) : path_(path), file_(path) {}

  void begin(const LogStart& start) override {
    columns_ = {"event", "epoch", "iteration", "global_step"};
    lines_ = 0;
    last_row_.clear();
    if (file_.size() == 0) return;
    std::string header;
    std::getline(std::ifstream(path_), header);
    const Cells held = split_cells(header);
    // A kill may have cut the header short.
    const bool is_begun = start.resumes && std::string_view("event,epoch,iteration,global_step").starts_with(header) &&
                          file_.size() == std::ssize(header);
    if (!is_begun && (held.size() < columns_.size() || !std::equal(columns_.begin(), columns_.end(), held.begin())))
      throw InputError(path_.string(), " is there already, and is not a CsvLogger's file");
    if (is_begun) return rewrite(0);
    const bool goes_back = detail::resumes_file(start, path_);
    if (goes_back && (start.saved.empty() || has_other_row(start.saved))) {
      file_.close();
      return detail::set_log_aside(path_);
    }
    columns_ = held;
    if (!goes_back) return rewrite(std::numeric_limits<int64_t>::max());
    columns_.resize(std::min<size_t>(columns_.size(), start.saved.integer("columns")));
    rewrite(start.saved.integer("lines"));
  }

  void write(const LogRow& row) override {
    const auto numbers = numbers_of(row);
    if (numbers.empty()) return;
    Cells cells{one_line_cell(row.event), std::to_string(row.stamp.epoch), std::to_string(row.stamp.iteration),
                std::to_string(row.stamp.global_step)};
    const size_t known = columns_.size();
    for (const auto& [name, number] : numbers) {
      const std::string heading = one_line_cell(name);
      const size_t column = std::ranges::find(columns_, heading) - columns_.begin();
      if (column == columns_.size()) columns_.push_back(heading);
      cells.resize(columns_.size());
      cells[column] = detail::number_text(number);
    }
    if (lines_ == 0) {
      append(columns_);
    } else if (columns_.size() > known) {
      rewrite(lines_);
    }
    append(cells);
  }

  void pause() override { file_.write(); }
  void flush() override { file_.sync(); }

  [[nodiscard]] StateDict save() const override {
    StateDict state;
    state.set("file", path_.filename().string());
    state.set("lines", lines_);
    state.set("columns", std::ssize(columns_));
    state.set("last_row", last_row_);
    return state;
  }

 private:
  void append(const Cells& cells) {
    last_row_ = detail::join(cells, ",");
    file_.hold(last_row_ + '\n');
    ++lines_;
  }

  // A column that came later has given that row an empty cell.
  [[nodiscard]] bool has_other_row(const StateDict& saved) const {
    if (!saved.contains("last_row")) return false;
    std::ifstream file(path_);
    std::string line;
    for (int64_t left = saved.integer("lines"); left > 0 && file; --left) std::getline(file, line);
    return file.good() && !(line + ',').starts_with(saved.text("last_row") + ',');
  }

  // Keeps that many lines, and gives them the present columns.
  void rewrite(int64_t lines) {
    file_.write();
    std::ifstream old(path_);
    detail::AtomicFile file(path_);
    std::string text;
    lines_ = 0;
    for (std::string line; lines_ < lines && std::getline(old, line); ++lines_) {
      Cells cells = lines_ == 0 ? columns_ : split_cells(line);
      cells.resize(columns_.size());
      last_row_ = detail::join(cells, ",");
      text += last_row_ + '\n';
      if (text.size() > 1 << 20) file.write(std::exchange(text, {}));
    }
    file.write(text);
    file.commit();
    file_.close();
  }

  std::filesystem::path path_;
  detail::AppendFile file_;
  Cells columns_;
  /// With the header.
  int64_t lines_ = 0;
  /// By which a resume tells this run's log from another's.
  std::string last_row_;
};

}  // namespace

CsvLogger::CsvLogger(const std::filesystem::path& path, LoggerOptions options)
    : Logger(std::make_shared<CsvSink>(path), std::move(options)) {}

}  // namespace kindling
