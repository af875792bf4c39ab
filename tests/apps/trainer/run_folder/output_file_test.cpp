#include "support/command.hpp"

namespace test {

TEST_CASE("--out replaces neither data nor a file of any run", "[trainer]") {
  const TemporaryFolder folder;
  const std::string table =
      csv_of("x,prediction,y", 40, [](int i) { return c10::str(i, ',', i % 3, ',', i * 7 % 11); });
  folder.write("a.csv", table);
  folder.write("other.csv", "x,y,prediction\n1,2,3\n");
  folder.write("new.csv", "x,prediction\n1,2\n");
  folder.write("c.json", table_config);
  REQUIRE(run_config(folder, "train").status == 0);
  std::filesystem::copy(folder / "run", folder / "second", std::filesystem::copy_options::recursive);
  std::filesystem::create_symlink("second/metrics.jsonl", folder / "link.csv");

  for (const char* out : {"a.csv", "other.csv", "c.json", "link.csv", "run/summary.json", "run/metrics.csv",
                          "second/preprocessing.json", "second/checkpoints/new.csv"}) {
    CAPTURE(out);
    const std::string before = read_file(folder / out);
    const Result result = kindling_in(folder, {"predict", "run", "new.csv", "--out", out});
    CHECK(result.status == 2);
    CHECK_THAT(result.err, has("--out would replace"));
    CHECK(read_file(folder / out) == before);
  }
  CHECK(kindling_in(folder, {"compare", "run", "--out", "second/report.html"}).status == 2);
  CHECK(kindling_in(folder, {"train", "c.json", "--out", "second/refit"}).status == 2);
  for (int time = 0; time < 2; ++time)
    CHECK(kindling_in(folder, {"predict", "run", "new.csv", "--out", "second/predictions.csv"}).status == 0);
}

}  // namespace test
