// The commands that write nothing.
#include <kindling/apps/trainer/commands/commands.hpp>

#include <algorithm>
#include <iostream>
#include <span>

#include <ATen/ops/arange.h>

#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/sweep/plan.hpp>
#include <kindling/engine/version.hpp>

namespace kindling::trainer::detail {
namespace {

// The data's first rows, as an exported model would get them.
Json example_of(const Recipe& recipe) {
  DataRequest request = request_of(recipe, nullptr);
  request.model.emplace();
  const Dataset rows = recipe.data.use([&](const DataFactory& read) { return read(request); }).train.rows;
  Json example = Json::object();
  for (const Column& column : rows) {
    if (column.name == kindling::detail::raw_target) continue;
    const at::Tensor first = column.gather(at::arange(std::min<int64_t>(2, rows.rows())));
    const at::Tensor values = column.decode(first).to(at::kDouble).contiguous();
    example[column.name] = {{"is_float", first.is_floating_point() || column.divisor != 1},
                            {"shape", values.sizes().vec()},
                            {"values", std::span(values.const_data_ptr<double>(), values.numel())}};
  }
  return example;
}

}  // namespace

Document read_config(const Arguments& arguments) {
  Document document(arguments.subject);
  for (const std::string& assignment : arguments.overrides) document.set(assignment);
  return document;
}

int check(const Arguments& arguments, const Registry& registry) {
  Document config = read_config(arguments);
  if (arguments.for_export) {
    config.assign("model", "mlp");  // The model's file is yet to be made.
    config.assign("loss", config.value("loss") == "model" ? Json() : config.value("loss"));
    std::cout << to_text(example_of(read_recipe(config, registry))) << '\n';
    return 0;
  }
  if (arguments.for_compile) {
    config.assign("train.compiled", "yet to be made");
    std::cout << Job(config, registry, {.folder = default_run_folder(arguments.subject), .is_to_compile = true})
                     .compile_plan()
              << '\n';
    return 0;
  }
  std::cout << Job(config, registry, {default_run_folder(arguments.subject)}).plan();
  if (config.root().contains("sweep")) {
    const SweepPlan plan(config, registry);
    plan.for_each_recipe([](const Recipe& /*readable*/) {});
    std::cout << "sweep      " << plan.outline() << '\n';
  }
  if (std::ranges::count(build_info().features, "fused-cuda") == 0)
    std::cout << "build      without nvcc, so it has no fused CUDA steps\n";
  return 0;
}

int schema(const Arguments& /*arguments*/, const Registry& registry) {
  std::cout << to_text(recipe_schema(registry), 2) << '\n';
  return 0;
}

}  // namespace kindling::trainer::detail
