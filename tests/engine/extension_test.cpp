// The interfaces that users implement.
#include "support/common.hpp"

namespace test {
namespace {

class OneToFour : public kd::Source {
 public:
  [[nodiscard]] std::optional<int64_t> size() const override { return 4; }

 private:
  void begin_pass(int64_t /*pass*/) override { next_ = 0; }
  bool fetch(kd::Batch& batch) override {
    batch = kd::Batch{{"input", ++next_}};
    return next_ <= 4;
  }

  int64_t next_ = 0;
};

struct StepCounter : kd::Observer {
  void enter(const kd::Engine& /*engine*/, const kd::Activity& activity) override {
    entered += activity.kind == kd::Activity::Kind::step ? 1 : 0;
  }
  void leave(const kd::Engine& /*engine*/, const kd::Activity& activity, bool failed) override {
    left += activity.kind == kd::Activity::Kind::step && !failed ? 1 : 0;
  }

  int entered = 0;
  int left = 0;
};

class LargestValue : public kd::Metric {
 public:
  LargestValue() : Metric("LargestValue", {"value"}) {}
  [[nodiscard]] kd::Goal goal() const override { return kd::Goal::maximize; }

 private:
  void accumulate(kd::MetricState& state, const kd::MetricInputs& inputs) const override {
    state[top_].copy_(state[top_].maximum(inputs[0].max()));
    state.add(samples_, inputs.samples);
  }
  [[nodiscard]] kd::Value finish(const kd::MetricState& state) const override { return state.number(top_); }

  kd::Accumulator top_ = declare("top", {.merge = kd::Merge::max});
  kd::Accumulator samples_ = declare_count("samples");
};

struct LastNumbers : kd::LogSink {
  void write(const kd::LogRow& row) override {
    for (const auto& [label, number] : kd::numbers_of(row)) last[label] = number;
  }

  std::map<std::string, double> last;
};

class PlainDescent : public kd::Optimizer {
 public:
  explicit PlainDescent(kd::NamedTensors parameters) : parameters_(std::move(parameters)) {}
  void step() override {
    for (const auto& [label, tensor] : parameters_) tensor.detach().sub_(tensor.grad(), rate_);
  }
  void step_unless(const at::Tensor& /*skip*/) override { step(); }
  [[nodiscard]] const kd::NamedTensors& parameters() const override { return parameters_; }
  [[nodiscard]] size_t groups() const override { return 1; }
  [[nodiscard]] kd::StateDict save() const override { return {}; }
  void load(const kd::StateDict& /*state*/) override {}

 private:
  [[nodiscard]] double group_lr(size_t /*group*/) const override { return rate_; }
  void set_group_lr(size_t /*group*/, double lr) override { rate_ = lr; }

  kd::NamedTensors parameters_;
  double rate_ = 1;
};

}  // namespace

TEST_CASE("a user's source, observer, metric and sink work through an interruption", "[engine]") {
  kd::Engine engine([](const kd::Batch& batch) { return batch.number(); }, {.role = kd::Role::trainer});
  const auto steps = std::make_shared<StepCounter>();
  const auto sink = std::make_shared<LastNumbers>();
  const kd::ScopedHandle observing = engine.observe(steps);
  engine.add_metric("sum", kd::Sum(), {.window = kd::Window::run});
  engine.add_metric("largest", LargestValue());
  engine.attach(kd::Logger(sink));
  engine.on(kd::iteration_completed.once(6), [](kd::Engine& e) { e.interrupt(); });

  OneToFour data;
  CHECK(engine.run(data, {.epochs = 2}).status == kd::Status::interrupted);
  engine.load(engine.save());
  CHECK(engine.run(data).status == kd::Status::completed);
  CHECK(steps->entered == 8);
  CHECK(steps->left == 8);
  CHECK(engine.goal_of("largest") == kd::Goal::maximize);
  CHECK(sink->last.at("train/sum") == 20);
  CHECK(sink->last.at("train/largest") == 4);
}

TEST_CASE("a user's optimizer gets accumulated gradients and a schedule", "[engine]") {
  const at::Tensor weight = parameter({0});
  PlainDescent descent({{"weight", weight}});
  kd::Update update(descent, {.accumulate = 2, .clip_norm = 10});
  update(weight.mul(1).sum(), 3);
  update(weight.mul(5).sum(), 1);
  CHECK(weight.item<double>() == Approx(-2));  // (3 * 1 + 1 * 5) / 4
  CHECK(update.gradient_norm().item<double>() == Approx(2));

  kd::Schedule schedule(descent, kd::schedule::Linear{}, {.length = 4});
  schedule.step();
  CHECK(descent.lr() == Approx(0.75));
}

TEST_CASE("a folder of checkpoints resumes an engine, and an empty one does not", "[engine]") {
  const TemporaryFolder folder;
  Recorder first;
  CHECK_FALSE(kd::resume_from(folder.path, first.engine));
  first.engine.attach(kd::Checkpoint(folder.path));
  first.engine.run(Ints{1, 2, 3}, {.epochs = 2});

  Recorder second;
  second.engine.attach(kd::Checkpoint(folder.path));
  CHECK(kd::resume_from(folder.path, second.engine));
  CHECK(second.engine.iteration() == 6);
}

}  // namespace test
