#include <nlohmann/json.hpp>

#include <kindling/engine/data/table/detail/load_table.hpp>

#include "support/common.hpp"

namespace test {
namespace {

// The columns "c" and "y" repeat these cells.
kd::TableData table_with(const TemporaryFolder& folder, const Strings& c, const Strings& y = {"1.5", "2.5", "4"},
                         kd::TableOptions options = {}) {
  std::string text = "c,y\n";
  for (size_t i = 0; i < 60; ++i) text += c[i % c.size()] + ',' + y[i % y.size()] + '\n';
  options.target = {"y"};
  options.validation = 0;
  return kd::read_table(folder.write("a.csv", text), options);
}

}  // namespace

TEST_CASE("a column that is constant but for rounding is not scaled up, and a small one is", "[data]") {
  const auto [cells, scale] = GENERATE(table<Strings, double>({
      {{"0.3", "0.30000000000000004"}, 1},
      {{"0.3", "0.30000001192092896"}, 1},
      {{"0", "5.551115123125783e-17", "-1.1102230246251565e-16"}, 1},
      {{"0", "5.55112e-17", "-1.11022e-16"}, 1},
      {{"0", "1.1641532182693481e-10", "-5.820766091346741e-11"}, 1},
      {{"0.09999990463256836", "0.10000014305114746"}, 1},
      {{"0.99999976", "1", "1.0000002"}, 1},
      {{"0", "1e-12"}, 5e-13},
      {{"1e-20", "3e-20"}, 1e-20},
      {{"1000.001", "1000.003"}, 0.001},
      {{"1700000000", "1700000010"}, 5},
  }));
  const TemporaryFolder folder;
  CHECK(table_with(folder, cells).encoding.inputs[0].scale == Approx(scale));
  CHECK(kd::Scaler().fit(at::tensor({0.3, 0.1 + 0.2}, at::kDouble)).scales() == Numbers{1});
}

TEST_CASE("a target, and a column that is declared numeric, are scaled however narrow they are", "[data]") {
  const TemporaryFolder folder;
  const Strings latitudes{"52.520001", "52.520015"};
  const auto encoding = table_with(folder, latitudes, latitudes, {.numeric = {"c"}}).encoding;
  CHECK(encoding.inputs[0].scale == Approx(7e-6));
  CHECK(encoding.targets[0].scale == Approx(7e-6));
}

TEST_CASE("values far outside the training range get one warning, with their column", "[data]") {
  const TemporaryFolder folder;
  const auto encoding = kd::TableEncoding::from_json(table_with(folder, {"10", "20"}).encoding.to_json());
  const CapturedWarnings warnings;
  CHECK(encoding.read(folder.write("near.csv", "c\n1\n29\nNA\n15\n")).rows() == 4);
  CHECK(warnings.text.empty());
  CHECK(encoding.read(folder.write("far.csv", "c,y\n15,2\n15000,2\n-3,2000\n"), {.with_targets = true}).rows() == 3);
  CHECK_THAT(warnings.text, has("2 in \"c\" (the first is 15000, and training had 10 to 20), 1 in \"y\""));
  CHECK(std::ranges::count(warnings.text, '\n') == 1);
  CHECK(encoding.encode({{{"c", 31.0}}}).rows() == 1);
  CHECK_THAT(warnings.text, has("the first is 31"));
}

}  // namespace test
