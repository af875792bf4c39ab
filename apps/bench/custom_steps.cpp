// Steps as a user would write them, run eagerly or replayed. It prints one line of JSON.

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <kindling/apps/bench/program.hpp>
#include <kindling/kindling.hpp>

namespace kindling::bench {
namespace {

namespace nn = torch::nn;

// Counts the bytes of all tensors on the CPU.
class CountingAllocator final : public c10::Allocator {
 public:
  static CountingAllocator& instance() {
    static auto* const allocator = new CountingAllocator;  // Tensors may outlive main.
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* memory = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(mutex_);
    sizes_[memory] = bytes;
    bytes_ += bytes;
    peak_ = std::max(peak_, bytes_);
    return {memory, memory, &release, at::kCPU};
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

  [[nodiscard]] size_t peak() const noexcept { return peak_; }

 private:
  static void release(void* memory) {
    CountingAllocator& self = instance();
    const std::scoped_lock lock(self.mutex_);
    self.bytes_ -= std::exchange(self.sizes_[memory], 0);
    c10::free_cpu(memory);
  }

  std::mutex mutex_;
  std::unordered_map<void*, size_t> sizes_;
  size_t bytes_ = 0;
  size_t peak_ = 0;
};

Model make_model(const std::string& kind, const std::vector<int64_t>& widths) {
  if (kind == "cnn") return cnn({.image = {1, 28, 28}, .outputs = 10});
  nn::Sequential layers;
  for (size_t i = 1; i < widths.size(); ++i) {
    layers->push_back(nn::Linear(widths[i - 1], widths[i]));
    if (i + 1 == widths.size()) break;
    if (kind == "norm") layers->push_back(nn::LayerNorm(std::vector{widths[i]}));
    kind == "norm" ? layers->push_back(nn::ReLU()) : layers->push_back(nn::Tanh());
  }
  return layers;
}

// The residual of the equation u_t + u u_x = 0.01 u_xx + f, where x and t are the first two inputs and f is the target.
at::Tensor burgers_loss(const Model& model, const Batch& batch) {
  const at::Tensor points = batch["input"].detach().requires_grad_();
  const auto derivatives = [&](const at::Tensor& of) {
    return torch::autograd::grad({of}, {points}, {at::ones_like(of)}, /*retain_graph=*/true, /*create_graph=*/true)[0];
  };
  const at::Tensor u = model(points).select(1, 0);
  const at::Tensor first = derivatives(u);
  const at::Tensor u_x = first.select(1, 0);
  const at::Tensor u_xx = derivatives(u_x).select(1, 0);
  return at::mse_loss(first.select(1, 1) + u * u_x - 0.01 * u_xx, batch["target"].flatten());
}

Json measure_custom_step(const Json& settings) {
  const auto kind = settings.at("model").get<std::string>();
  const auto way = settings.at("way").get<std::string>();
  const auto group = join_group();
  const at::Device device = choose_device(*group, settings.at("device").get<std::string>());
  const Dataset data = npy_dataset(settings.at("input").get<std::string>(), settings.at("target").get<std::string>());
  Loader loader(data, {.batch_size = settings.at("batch_size").get<int64_t>(), .shuffle = true, .device = device});
  keep_freed_memory();
  const bool counts_bytes = settings.value("counts_bytes", false);
  if (counts_bytes) c10::SetCPUAllocator(&CountingAllocator::instance(), /*priority=*/1);

  const Model model = make_model(kind, settings.at("widths").get<std::vector<int64_t>>());
  model.to(device);
  const auto loss_of = [&](const Batch& batch) {
    if (kind == "pinn") return burgers_loss(model, batch);
    return (kind == "cnn" ? loss::cross_entropy : loss::mse)(model(batch), batch["target"]);
  };
  Adam optimizer(model.parameters(), {.lr = settings.at("lr").get<double>()});
  Update update(optimizer);
  const auto step = [&](const Batch& batch) -> Output {
    const at::Tensor loss = loss_of(batch);
    update(loss);
    return {{"loss", loss}};
  };
  const CaptureOptions capture{.required = true, .on_cpu = true, .exact = way == "exact"};
  Engine trainer =
      way == "eager" ? Engine(step, {.group = group}) : Engine(CapturedStep(step, capture), {.group = group});
  trainer.attach(update);
  trainer.add_metric("loss", Average("loss"));
  if (counts_bytes) {
    trainer.run(loader, {.epochs = 2, .epoch_length = 10});
    return {{"tensor_bytes", CountingAllocator::instance().peak()}};
  }

  // The first epoch warms up. As the peers forget theirs, the loss is that of the last epoch but one.
  const auto epochs = settings.at("epochs").get<int64_t>();
  Json figures;
  for (int64_t epoch = 1; epoch <= 1 + epochs; ++epoch) {
    const auto began = Clock::now();
    trainer.run(loader, {.epochs = epoch});
    static_cast<void>(trainer.metric("loss"));  // It waits for the device.
    if (epoch > 1) figures["epoch_seconds"].push_back(seconds_since(began));
    if (epoch != epochs) continue;
    Loader scored(data, {.batch_size = settings.at("scored_rows").get<int64_t>(), .device = device});
    figures["loss"] = loss_of(*scored.begin()).item<double>();
  }
  figures["step"] = trainer.step_report().path == StepPath::graph ? "graph" : "eager";
  return figures;
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: bench_custom_steps SETTINGS_AS_JSON RANKS\n";
    return 2;
  }
  if (const auto status = kindling::launch_ranks(std::stoi(argv[2]), argv)) return *status;
  return kindling::bench::report(argv[1], kindling::bench::measure_custom_step);
}
