// The config's optimizers and schedules.
#include <kindling/apps/trainer/detail/built_in.hpp>
#include <kindling/engine/optim/optimizers.hpp>
#include <kindling/engine/update/schedule.hpp>

namespace kindling::trainer::detail {
namespace {

Rule not_negative() { return {.at_least = 0}; }
Rule fraction() { return {.at_least = 0, .below = 1}; }

// Reads the keys that all optimizers have, after their own.
template <class Optimizer, class Options>
OptimizerFactory with_common_keys(Section& section, Options options, double weight_decay = 0) {
  options.lr = section.get("lr", options.lr, "The learning rate.", not_negative());
  options.weight_decay = section.get("weight_decay", weight_decay, "The weight decay.", not_negative());
  section.sections("groups", "Other settings for some parameters. The first group that matches applies.",
                   [&](Section& group) {
                     options.groups.push_back(
                         {group.required<std::string>("match", "A parameter's name, with * for any text: \"*.bias\"."),
                          group.optional<double>("lr", "Their learning rate.", not_negative()),
                          group.optional<double>("weight_decay", "Their weight decay.", not_negative())});
                   });
  return [options](const NamedTensors& parameters) { return std::make_shared<Optimizer>(parameters, options); };
}

OptimizerFactory read_sgd(Section& section) {
  SgdOptions options;
  options.momentum = section.get("momentum", options.momentum, "The momentum.", not_negative());
  options.nesterov = section.get("nesterov", options.nesterov, "Whether the momentum is Nesterov's.");
  return with_common_keys<Sgd>(section, options);
}

AdamOptions adam_keys(Section& section) {
  AdamOptions options;
  const auto betas = section.get("betas", std::vector(options.betas.begin(), options.betas.end()),
                                 "The decay rates of the two moments.", {.at_least = 0, .below = 1, .length = 2});
  options.betas = {betas[0], betas[1]};
  options.eps = section.get("eps", options.eps, "Added to the denominator.", not_negative());
  options.amsgrad = section.get("amsgrad", options.amsgrad, "Whether to use the AMSGrad variant.");
  return options;
}

OptimizerFactory read_adagrad(Section& section) {
  AdagradOptions options;
  options.lr_decay = section.get("lr_decay", options.lr_decay, "The rate is divided by 1 + this times the steps made.",
                                 not_negative());
  options.initial_accumulator_value = section.get("initial_accumulator_value", options.initial_accumulator_value,
                                                  "Where the sums of squares start.", not_negative());
  options.eps = section.get("eps", options.eps, "Added to the denominator.", not_negative());
  return with_common_keys<Adagrad>(section, options);
}

ScheduleOptions warmup_keys(Section& section) {
  return {section.get<int64_t>("warmup", 0, "The updates over which the rate first rises in a straight line.",
                               not_negative()),
          section.optional<double>("warmup_start", "The first update's share of the rate. By default 1 / warmup.",
                                   {.at_least = 0, .at_most = 1})};
}

template <class Curve>
HandlerFactory scheduled(Section& section, const Curve& curve) {
  using schedule::Unit;
  ScheduleOptions options = warmup_keys(section);
  std::vector<std::pair<std::string, Unit>> units{{"updates", Unit::updates}, {"epochs", Unit::epochs}};
  if constexpr (requires { Curve::unit; }) std::ranges::reverse(units);
  if constexpr (!std::same_as<Curve, schedule::Constant>)
    options.unit = section.choice("unit", units, "What the schedule counts.");
  return [=](const Run& run) { run.trainer.attach(Schedule(run.optimizer, curve, options)); };
}

double gamma_key(Section& section, double fallback) {
  return section.get("gamma", fallback, "What the rate is multiplied by.", not_negative());
}

double min_lr_key(Section& section) { return section.get("min_lr", 0.0, "The lowest rate.", not_negative()); }

HandlerFactory read_one_cycle(Section& section) {
  schedule::OneCycle curve;
  curve.rise = section.get("rise", curve.rise, "The share of the run in which the rate rises.", fraction());
  curve.start_divisor =
      section.get("start_divisor", curve.start_divisor, "The first rate is lr over this.", {.above = 0});
  curve.end_divisor =
      section.get("end_divisor", curve.end_divisor, "The last rate is the first over this.", {.above = 0});
  return scheduled(section, curve);
}

HandlerFactory read_plateau(Section& section) {
  schedule::Plateau plateau;
  const auto monitor = monitor_keys(section, plateau.monitor);
  plateau.factor = section.get("factor", plateau.factor, "What the rate is multiplied by.", fraction());
  plateau.patience = section.get(
      "patience", plateau.patience,
      "How many epochs in a row may fail to improve. As in PyTorch, the cut comes with the next.", not_negative());
  plateau.cooldown =
      section.get("cooldown", plateau.cooldown, "The epochs after a cut that do not count.", not_negative());
  plateau.min_lr = min_lr_key(section);
  return [=, options = warmup_keys(section)](const Run& run) mutable {
    plateau.monitor = monitor(run);
    run.trainer.attach(Schedule(run.optimizer, plateau, options));
  };
}

}  // namespace

void add_optimizers(Catalogue<OptimizerFactory>& optimizers) {
  optimizers.add("adam", "Adam.", [](Section& s) { return with_common_keys<Adam>(s, adam_keys(s)); });
  optimizers.add("adamw", "Adam with decoupled weight decay.",
                 [](Section& s) { return with_common_keys<AdamW>(s, adam_keys(s), 0.01); });
  optimizers.add("sgd", "Stochastic gradient descent.", read_sgd);
  optimizers.add("adagrad", "Adagrad.", read_adagrad);
}

void add_schedules(Catalogue<HandlerFactory>& schedules) {
  using namespace schedule;
  schedules.add("constant", "The rate stays as it is.", [](Section& s) { return scheduled(s, Constant()); });
  schedules.add("linear", "A straight line to the end of the run.", [](Section& s) {
    return scheduled(s, Linear{s.get("end_factor", 0.0, "The last rate's share of lr.", not_negative())});
  });
  schedules.add("step", "A cut at regular intervals.", [](Section& s) {
    return scheduled(s, Step{s.required<int64_t>("period", "The time between two cuts.", {.at_least = 1}),
                             gamma_key(s, Step().gamma)});
  });
  schedules.add("multi_step", "A cut at each milestone.", [](Section& s) {
    return scheduled(
        s, MultiStep{s.required<std::vector<int64_t>>("milestones", "The times after which to cut.", {.at_least = 1}),
                     gamma_key(s, MultiStep().gamma)});
  });
  schedules.add("exponential", "A small cut each time.",
                [](Section& s) { return scheduled(s, Exponential{gamma_key(s, Exponential().gamma)}); });
  schedules.add("cosine", "Half a cosine wave to the end of the run.",
                [](Section& s) { return scheduled(s, Cosine{min_lr_key(s)}); });
  schedules.add("restarts", "Cosine waves, each of which starts again at lr.", [](Section& s) {
    return scheduled(s, Restarts{s.required<int64_t>("period", "The first wave's length.", {.at_least = 1}),
                                 s.get<int64_t>("multiplier", 1, "Each wave is this many times as long as the last.",
                                                {.at_least = 1}),
                                 min_lr_key(s)});
  });
  schedules.add("one_cycle", "A rise to lr, then a fall to nearly zero.", read_one_cycle);
  schedules.add("plateau", "A cut whenever a metric has stopped improving.", read_plateau);
}

}  // namespace kindling::trainer::detail
