// An input is a whole archive, or else its graph and its list of weights with a NUL between them. A zip file's
// checksums would keep any change from getting as far as those.
#include <kindling/models/exported.hpp>

#include "../support/archives.hpp"
#include "harness.hpp"

namespace {

constexpr const char* graph = "models/model.json";
constexpr const char* weights = "data/weights/model_weights_config.json";

const test::Records& sample() {
  static const test::Records records = test::read_records("tests/fixtures/exported/mlp.pt2");
  return records;
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  std::vector<std::string> files{test::zipped(sample())};
  for (const char* name : {graph, "kindling/evaluation/models/model.json"})
    files.push_back(sample().at(name) + '\0' + sample().at(weights));
  return files;
}

void fuzz::read(std::string_view bytes) {
  test::Records records = sample();
  records[graph] = bytes.substr(0, bytes.find('\0'));
  records[weights] = bytes.substr(bytes.find('\0') + 1);
  const auto path = as_file(bytes.starts_with("PK") ? std::string(bytes) : test::zipped(records));
  static_cast<void>(kindling::exported(path));
  static_cast<void>(kindling::detail::exported_form(path));
}
