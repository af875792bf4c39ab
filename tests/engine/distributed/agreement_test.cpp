#include <cmath>
#include <latch>

#include <unistd.h>

#include <kindling/engine/distributed/detail/launch_variables.hpp>

#include "support/ranks.hpp"

namespace test {
namespace {

// What each rank's work threw.
template <class Work>
Strings failures_on(int ranks, const Work& work, std::chrono::milliseconds timeout = std::chrono::minutes(1),
                    bool apart = false) {
  return on_ranks(
      ranks,
      [&](const auto& group) -> std::string {
        try {
          work(group);
        } catch (const std::exception& error) {
          return error.what();
        }
        return {};
      },
      timeout, apart);
}

kd::detail::Launch launch_with(const std::map<std::string, std::string>& variables) {
  return kd::detail::launch_in(
      [&](const char* name) { return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt; });
}

}  // namespace

TEST_CASE("a request to stop on any one rank stops them all at the same iteration", "[distributed]") {
  const auto request = GENERATE(&kd::Engine::terminate, &kd::Engine::interrupt, &kd::Engine::terminate_epoch);
  const kd::Event when = GENERATE(kd::batch_started, kd::iteration_completed);
  const auto results = on_ranks(3, [&](const auto& group) {
    kd::Engine engine([] {}, {.group = group});
    if (group->rank() == 2) engine.on(when.once(4), [&] { (engine.*request)(); });
    return engine.run({.epochs = 1, .epoch_length = 9}).iteration;
  });
  CHECK(results == Ints{4, 4, 4});
}

TEST_CASE("a validation that is interrupted on one rank is repeated by all", "[distributed]") {
  const auto results = on_ranks(2, [](const auto& group) {
    kd::Engine trainer([] {}, {.group = group});
    kd::Engine evaluator([](const kd::Batch& batch) { return batch.number(); });
    evaluator.add_metric("sum", kd::Sum());
    if (group->rank() == 1) evaluator.on(kd::started.once(1), [&] { trainer.interrupt(); });
    trainer.attach(kd::Validation(evaluator, group->rank() == 0 ? Ints{1} : Ints{2, 3, 4}));
    const bool was_cut =
        trainer.run({.iterations = 2}).status == kd::Status::interrupted && trainer.published().empty();
    trainer.run({.iterations = 2});
    return was_cut ? trainer.metric("val/sum").number() : 0;
  });
  CHECK(results == Numbers{1, 9});
}

TEST_CASE("when one rank's time is up all stop, but not before an epoch's end", "[distributed]") {
  const auto results = on_ranks(2, [](const auto& group) {
    kd::Engine engine([] {}, {.group = group});
    const auto limit = engine.attach(kd::TimeLimit(std::chrono::duration<double>(group->rank() == 1 ? 1e-9 : 1e3)));
    int64_t epochs_ended = 0;
    engine.on(kd::epoch_completed, [&] { ++epochs_ended; });
    engine.run({.epochs = 5, .epoch_length = 1});
    return limit->has_stopped() && engine.iteration() == 1 && epochs_ended == 1;
  });
  CHECK(results == std::vector{true, true});
}

TEST_CASE("a NaN on one rank fails them all with the same message", "[distributed]") {
  const Strings failures = failures_on(2, [](const auto& group) {
    kd::Engine engine(
        [&](kd::Engine& e) {
          return kd::Output{{"loss", floats({group->rank() == 1 && e.iteration() == 3 ? NAN : 1}).sum()}};
        },
        {.group = group});
    engine.attach(kd::NanGuard({.every = 5}));
    engine.run({.iterations = 1000});
  });
  CHECK_THAT(failures[0], has("NaN or infinite at iteration 3;"));
  CHECK(failures[1] == failures[0]);
}

TEST_CASE("a collective on one rank alone is an error on all", "[distributed]") {
  for (const std::string& failure : failures_on(2, [](const auto& group) {
         kd::Engine engine([] { return 1; }, {.group = group});
         engine.add_metric("mean", kd::Average());
         if (group->rank() == 0) engine.on(kd::iteration_completed, [&] { static_cast<void>(engine.metric("mean")); });
         engine.run({.iterations = 2});
       })) {
    CHECK_THAT(failure, has("rank 0 wants to compute Average") && has("local_metric()"));
  }
}

TEST_CASE("the other ranks learn why one has failed, or that it hangs", "[distributed]") {
  const bool hangs = GENERATE(false, true);
  std::latch noticed(1);
  const Strings failures = failures_on(
      2,
      [&](const auto& group) {
        kd::Engine engine(
            [&] {
              if (group->rank() == 0) return;
              if (hangs) noticed.wait();
              throw std::runtime_error("out of cheese");
            },
            {.group = group});
        if (group->rank() == 0) engine.on(kd::exception_raised, [&] { noticed.count_down(); });
        engine.run({.iterations = 2});
      },
      std::chrono::seconds(hangs ? 3 : 60), /*apart=*/GENERATE(false, true));
  CHECK_THAT(failures[0], has(hangs ? "has not answered for 3 s" : "rank 1 has failed: out of cheese"));
}

TEST_CASE("messages of any length and tensors of any dtype reach every rank", "[distributed]") {
  const size_t length = GENERATE(700, 700'000);
  const auto talk = [&](const auto& group) {
    const std::string own(group->rank() * length, static_cast<char>('a' + group->rank()));
    const std::vector<at::Tensor> tensors{at::full({3}, group->rank() == 0), at::full({2, 3}, 7.5 + group->rank()).t(),
                                          at::full({}, 1 - group->rank())};
    group->broadcast(tensors);
    const bool is_shared =
        tensors[0].all().item<bool>() && tensors[1].eq(7.5).all().item<bool>() && tensors[2].item<int>() == 1;
    return is_shared &&
           group->gather("talk", own) == Strings{"", std::string(length, 'b'), std::string(2 * length, 'c')} &&
           group->from_first("talk", "x" + own) == "x";
  };
  CHECK(on_ranks(3, talk, std::chrono::minutes(1), /*apart=*/GENERATE(false, true)) == std::vector{true, true, true});
}

TEST_CASE("sums of any size may be under way together, and be waited for in any order", "[distributed]") {
  const auto results = on_ranks(3, [](const auto& group) {
    std::vector<at::Tensor> tensors;
    std::vector<kd::ProcessGroup::Wait> waits;
    for (const int64_t size : {1, 1 << 18, (1 << 18) + 1, 0, 5})
      waits.push_back(group->begin_sum(tensors.emplace_back(at::arange(size, at::kFloat).add(group->rank()))));
    if (group->rank() == 1) static_cast<void>(group->gather("talk", {}));
    if (group->rank() == 2) std::ranges::reverse(waits);
    for (const auto& wait : waits) wait();
    if (group->rank() != 1) static_cast<void>(group->gather("talk", {}));
    return std::ranges::all_of(
        tensors, [](const at::Tensor& each) { return each.equal(at::arange(each.numel(), at::kFloat).mul(3).add(3)); });
  });
  CHECK(results == std::vector{true, true, true});
}

TEST_CASE("each launcher's variables are understood, and the innermost launcher counts", "[distributed]") {
  std::map<std::string, std::string> variables{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURM_JOB_ID", "77"}};
  CHECK(launch_with(variables).size == 1);  // Plain sbatch.

  variables = {{"SLURM_PROCID", "5"},
               {"SLURM_STEP_NUM_TASKS", "8"},
               {"SLURM_LOCALID", "1"},
               {"SLURM_STEP_NUM_NODES", "4"},
               {"SLURM_STEP_NODELIST", "r[2-3]gpu[07,09-11],login"},
               {"SLURM_JOB_ID", "77"}};
  const auto summary = [&] {
    const auto launch = launch_with(variables);
    return c10::str(launch.rank, '/', launch.size, ' ', launch.local_rank, '/', launch.local_size, ' ', launch.host,
                    ':', launch.port);
  };
  CHECK(summary() == "5/8 1/2 r2gpu07:20077");
  variables.insert({{"OMPI_COMM_WORLD_RANK", "2"},
                    {"OMPI_COMM_WORLD_SIZE", "3"},
                    {"OMPI_COMM_WORLD_LOCAL_RANK", "2"},
                    {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}});
  CHECK(summary() == "2/3 2/3 127.0.0.1:20077");
  variables.insert({{"RANK", "1"},
                    {"WORLD_SIZE", "2"},
                    {"LOCAL_RANK", "0"},
                    {"LOCAL_WORLD_SIZE", "1"},
                    {"MASTER_ADDR", "head"},
                    {"MASTER_PORT", "1234"}});
  CHECK(summary() == "1/2 0/1 head:1234");

  variables["RANK"] = "2";
  CHECK_THROWS_WITH(summary(), has("RANK must be a whole number from 0 to 1"));
  variables = {{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"MPI_LOCALRANKID", "0"}, {"MPI_LOCALNRANKS", "1"}};
  CHECK_THROWS_WITH(summary(), has("set MASTER_ADDR"));
}

TEST_CASE("the profiler tells uneven ranks from slow communication", "[distributed]") {
  const auto verdict = [](std::vector<kd::RankTimes> ranks) {
    return kd::detail::diagnose(
        {.iterations = 10,
         .rows = {{.name = "the step", .kind = kd::Activity::Kind::step, .calls = 10, .seconds = 9}},
         .ranks = std::move(ranks)});
  };
  CHECK(verdict({{9, 0.5, 0.5}, {9.2, 0.5, 0.3}}).verdict == kd::ProfileVerdict::bound_by_compute);
  CHECK(verdict({{5, 3, 2}, {5.5, 3, 1.5}}).verdict == kd::ProfileVerdict::bound_by_communication);
  CHECK_THAT(c10::str(verdict({{5, 1, 4}, {9, 1, 0}})),
             has("wait for rank 1") && has("70.0% of the time") && has("1.4 times"));
}

TEST_CASE("mpirun's ranks in a Slurm job agree where to meet, with or without a step's variables", "[distributed]") {
  std::map<std::string, std::string> variables{{"OMPI_COMM_WORLD_RANK", "0"},
                                               {"OMPI_COMM_WORLD_SIZE", "4"},
                                               {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
                                               {"SLURM_JOB_ID", "77"},
                                               {"SLURM_JOB_NODELIST", "gpu[1-2]"}};
  if (GENERATE(false, true)) variables.insert({{"SLURM_STEP_ID", "3"}, {"SLURM_STEP_NODELIST", "gpu2"}});
  CHECK(launch_with(variables).host == "gpu1");
  CHECK(launch_with(variables).port == 20077);
}

TEST_CASE("a program in an interactive Slurm shell is one rank, but the tasks of a further srun are several",
          "[distributed]") {
  std::map<std::string, std::string> variables{
      {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_STEP_NUM_NODES", "1"}, {"SLURM_PTY_PORT", "40405"}};
  if (GENERATE(false, true)) variables.insert({{"PMI_RANK", "0"}, {"PMI_SIZE", "4"}});
  CHECK(launch_with(variables).size == 1);
  variables["SLURM_TASK_PID"] = std::to_string(getpid());
  CHECK(launch_with(variables).size == 4);
}

}  // namespace test
