#include "support/stored_run.hpp"

namespace test {

// That release passed over the special tokens of format 2.0, so its model has never seen them.
TEST_CASE("a run of release 0.2.0 keeps its reading of a tokenizer of format 2.0", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/release_0_2_0/tokenizer", folder.path,
                        std::filesystem::copy_options::recursive);
  std::filesystem::copy(folder / "run/model.source", folder / "classifier.pt2");
  check_stored_run(folder, "new.csv");
}

}  // namespace test
