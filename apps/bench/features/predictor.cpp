#include <kindling/apps/trainer/predictor.hpp>

#include <fstream>
#include <vector>

#include <ATen/ops/ones.h>

#include <kindling/apps/bench/features/subjects.hpp>

namespace kindling::bench {

Work predictor_work(const Json& settings) {
  const trainer::Predictor predictor(text_of(settings, "run"));
  if (settings.contains("features")) {
    return [predictor, row = at::ones({1, settings.at("features").get<int64_t>()})] {
      return *predictor.predict(row).values.const_data_ptr<double>();
    };
  }
  std::vector<TableRecord> records;
  for (const Json& cells : Json::parse(std::ifstream(text_of(settings, "records")))) {
    TableRecord& record = records.emplace_back();
    for (const auto& [name, cell] : cells.items()) {
      if (cell.is_number())
        record[name] = cell.get<double>();
      else
        record[name] = cell.is_string() ? cell.get<std::string>() : "";
    }
  }
  return [=] { return static_cast<double>(predictor.predict_records(records).values.size(0)); };
}

}  // namespace kindling::bench
