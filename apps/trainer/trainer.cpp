#include <kindling/apps/trainer/trainer.hpp>

#include <limits>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include <kindling/apps/trainer/job/training.hpp>
#include <kindling/apps/trainer/run_folder/output_file.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/host.hpp>

namespace kindling::trainer {
namespace {

bool flushes_denormals() {
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  return tiny * 2 == 0;
}

// Returns what undoes a job's changes to the process.
auto process_restorer() {
  at::Context& context = at::globalContext();
  return [&context, generators = save_generators(), threads = at::get_num_threads(), flushes = flushes_denormals(),
          tf32_products = context.allowTF32CuBLAS(), tf32_convolutions = context.allowTF32CuDNN(),
          autotunes = context.benchmarkCuDNN(), is_cudnn_deterministic = context.deterministicCuDNN(),
          is_deterministic = context.deterministicAlgorithms(), only_warns = context.deterministicAlgorithmsWarnOnly(),
          fills_memory = context.deterministicFillUninitializedMemory()] {
    kindling::detail::set_flush_denormals(flushes);
    at::set_num_threads(threads);
    context.setAllowTF32CuBLAS(tf32_products);
    context.setAllowTF32CuDNN(tf32_convolutions);
    context.setBenchmarkCuDNN(autotunes);
    context.setDeterministicCuDNN(is_cudnn_deterministic);
    context.setDeterministicAlgorithms(is_deterministic, only_warns);
    context.setDeterministicFillUninitializedMemory(fills_memory);
    load_generators(generators);
  };
}

}  // namespace

nlohmann::json train(const std::filesystem::path& config, const TrainOptions& options, const Registry& registry) {
  detail::Document document(config);
  for (const std::string& assignment : options.set) document.set(assignment);
  std::filesystem::path folder = options.out;
  if (folder.empty()) folder = options.resume ? detail::latest_run_folder(config) : detail::default_run_folder(config);
  const auto restore = c10::make_scope_exit(process_restorer());
  nlohmann::json summary = detail::train(document, registry,
                                         {.folder = detail::checked_run_folder(folder),
                                          .resumes = options.resume,
                                          .is_verbose = options.verbose,
                                          .stops_on_signal = options.stop_on_signal})
                               .summary;
  summary["folder"] = folder.string();
  return summary;
}

nlohmann::json train(const std::filesystem::path& config, const TrainOptions& options) {
  return train(config, options, Registry());
}

}  // namespace kindling::trainer
