#pragma once

#include <algorithm>
#include <sstream>

#include "support/command.hpp"

namespace test {

/// For a copy of a fixture: its "run" of one epoch scores as its summary says, predicts for `input` what
/// predictions.csv has, and resumes.
inline void check_stored_run(const TemporaryFolder& folder, const std::string& input) {
  const Result scored = kindling_in(folder, {"eval", "run"});
  INFO(scored.err);
  REQUIRE(scored.status == 0);
  CHECK(nlohmann::json::parse(scored.out)["loss"].get<double>() ==
        Approx(read_json(folder / "run/summary.json")["metrics"]["val/loss"].get<double>()).margin(1e-5));

  const auto cells_of = [](std::string csv) {
    std::ranges::replace(csv, '\n', ',');
    std::istringstream stream(csv);
    Strings cells;
    for (std::string cell; std::getline(stream, cell, ',');) cells.push_back(cell);
    return cells;
  };
  const Strings cells = cells_of(kindling_in(folder, {"predict", "run", input}).out);
  const Strings expected = cells_of(read_file(folder / "predictions.csv"));
  REQUIRE(cells.size() == expected.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != expected[i]) CHECK(std::stod(cells[i]) == Approx(std::stod(expected[i])).margin(1e-5));
  }

  // Twice, since the first time may save the run anew.
  for (const char* epochs : {"train.epochs=2", "train.epochs=3"}) {
    const Result resumed = kindling_in(folder, {"train", "run/config.json", "--resume", "--set", epochs});
    CHECK_THAT(resumed.err, has("resuming   after iteration"));
    CHECK(resumed.status == 0);
  }
}

}  // namespace test
