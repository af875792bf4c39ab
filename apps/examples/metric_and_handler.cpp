// A metric and a handler of your own. Training stops once nine predictions in ten are close, and prints that share.
#include <iostream>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;

namespace {

class ShareWithin : public kd::MeanMetric {
 public:
  explicit ShareWithin(double tolerance) : MeanMetric("ShareWithin"), tolerance_(tolerance) {}

 private:
  [[nodiscard]] Terms terms(const kd::MetricInputs& inputs) const override {
    return (inputs[0] - inputs[1]).abs().le(tolerance_);
  }

  double tolerance_;
};

// With save and load, its state is part of every checkpoint.
struct StopWhenGood {
  void attach(kd::Engine& engine) {
    engine.on(kd::epoch_completed, [this](kd::Engine& e) {
      streak = e.metric("close") >= 0.9 ? streak + 1 : 0;
      if (streak == 2) e.terminate();
    });
  }
  [[nodiscard]] kd::StateDict save() const {
    kd::StateDict state;
    state.set("streak", streak);
    return state;
  }
  void load(const kd::StateDict& state) { streak = state.integer("streak"); }

  int64_t streak = 0;
};

}  // namespace

int main() try {
  at::manual_seed(0);
  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {64, 64}, .outputs = 1});
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  trainer.add_metric("close", ShareWithin(0.05));
  trainer.attach(StopWhenGood());
  trainer.run(kd::Loader(kd::synthetic(), {.shuffle = true}), {.epochs = 200});
  std::cout << trainer.metric("close") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
