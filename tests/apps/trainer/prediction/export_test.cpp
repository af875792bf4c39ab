#include "support/command.hpp"

namespace test {

TEST_CASE("export writes a run's file, and never over its weights", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("c.json", table_config);
  folder.write("a.csv",
               csv_of("size,colour,y", 40, [](int i) { return c10::str(i, i % 2 == 0 ? ",red," : ",blue,", i); }));
  REQUIRE(run_config(folder, "train").status == 0);
  REQUIRE(kindling_in(folder, {"export", "run"}).status == 0);
  CHECK_THAT(read_file(folder / "run/model.onnx"), has("input colour") && has("LabelEncoder") && has("blue"));
  CHECK_THAT(kindling_in(folder, {"export", "run", "--out", "run/model.safetensors"}).err,
             has("part of a trained model"));
  CHECK_THAT(kindling_in(folder, {"export", "run", "--out", "a.csv"}).err, has("would replace a.csv"));
}

}  // namespace test
