#include <iostream>

#include <ATen/Parallel.h>
#include <ATen/ops/softplus.h>
#include <c10/util/ScopeExit.h>
#include <torch/nn/modules/linear.h>

#include <kindling/apps/trainer/registry.hpp>

#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

struct Gan : torch::nn::Module {
  at::Tensor forward(const at::Tensor& noise) { return generator(noise); }

  torch::nn::Linear generator = register_module("generator", torch::nn::Linear(1, 1));
  torch::nn::Linear critic = register_module("critic", torch::nn::Linear(1, 1));
};

std::function<kd::Output(const kd::Batch&)> gan_step(const kd::trainer::StepParts& parts) {
  const auto gan = std::dynamic_pointer_cast<Gan>(parts.model.module());
  const auto update_generator = parts.make_update(gan->generator->named_parameters());
  const auto update_critic = parts.make_update(gan->critic->named_parameters());
  return [=](const kd::Batch& batch) {
    const at::Tensor fake = gan->generator(at::randn({batch.size(), 1}));
    update_critic(at::softplus(gan->critic(batch["input"]).neg()).add(at::softplus(gan->critic(fake.detach()))).mean());
    const at::Tensor loss = at::softplus(gan->critic(fake).neg()).mean();
    update_generator(loss);
    return kd::Output{{"loss", loss}};
  };
}

struct GanProgram : TemporaryFolder {
  GanProgram() {
    registry.models.add("gan", "", [](kd::trainer::Section&) {
      return [](const kd::trainer::Task&) { return std::make_shared<Gan>(); };
    });
    registry.steps.add("gan", "", [](kd::trainer::Section&) { return gan_step; });
    write("real.npy", npy_file(at::randn({100}, seeded(0)).add(3)));
    write("c.json",
          c10::str(R"({"device": "cpu", "data": {"type": "npy", "input": "real.npy"}, "model": "gan", "step": "gan",
      "schedule": {"type": "exponential", "gamma": 0.5}, "train": {"epochs": 4, "batch_size": 10}, "threads": )",
                   at::get_num_threads(), '}'));
  }

  Result run(const Strings& words) const {  // NOLINT(modernize-use-nodiscard): its files may be all that is wanted.
    const CapturedWarnings restores_the_sink;
    std::ostringstream out;
    std::ostringstream err;
    const auto restore =
        c10::make_scope_exit([old_out = std::cout.rdbuf(out.rdbuf()), old_err = std::cerr.rdbuf(err.rdbuf())] {
          std::cout.rdbuf(old_out);
          std::cerr.rdbuf(old_err);
        });
    std::vector<const char*> arguments{"gan"};
    for (const std::string& word : words) arguments.push_back(word.c_str());
    const int status = kd::trainer::main(static_cast<int>(arguments.size()), arguments.data(), registry);
    return {status, out.str(), err.str()};
  }

  kd::trainer::Registry registry;
};

}  // namespace

TEST_CASE("a GAN with no targets gets the schedule, the checkpoints and the report", "[own_step]") {
  const GanProgram gan;
  const std::string step = GENERATE("train.step=auto", "train.step=graph");
  const Result whole = gan.run({"train", gan / "c.json", "--out", gan / "whole"});
  INFO(whole.err);
  REQUIRE(whole.status == 0);
  CHECK(nlohmann::json::parse(whole.out)["rows"]["train"] == 100);
  CHECK(std::filesystem::exists(gan / "whole/report.html"));
  Numbers rates;
  const auto last_row = read_json_lines(gan / "whole/metrics.jsonl").back();
  for (const auto& [name, value] : last_row.items()) {
    if (name.starts_with("lr")) rates.push_back(value);
  }
  REQUIRE(rates.size() == 2);
  CHECK(rates[0] == rates[1]);
  CHECK(rates[0] < 0.001);

  for (const char* epochs : {"train.epochs=2", "train.epochs=4"})
    CHECK(gan.run({"train", gan / "c.json", "--out", gan / "run", "--resume", "--set", epochs, "--set", step}).status ==
          0);
  CHECK((read_file(gan / "run/model.safetensors") == read_file(gan / "whole/model.safetensors")));
  CHECK(std::ranges::count(gan.run({"predict", gan / "run", gan / "real.npy"}).out, '\n') == 101);
  CHECK_THAT(gan.run({"eval", gan / "run"}).err, has("has no loss"));
}

TEST_CASE("a step of the user's cannot be fused, and must make an update", "[own_step]") {
  GanProgram gan;
  CHECK_THAT(gan.run({"check", gan / "c.json", "--set", "train.step=fused"}).err, has("only the supervised step"));
  gan.registry.steps.add("gan", "", [](kd::trainer::Section&) {
    return [](const kd::trainer::StepParts&) { return [](const kd::Batch&) { return kd::Output(); }; };
  });
  CHECK_THAT(gan.run({"check", gan / "c.json"}).err, has("step: the step has not called make_update"));
}

}  // namespace test
