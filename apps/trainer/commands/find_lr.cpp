// The command "find-lr".
#include <cmath>
#include <iomanip>
#include <iostream>

#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/handlers/detail/report_markup.hpp>
#include <kindling/handlers/lr_finder.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::readable_number;

// Each fifth rate, with a bar for its loss. The bars end at twice the first loss's distance from the lowest.
void print_curve(const LrSearch& search) {
  constexpr size_t stride = 5;
  constexpr double longest_bar = 40;
  const double lowest = std::ranges::min(search.losses);
  std::cerr << "learning rate  loss\n";
  for (size_t i = 0; i < search.rates.size(); i += stride) {
    const double share = (search.losses[i] - lowest) / (2 * (search.losses.front() - lowest));
    std::cerr << std::left << std::setw(15) << readable_number(search.rates[i], 2) << std::setw(11)
              << readable_number(search.losses[i])
              << std::string(1 + std::lround(longest_bar * (share < 1 ? share : 1)), '#') << '\n';
  }
}

}  // namespace

int find_learning_rate(const Arguments& arguments, const Registry& registry) {
  Document config = read_config(arguments);
  config.assign("schedule", nullptr);
  Job job(config, registry, {.folder = default_run_folder(arguments.subject), .is_trial = true});
  if (job.optimizers().size() > 1)
    throw InputError("find-lr takes a step with one optimizer, but this one has several");
  const LrSearch search = find_lr(job.trainer(), job.optimizers().front(), job.data().training_loader());
  if (!search.losses.empty()) print_curve(search);
  if (search.suggestion) {
    const std::string rate = readable_number(*search.suggestion, 2);
    print_line(std::cerr, "the loss falls fastest at about " + rate + "; try --set optimizer.lr=" + rate);
  } else {
    warn("the loss never fell, so there is no suggestion; a larger train.batch_size makes it less noisy");
  }
  const Json suggestion = search.suggestion ? Json(*search.suggestion) : Json();
  print_line(std::cout, to_text({{"suggestion", suggestion}, {"rates", search.rates}, {"losses", search.losses}}));
  return 0;
}

}  // namespace kindling::trainer::detail
