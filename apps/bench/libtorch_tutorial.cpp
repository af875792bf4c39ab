// The peer that trains as LibTorch's tutorial does. It prints what peers.py prints.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <torch/torch.h>

#include <kindling/apps/bench/program.hpp>
#include <kindling/engine/data/npy.hpp>

namespace kindling::bench {
namespace {

namespace nn = torch::nn;

class Rows : public torch::data::datasets::Dataset<Rows> {
 public:
  Rows(at::Tensor input, at::Tensor target) : input_(std::move(input)), target_(std::move(target)) {}

  torch::data::Example<> get(size_t index) override {
    const auto row = static_cast<int64_t>(index);
    return {input_[row], target_[row]};
  }
  [[nodiscard]] std::optional<size_t> size() const override { return static_cast<size_t>(input_.size(0)); }

 private:
  at::Tensor input_;
  at::Tensor target_;
};

nn::Sequential make_cnn() {
  nn::Sequential model;
  int64_t inputs = 1;
  for (const int64_t outputs : {32, 64}) {
    model->push_back(nn::Conv2d(nn::Conv2dOptions(std::exchange(inputs, outputs), outputs, 3).padding(1)));
    model->push_back(nn::BatchNorm2d(outputs));
    model->push_back(nn::ReLU());
    model->push_back(nn::MaxPool2d(nn::MaxPool2dOptions(2)));
  }
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(3136, 128));
  model->push_back(nn::ReLU());
  model->push_back(nn::Dropout(0.25));
  model->push_back(nn::Linear(128, 10));
  return model;
}

nn::Sequential make_mlp(const std::vector<int64_t>& widths) {
  nn::Sequential model;
  for (size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) model->push_back(nn::ReLU());
    model->push_back(nn::Linear(widths[i - 1], widths[i]));
  }
  return model;
}

// Trains a new model.
Json train(const Json& settings, const at::Tensor& input, const at::Tensor& target, int64_t epochs) {
  const at::Device device(settings.at("device").get<std::string>());
  const bool is_cnn = settings.at("model").get<std::string>() == "cnn";
  const bool classifies = settings.at("loss").get<std::string>() == "cross_entropy";
  nn::Sequential model = is_cnn ? make_cnn() : make_mlp(settings.at("widths").get<std::vector<int64_t>>());
  model->to(device);
  const auto loss_of = [&](const at::Tensor& x, const at::Tensor& y) {
    const at::Tensor prediction = model->forward(x.to(device));
    return classifies ? at::cross_entropy_loss(prediction, y.to(device)) : at::mse_loss(prediction, y.to(device));
  };
  const at::Tensor samples = is_cnn ? input : input.flatten(1);
  const auto loader =
      torch::data::make_data_loader(Rows(samples, target).map(torch::data::transforms::Stack<>()),
                                    torch::data::DataLoaderOptions(settings.at("batch_size").get<size_t>()));
  torch::optim::Adam optimizer(model->parameters(), torch::optim::AdamOptions(settings.at("lr").get<double>()));

  std::vector<double> seconds;
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    const auto began = Clock::now();
    for (const auto& batch : *loader) {
      optimizer.zero_grad();
      const at::Tensor loss = loss_of(batch.data, batch.target);
      loss.backward();
      optimizer.step();
      static_cast<void>(loss.item<float>());
    }
    seconds.push_back(seconds_since(began));
  }

  const torch::NoGradGuard no_grad;
  model->eval();
  const auto scored = settings.at("scored_rows").get<int64_t>();
  const at::Tensor loss = loss_of(samples.slice(0, 0, scored), target.slice(0, 0, scored));
  return Json::object({{"epoch_seconds", seconds}, {"loss", loss.item<double>()}});
}

Json measure(const Json& settings) {
  const at::Tensor input = read_npy(settings.at("input").get<std::string>());
  const at::Tensor target = read_npy(settings.at("target").get<std::string>());
  const auto warm_up = settings.at("warm_up_rows").get<int64_t>();
  train(settings, input.slice(0, 0, warm_up), target.slice(0, 0, warm_up), 1);
  return train(settings, input, target, settings.at("epochs").get<int64_t>());
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) {
  if (argc == 2) return kindling::bench::report(argv[1], kindling::bench::measure);
  std::cerr << "usage: bench_libtorch_tutorial SETTINGS_AS_JSON\n";
  return 2;
}
