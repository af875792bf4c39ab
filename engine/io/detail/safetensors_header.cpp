#include <kindling/engine/io/detail/safetensors_header.hpp>

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

// Parsed, a value takes up to fifty times the room of its text, so the header's length alone is too loose a bound.
constexpr int64_t most_header_tensors = 100'000;
constexpr int64_t most_header_values = 2'000'000;
constexpr int64_t most_name_bytes = 4096;

void limit_header(int64_t count, int64_t most, const char* what) {
  if (count > most) throw InputError("its header is past the limit of ", with_commas(most), ' ', what);
}

// nlohmann_json would keep the last of two equal keys, and build any depth of nesting.
class HeaderCheck : public nlohmann::json::json_sax_t {
 public:
  bool key(string_t& name) override {
    limit_header(std::ssize(name), most_name_bytes, "bytes in a name");
    if (depth_ != 1) return true;
    if (!names_.insert(name).second) throw InputError("two tensors are named \"", name, "\"");
    if (name != "__metadata__") limit_header(++tensors_, most_header_tensors, "tensors");
    return true;
  }
  bool start_object(size_t /*size*/) override { return ++depth_ <= 2 && null(); }
  bool start_array(size_t /*size*/) override { return ++depth_ == 3 && null(); }
  bool end_object() override { return depth_-- > 0; }
  bool end_array() override { return end_object(); }
  bool null() override {
    limit_header(++values_, most_header_values, "values");
    return depth_ > 0;
  }
  bool boolean(bool /*value*/) override { return null(); }
  bool number_integer(number_integer_t /*value*/) override { return null(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return null(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return null(); }
  bool string(string_t& /*value*/) override { return null(); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  int depth_ = 0;
  int64_t tensors_ = 0;
  int64_t values_ = 0;
  std::set<std::string> names_;
};

}  // namespace

void check_safetensors_header(const std::string& text) {
  limit_header(std::ssize(text), most_header_bytes, "bytes");
  // For its error message, the parser would spell out each line break before the fault in eight bytes, several times.
  const auto is_control = [](char byte) { return static_cast<unsigned char>(byte) < ' '; };
  limit_header(std::ranges::count_if(text, is_control), most_header_values, "control characters");
  HeaderCheck check;
  if (!nlohmann::json::sax_parse(text, &check)) throw InputError("its header is not a JSON object of tensors");
}

}  // namespace kindling::detail
