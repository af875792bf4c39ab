#include <filesystem>

#include <kindling/apps/trainer/predictor.hpp>
#include <kindling/apps/trainer/registry.hpp>
#include <kindling/kindling.hpp>

// The consumer's project sets none of these.
#if defined(NDEBUG) || defined(_OPENMP) || defined(CXXOPTS_NO_REGEX) || defined(HWY_SHARED_DEFINE)
#error "a setting of Kindling's own build has leaked"
#endif

namespace kd = kindling;

int main() {
  // One PyTorch wheel exports a remove_all that crashes. The package must link the C++ library's before it.
  std::filesystem::create_directories("consumer-scratch/inner");
  if (std::filesystem::remove_all("consumer-scratch") != 2) return 1;

  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {32}, .outputs = 1});
  kd::Adam optimizer(model.parameters(), {.lr = 0.01});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  trainer.add_metric("r2", kd::R2Score());
  trainer.run(kd::Loader(kd::synthetic()), {.epochs = 5});
  return trainer.metric("r2") > 0.9 && !kd::trainer::Registry().models.types().empty() ? 0 : 1;
}
