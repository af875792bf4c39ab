#include <cmath>

#include "support/common.hpp"

namespace test {
namespace {

kd::StateDict awkward_state() {
  kd::StateDict state;
  state.set("z/weight", at::arange(24, at::kFloat).view({1, 2, 3, 4}).contiguous(at::MemoryFormat::ChannelsLast));
  state.set("a/count", labels({1, -2}));
  state.set("empty", floats({}));
  state.set("flag", true);
  state.set("large", std::numeric_limits<int64_t>::min());
  state.set("whole", 3.0);
  state.set("third", 1.0 / 3);
  state.set("lowest", -std::numeric_limits<double>::infinity());
  state.set("text", std::string("größer \"x\"\n"));
  state.set("bytes", std::string("\xff\0\x80", 3));
  return state;
}

}  // namespace

TEST_CASE("a checkpoint file gives back every kind of value, and the tensors in their order", "[io]") {
  const TemporaryFolder folder;
  kd::StateDict state = awkward_state();
  kd::write_checkpoint(folder / "c", state);
  const kd::StateDict read = kd::read_checkpoint(folder / "c");
  CHECK((read.values() == state.values()));
  CHECK(identical(read.tensors(), state.tensors()));
  CHECK(kd::detail::names_of(read.tensors()) == Strings{"z/weight", "a/count", "empty"});

  state.set("nan", std::nan(""));
  kd::write_checkpoint(folder / "c", state);
  CHECK(std::isnan(kd::read_checkpoint(folder / "c").number("nan")));
  CHECK(folder.list() == Strings{"c"});
}

TEST_CASE("a checkpoint that is cut anywhere, or has a bit flipped anywhere, is known to be damaged", "[io]") {
  const TemporaryFolder folder;
  kd::write_checkpoint(folder / "c", awkward_state());
  const std::string whole = read_file(folder / "c");
  for (size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    CHECK_THROWS_AS(kd::read_checkpoint(folder.write("flipped", flipped)), kd::DamagedCheckpoint);
    CHECK_THROWS_AS(kd::read_checkpoint(folder.write("cut", whole.substr(0, at))), kd::DamagedCheckpoint);
  }
}

TEST_CASE("plain weights and a missing file are told from a checkpoint", "[io]") {
  const TemporaryFolder folder;
  kd::write_safetensors(folder / "weights", {{{"w", floats({1})}}});
  CHECK_THROWS_WITH(kd::read_checkpoint(folder / "weights"), has("no Kindling checkpoint"));
  CHECK_THROWS_WITH(kd::read_checkpoint(folder / "absent"), has("cannot open") && has("absent"));
}

TEST_CASE("a checkpoint of several pieces is whole, and known to be damaged in any of them", "[io]") {
  const TemporaryFolder folder;
  kd::StateDict state;
  state.set("weight", at::randn({1'300'001}, seeded(0)));
  state.set("text", std::string(R"("checksum":"--------")"));
  kd::write_checkpoint(folder / "a", state);
  CHECK(kd::read_checkpoint(folder / "a").tensor("weight").equal(state.tensor("weight")));
  std::string bytes = read_file(folder / "a");
  bytes[bytes.size() - GENERATE(1, 2'000'000, 5'200'000)] ^= 1;
  CHECK_THROWS_AS(kd::read_checkpoint(folder.write("b", bytes)), kd::DamagedCheckpoint);
}

}  // namespace test
