#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/update/schedule.hpp>

namespace kindling::trainer::detail {
namespace {

using schedule::Unit;
using Curve = std::function<double(const schedule::Point&)>;

struct CurveType {
  std::string name;
  std::string summary;
  /// What it counts by default. Nothing if that makes no difference.
  std::optional<Unit> unit;
  Curve (*read)(Section&);
};

ScheduleOptions warmup_keys(Section& section) {
  return {section.get<int64_t>("warmup", 0, "The updates over which the rate first rises in a straight line.",
                               not_negative()),
          section.optional<double>("warmup_start", "The first update's share of the rate. By default 1 / warmup.",
                                   {.at_least = 0, .at_most = 1})};
}

HandlerFactory read_schedule(const CurveType& type, Section& section) {
  const Curve curve = type.read(section);
  ScheduleOptions options = warmup_keys(section);
  std::vector<std::pair<std::string, Unit>> units{{"updates", Unit::updates}, {"epochs", Unit::epochs}};
  if (type.unit == Unit::epochs) std::ranges::reverse(units);
  if (type.unit) options.unit = section.choice("unit", units, "What the schedule counts.");
  return [=](const Run& run) { run.trainer.attach(Schedule(run.optimizer, curve, options)); };
}

double gamma_key(Section& section, double fallback) {
  return section.get("gamma", fallback, "What the rate is multiplied by.", not_negative());
}

double min_lr_key(Section& section) { return section.get("min_lr", 0.0, "The lowest rate.", not_negative()); }

Curve read_linear(Section& section) {
  return schedule::Linear{section.get("end_factor", 0.0, "The last rate's share of lr.", not_negative())};
}

Curve read_step(Section& section) {
  return schedule::Step{section.required<int64_t>("period", "The time between two cuts.", {.at_least = 1}),
                        gamma_key(section, schedule::Step().gamma)};
}

Curve read_multi_step(Section& section) {
  return schedule::MultiStep{
      section.required<std::vector<int64_t>>("milestones", "The times after which to cut.", {.at_least = 1}),
      gamma_key(section, schedule::MultiStep().gamma)};
}

Curve read_restarts(Section& section) {
  return schedule::Restarts{
      section.required<int64_t>("period", "The first wave's length.", {.at_least = 1}),
      section.get<int64_t>("multiplier", 1, "Each wave is this many times as long as the last.", {.at_least = 1}),
      min_lr_key(section)};
}

Curve read_one_cycle(Section& section) {
  schedule::OneCycle curve;
  curve.rise = section.get("rise", curve.rise, "The share of the run in which the rate rises.", fraction());
  curve.start_divisor =
      section.get("start_divisor", curve.start_divisor, "The first rate is lr over this.", {.above = 0});
  curve.end_divisor =
      section.get("end_divisor", curve.end_divisor, "The last rate is the first over this.", {.above = 0});
  return curve;
}

Curve read_cyclic(Section& section) {
  schedule::Cyclic curve{section.required<int64_t>("period", "The length of a rise and a fall.", {.at_least = 2}),
                         min_lr_key(section)};
  curve.rise = section.get("rise", curve.rise, "The share of a period in which the rate rises.", fraction());
  curve.gamma =
      section.get("gamma", curve.gamma, "Each triangle is this many times as high as the last.", not_negative());
  return curve;
}

const std::vector<CurveType>& curve_types() {
  static const std::vector<CurveType> types{
      {"constant", "The rate stays as it is.", std::nullopt, [](Section&) { return Curve(schedule::Constant()); }},
      {"linear", "A straight line to the end of the run.", Unit::updates, read_linear},
      {"step", "A cut at regular intervals.", Unit::epochs, read_step},
      {"multi_step", "A cut at each milestone.", Unit::epochs, read_multi_step},
      {"exponential", "A small cut each time.", Unit::epochs,
       [](Section& s) { return Curve(schedule::Exponential{gamma_key(s, schedule::Exponential().gamma)}); }},
      {"cosine", "Half a cosine wave to the end of the run.", Unit::updates,
       [](Section& s) { return Curve(schedule::Cosine{min_lr_key(s)}); }},
      {"restarts", "Cosine waves, each of which starts again at lr.", Unit::updates, read_restarts},
      {"one_cycle", "A rise to lr, then a fall to nearly zero.", Unit::updates, read_one_cycle},
      {"cyclic", "Triangles that rise from min_lr to lr, and fall back.", Unit::updates, read_cyclic}};
  return types;
}

Curve read_chain(Section& section) {
  Section::PartOptions options;
  for (const CurveType& type : curve_types()) options.types.push_back({type.name, type.summary});
  schedule::Chain chain;
  const auto read_link = [&](const std::string& type, Section& link) {
    chain.links.push_back(
        {kindling::detail::find_named(curve_types(), type)->read(link),
         link.optional<int64_t>("length", "How long it lasts. The last one may go on to the end.", {.at_least = 1})
             .value_or(0),
         link.get("factor", 1.0, "It starts from lr times this.", not_negative())});
  };
  section.parts("schedules",
                "A list of the schedules above, each with a length, and perhaps a factor for lr. The last one needs no "
                "length. They count the chain's unit, and have no warm-up of their own.",
                options, read_link);
  return chain;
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

void add_schedules(Catalogue<HandlerFactory>& schedules) {
  std::vector<CurveType> types = curve_types();
  types.push_back({"chain", "Several schedules, one after another.", Unit::updates, read_chain});
  for (const CurveType& type : types)
    schedules.add(type.name, type.summary, [type](Section& section) { return read_schedule(type, section); });
  schedules.add("plateau", "A cut whenever a metric has stopped improving.", read_plateau);
}

}  // namespace kindling::trainer::detail
