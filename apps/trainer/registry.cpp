#include <kindling/apps/trainer/registry.hpp>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/apps/trainer/sources/array_source.hpp>
#include <kindling/apps/trainer/sources/image_source.hpp>
#include <kindling/apps/trainer/sources/table_source.hpp>
#include <kindling/apps/trainer/sources/text_source.hpp>

namespace kindling::trainer {
Registry::Registry() {
  detail::add_data_sources(data);
  detail::add_array_sources(*this);
  detail::add_table_sources(*this);
  detail::add_array_reader(*this);
  detail::add_image_source(*this);
  detail::add_text_source(*this);
  detail::add_models(models);
  detail::add_losses(losses);
  detail::add_optimizers(optimizers);
  detail::add_schedules(schedules);
  detail::add_metric_types(metrics);
  detail::add_handlers(handlers);
  detail::add_loggers(handlers);
  steps.add("supervised", "The forward pass, the loss, and one update.", [](Section&) { return StepFactory(); });
}

}  // namespace kindling::trainer
