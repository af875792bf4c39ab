#include <cstring>

#include <kindling/engine/io/detail/checksum.hpp>
#include <kindling/handlers/detail/event_records.hpp>

#include "support/common.hpp"

namespace test {
namespace {

/// Logs the step as "x" at each iteration and epoch, and as "y" at each epoch.
struct BoardRun {
  explicit BoardRun(const std::filesystem::path& folder) {
    logger = std::make_shared<kd::TensorBoardLogger>(
        folder, kd::LoggerOptions{.when = kd::iteration_completed | kd::epoch_completed, .values = [](kd::Engine& e) {
                                    const auto step = static_cast<double>(e.state().global_step);
                                    kd::Output values{{"x", step}};
                                    if (e.event() == kd::epoch_completed) values.set({"y", step});
                                    return values;
                                  }});
    engine.attach(logger);
    engine.on(kd::iteration_completed.once(2), [this](kd::Engine& e) { saved = e.save(); }, {kd::Stage::checkpoint});
  }
  void run() { engine.run({.epochs = 2, .epoch_length = 2}); }

  kd::Engine engine{[] {}};
  std::shared_ptr<kd::Logger> logger;
  kd::StateDict saved;
};

// In protobuf, field 1 of length 1 is the tag, and the byte 0x15 opens the float in field 2.
Numbers scalars_in(const TemporaryFolder& folder, char tag) {
  const std::string mark{0x0a, 1, tag, 0x15};
  Numbers values;
  for (const std::string& name : folder.list()) {
    const std::string bytes = read_file(folder / name);
    for (size_t at = 0; (at = bytes.find(mark, at)) != std::string::npos; at += mark.size()) {
      float value = 0;
      std::memcpy(&value, &bytes[at + mark.size()], sizeof value);
      values.push_back(value);
    }
  }
  return values;
}

}  // namespace

TEST_CASE("CRC-32C has its published check value", "[handlers]") {
  CHECK(kd::detail::crc32c("123456789") == 0xe3069283);
}

TEST_CASE("event files hold each point once, however often a run is resumed", "[handlers]") {
  const TemporaryFolder folder;
  BoardRun first(folder.path);
  CHECK(folder.list().empty());
  first.run();
  std::string newest = folder.list().back();
  for (int attempt = GENERATE(0, 1, 12); attempt > 0; --attempt) {
    std::ofstream(folder / newest, std::ios::app) << "torn";
    BoardRun again(folder.path);
    again.engine.load(first.saved);
    again.run();
    REQUIRE(folder.list().size() == 2);
    CHECK(folder.list().back() > newest);
    newest = folder.list().back();
  }
  CHECK(scalars_in(folder, 'x') == Numbers{1, 2, 3, 4});
  CHECK(scalars_in(folder, 'y') == Numbers{2, 4});
}

TEST_CASE("a run that starts over sets its event files aside, and no others", "[handlers]") {
  const TemporaryFolder folder;
  folder.write("events.out.tfevents.1700000000.host.1", "theirs");
  BoardRun(folder.path).run();
  const std::string name = folder.list().back();
  const std::string events = read_file(folder / name);
  BoardRun again(folder.path);
  again.logger->load({});
  again.run();
  CHECK(folder.list("events.old-1") == Strings{name});
  CHECK((read_file(folder / "events.old-1" / name) == events));
  CHECK(scalars_in(folder, 'x') == Numbers{1, 2, 3, 4});
  CHECK(read_file(folder / "events.out.tfevents.1700000000.host.1") == "theirs");
}

TEST_CASE("a resume warns of an event file that is gone", "[handlers]") {
  const TemporaryFolder before;
  const TemporaryFolder after;
  const CapturedWarnings warnings;
  BoardRun first(before.path);
  first.run();
  BoardRun again(after.path);
  again.engine.load(first.saved);
  again.run();
  CHECK_THAT(warnings.text, has("has lost events"));
  CHECK(scalars_in(after, 'x') == Numbers{3, 4});
}

}  // namespace test
