#include <kindling/engine/data/table/files/detail/even_tabs.hpp>

#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {
namespace {

class TabCounter {
 public:
  void add(std::string_view text) {
    for (const char letter : text) {
      if (letter == '\n' || letter == '\r') {
        end_line();
        continue;
      }
      line_.is_empty = false;
      line_.tabs += letter == '\t' ? 1 : 0;
      line_.has_open_quote ^= letter == '"';
    }
  }

  void end_line() {
    // A line before the first tab is a title, unless it begins a quoted cell.
    if (usual_ == 0 && line_.tabs == 0) has_open_title_ = has_open_title_ || line_.has_open_quote;
    if (usual_ == 0) usual_ = line_.tabs;
    if ((!line_.is_empty && line_.tabs != usual_) || (usual_ > 0 && has_open_title_)) is_even_ = false;
    line_ = {};
  }

  [[nodiscard]] bool is_even() const { return is_even_; }
  [[nodiscard]] bool has_tabs() const { return usual_ > 0; }

 private:
  struct Line {
    bool is_empty = true;
    bool has_open_quote = false;
    int64_t tabs = 0;
  };

  Line line_;
  int64_t usual_ = 0;
  bool has_open_title_ = false;
  bool is_even_ = true;
};

}  // namespace

bool has_even_tabs(const std::filesystem::path& path, const std::string& encoding, std::string_view buffered) {
  const bool is_tsv = (path.extension() == ".gz" ? path.stem() : path).extension() == ".tsv";
  if (!is_tsv && buffered.find('\t') == std::string_view::npos) return false;
  TabCounter counter;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    counter.add(buffered);
  } else {
    InputFile file(path);
    TextDecoder decoder(encoding);
    std::string bytes(size_t{1} << 20, '\0');
    for (bool is_last = false; !is_last && counter.is_even();) {
      const size_t count = file.read_some(bytes.data(), bytes.size());
      is_last = count < bytes.size();
      std::string text;
      if (!decoder.decode({bytes.data(), count}, is_last, text)) return true;  // The reader refuses that line.
      counter.add(text);
    }
    counter.end_line();
  }
  return counter.is_even() && (is_tsv || counter.has_tabs());
}

}  // namespace kindling::detail
