#include <thread>

#include "support/command.hpp"

namespace test {
namespace {

constexpr const char* ranks_config = R"({
  "threads": 1,
  "device": "cpu",
  "data": {"type": "synthetic", "rows": 203, "test": 0.1},
  "model": {"type": "mlp", "hidden": [8], "activation": "tanh"},
  "optimizer": {"type": "sgd", "lr": 0.05},
  "train": {"epochs": 4, "batch_size": 20, "select": "val/loss"},
  "handlers": [{"type": "checkpoint", "every": 3}, {"type": "csv", "every": 2, "gradients": "total"}, "tensorboard"]
})";

Strings on_ranks_into(const std::string& out, int ranks, const Strings& settings = {}) {
  Strings arguments{"train", "c.json", "--out", out, "--resume", "--nproc", std::to_string(ranks)};
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  return arguments;
}

// A job of two ranks that goes on until something happens to it.
struct EndlessJob {
  explicit EndlessJob(Strings settings = {}) {
    folder.write("c.json", ranks_config);
    settings.emplace_back("train.epochs=1000000");
    command.emplace(folder.path, on_ranks_into("run", 2, settings));
    while (kd::checkpoints_in(folder / "run/checkpoints").size() < 2 && command->is_running())
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const std::string status = read_file(entry.path() / "status");
      if (status.find(c10::str("\nPPid:\t", command->pid(), '\n')) == std::string::npos) continue;
      ranks.at(read_file(entry.path() / "environ").starts_with("RANK=1") ? 1 : 0) = std::stoi(entry.path().filename());
    }
    REQUIRE(std::ranges::min(ranks) > 0);
  }

  /// An orphan may stay a zombie, if nobody collects it.
  [[nodiscard]] bool has_live_rank() const {
    return std::ranges::any_of(ranks,
                               [](pid_t rank) { return !read_file(c10::str("/proc/", rank, "/cmdline")).empty(); });
  }

  TemporaryFolder folder;
  std::optional<Command> command;
  std::array<pid_t, 2> ranks{};
};

}  // namespace

TEST_CASE("with 2 and 3 ranks the trainer gives one process's weights and metrics, and one rank's output", "[ranks]") {
  const TemporaryFolder folder;
  folder.write("c.json", ranks_config);
  REQUIRE(kindling_in(folder, on_ranks_into("one", 1)).status == 0);
  const auto expected = read_json(folder / "one/summary.json")["metrics"];
  for (const int ranks : {2, 3}) {
    const std::string out = std::to_string(ranks);
    const Result result = kindling_in(folder, on_ranks_into(out, ranks));
    INFO(result.err);
    REQUIRE(result.status == 0);
    CHECK(result.err.find("epoch 4/4") == result.err.rfind("epoch 4/4"));
    const auto summary = nlohmann::json::parse(result.out);
    CHECK(summary["ranks"] == ranks);
    for (const auto& [name, value] : expected.items())
      CHECK(summary["metrics"][name].get<double>() == Approx(value.get<double>()).margin(1e-5));
    const auto weights = kd::read_safetensors(folder / out / "model.safetensors").tensors;
    for (const auto& [name, tensor] : kd::read_safetensors(folder / "one/model.safetensors").tensors)
      CHECK(weights[name].allclose(tensor, 0, 1e-5));
    CHECK(folder.list(out) == folder.list("one"));
    CHECK(read_json_lines(folder / out / "metrics.jsonl").size() == 4);
  }
}

TEST_CASE("a signal to the launcher or to any rank saves the run, which resumes exactly", "[ranks]") {
  const Strings noisy{"model.dropout=0.2", "train.accumulate=3"};
  EndlessJob job(noisy);
  GENERATE(false, true) ? job.command->signal(SIGTERM) : void(kill(job.ranks[1], SIGTERM));
  const Result result = job.command->wait();
  INFO(result.err);
  REQUIRE(result.status == 143);
  CHECK_FALSE(job.has_live_rank());
  Strings rest = noisy;
  rest.push_back(c10::str("train.epochs=", read_json(job.folder / "run/summary.json")["epochs"].get<int>() + 2));
  for (const char* out : {"run", "whole"}) REQUIRE(kindling_in(job.folder, on_ranks_into(out, 2, rest)).status == 0);
  for (const char* file : {"model.safetensors", "metrics.csv"})
    CHECK((read_file(job.folder / "run" / file) == read_file(job.folder / "whole" / file)));
}

TEST_CASE("a rank that dies or hangs ends the job with a message, and the checkpoints are whole", "[ranks]") {
  const int signal = GENERATE(SIGKILL, SIGSTOP);
  EndlessJob job({"distributed.timeout=4"});
  kill(job.ranks[1], signal);
  const Result result = job.command->wait();
  CHECK(result.status == 1);
  CHECK_THAT(result.err, signal == SIGKILL ? has("rank 1 was killed by signal 9") : has("has not answered for 4 s"));
  CHECK_FALSE(job.has_live_rank());
  CHECK(read_json(job.folder / "run/summary.json")["status"] == "failed");
  for (const auto& path : kd::checkpoints_in(job.folder / "run/checkpoints"))
    CHECK(kd::read_checkpoint(path).integer("ranks") == 2);
}

TEST_CASE("no rank outlives a launcher that is killed", "[ranks]") {
  EndlessJob job;
  job.command->signal(SIGKILL);
  job.command->wait();
  for (int tries = 0; tries < 1000 && job.has_live_rank(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK_FALSE(job.has_live_rank());
}

TEST_CASE("on several ranks, bad input keeps its exit status and the profile shows each rank", "[ranks]") {
  const TemporaryFolder folder;
  folder.write("c.json", ranks_config);
  const Result profiled = kindling_in(folder, {"profile", "c.json", "--nproc", "2", "--out", "run"});
  CHECK_THAT(profiled.out, has("exchanging gradients") && has("\n   1 ") && has("times as fast as one"));
  const Result refused = kindling_in(folder, {"train", "c.json", "--nproc", "2", "--out", "run"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, has("already holds a run"));
  CHECK(kindling_in(folder, {"train", "c.json", "--nproc", "two"}).status == 2);
}

}  // namespace test
