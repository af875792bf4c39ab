#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>

#include "support/sinks.hpp"

namespace test {

TEST_CASE("validation publishes fresh values before any other handler, whatever the order of attaching", "[handlers]") {
  kd::Engine trainer([] {});
  kd::Engine evaluator([&](const kd::Batch& batch) { return batch.number() * static_cast<double>(trainer.epoch()); });
  evaluator.add_metric("mean", kd::Average());
  const auto sink = std::make_shared<MemorySink>();
  trainer.attach(kd::Logger(sink));
  Numbers seen;
  trainer.on(kd::epoch_completed, [&] { seen.push_back(trainer.metric("val/mean")); });
  trainer.attach(kd::Validation(evaluator, Ints{1, 3, 50}, {.limits = {.iterations = 2}}));
  trainer.run({.epochs = 2, .epoch_length = 5});
  CHECK(seen == Numbers{2, 4});
  CHECK(sink->column("val/mean") == seen);
  CHECK(trainer.published().front().stamp.iteration == 10);
}

TEST_CASE("validation has no gradients, and restores each module's mode and the generators", "[handlers]") {
  torch::nn::Sequential model(torch::nn::Dropout(0.5), torch::nn::Dropout(0.5));
  model[1]->eval();
  const bool fails = GENERATE(false, true);
  kd::Engine evaluator([&] {
    CHECK_FALSE(at::GradMode::is_enabled());
    CHECK_FALSE(model[0]->is_training());
    at::randn({5});
    if (fails) throw std::runtime_error("failed");
  });
  kd::Engine trainer([] {});
  trainer.track("model", model);
  trainer.attach(kd::Validation(evaluator, Ints{1}));
  const kd::StateDict before = kd::save_generators();
  if (fails) {
    CHECK_THROWS_WITH(trainer.run({.iterations = 1}), "failed");
  } else {
    trainer.run({.iterations = 1});
  }
  CHECK(model->is_training());
  CHECK(model[0]->is_training());
  CHECK_FALSE(model[1]->is_training());
  CHECK(identical(kd::save_generators().tensors(), before.tensors()));
}

TEST_CASE("an interrupted validation runs again, and what follows it runs once", "[handlers]") {
  struct Pair {
    Pair() {
      evaluator.engine.add_metric("mean", kd::Average());
      trainer.attach(kd::Validation(evaluator.engine, Ints{1, 2, 6}));
      trainer.on(kd::epoch_completed, [this] { values.push_back(trainer.metric("val/mean")); });
    }
    Recorder evaluator;
    kd::Engine trainer{[] {}};
    Numbers values;
  };
  Pair first;
  const kd::Handle stop = first.evaluator.engine.on(kd::iteration_completed, [&] { first.trainer.interrupt(); });
  CHECK(first.trainer.run({.iterations = 1}).status == kd::Status::interrupted);
  CHECK(first.evaluator.seen.size() < 3);
  CHECK(first.values.empty());

  Pair second;
  second.trainer.load(first.trainer.save());
  stop.remove();
  for (Pair* pair : {&first, &second}) {
    pair->trainer.run({});
    CHECK(pair->values == Numbers{3});
  }
}

TEST_CASE("an evaluator or a loader that is gone is an error, not a crash", "[handlers]") {
  kd::Engine trainer([] {});
  auto evaluator = std::make_unique<kd::Engine>([] {});
  auto loader = std::make_unique<kd::Loader>(kd::synthetic({.rows = 2}));
  trainer.attach(kd::Validation(*evaluator, *loader));
  if (GENERATE(true, false)) {
    evaluator.reset();
  } else {
    loader.reset();
  }
  CHECK_THROWS_WITH(trainer.run({.iterations = 1}), has("was destroyed"));
}

}  // namespace test
