#pragma once

#include <kindling/apps/trainer/input_reader.hpp>
#include <kindling/engine/data/text/text_encoding.hpp>

namespace kindling::trainer::detail {

class TextReader final : public InputReader {
 public:
  explicit TextReader(TextEncoding fitted) : encoding(std::move(fitted)) {}

  [[nodiscard]] std::string type() const override { return "text"; }
  [[nodiscard]] nlohmann::json save() const override;
  [[nodiscard]] bool takes_shards() const override { return true; }
  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override;
  [[nodiscard]] std::vector<std::string> id_names(const Input& input) const override {
    return encoding.id_columns_in(input.shards());
  }
  [[nodiscard]] Dataset encode(const std::vector<TableRecord>& records) const override;

  TextEncoding encoding;
};

}  // namespace kindling::trainer::detail
