// The commands that write nothing.
#include <kindling/apps/trainer/commands/commands.hpp>

#include <algorithm>
#include <iostream>

#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/sweep/plan.hpp>
#include <kindling/engine/version.hpp>

namespace kindling::trainer::detail {

Document read_config(const Arguments& arguments) {
  Document document(arguments.subject);
  for (const std::string& assignment : arguments.overrides) document.set(assignment);
  return document;
}

int check(const Arguments& arguments, const Registry& registry) {
  Document config = read_config(arguments);
  if (arguments.for_compile) {
    config.assign("train.compiled", nullptr);  // That file is yet to be made.
    std::cout << Job(config, registry, {default_run_folder(arguments.subject)}).compile_plan() << '\n';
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
