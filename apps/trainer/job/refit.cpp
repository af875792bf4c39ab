#include <kindling/apps/trainer/job/refit.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/ops/cat.h>
#include <c10/util/ScopeExit.h>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>

namespace kindling::trainer::detail {
namespace {

// Few validation rows select an early epoch by chance, so a model that counts on its refit meets them halfway.
// But it stops short of the epochs from which on the first fit had overfitted.
int64_t epochs_of_refit(Job& first) {
  const int64_t selected = std::max<int64_t>(1, first.epochs().selected_epoch());
  if (!first.recipe().model.value.refits) return selected;
  const int64_t halfway = std::llround(std::sqrt(selected * std::max(selected, first.trainer().epoch())));
  return std::min(halfway, first.epochs().last_epoch_as_good());
}

// With no validation data, nothing can follow it. The report and the tracked experiment stay those of the first fit.
Json config_of_refit(Job& first, double seconds) {
  Json config = first.config();
  config["train"].update({{"epochs", epochs_of_refit(first)}, {"select", "last"}, {"refit", false}});
  if (follows_validation(config["schedule"])) config["schedule"].update({{"metric", "train/loss"}, {"goal", "auto"}});
  for (Json& handler : config["handlers"]) {
    const Json type = handler["type"];
    if (type == "checkpoint") handler.update({{"keep_best", 0}, {"metric", nullptr}});
    if (type == "time_limit") handler["seconds"] = std::max(1e-3, handler["seconds"].get<double>() - seconds);
    if (type == "early_stopping" || type == "report" || type == "mlflow" || follows_validation(handler))
      handler["enabled"] = false;
  }
  return config;
}

Dataset joined(const Dataset& some, const Dataset& others) {
  Dataset all;
  for (Column column : some) {
    const Column& other = others[column.name];
    if (column.ragged && other.ragged) {
      const bool is_shared = column.values.is_alias_of(other.values);
      column.ragged->starts =
          at::cat({column.ragged->starts, other.ragged->starts.add(is_shared ? 0 : column.values.numel())});
      column.ragged->lengths = at::cat({column.ragged->lengths, other.ragged->lengths});
      if (!is_shared) column.values = at::cat({column.values, other.values});
    } else if (column.subset.defined() && other.subset.defined() && column.values.is_same(other.values)) {
      column.subset = at::cat({column.subset, other.subset});
    } else {
      kindling::detail::GrowingRows both;
      both.reserve(column.rows() + other.rows(), column.values, Backing::automatic);
      for (const Column& part : {column, other})
        kindling::detail::for_each_piece(part, [&](const at::Tensor& rows, int64_t /*first*/) { both.add(rows); });
      column.values = both.rows();
      column.subset = at::Tensor();
    }
    all.add(std::move(column));
  }
  return all;
}

}  // namespace

std::unique_ptr<Job> make_refit(Job& first, double seconds, const Rank& rank, const Registry& registry) {
  Document config(config_of_refit(first, seconds), rank.folder() / run_file::config);
  if (rank.is_first() && std::filesystem::exists(rank.folder() / run_file::config)) {
    const Document earlier(rank.folder() / run_file::config);
    if (earlier.value("train.epochs") != config.value("train.epochs") ||
        earlier.value("train.iterations") != config.value("train.iterations"))
      std::filesystem::remove_all(rank.folder());
  }
  const JobOptions& like = first.options();
  JobOptions options{.check_sync = like.check_sync,
                     .on_loaded = like.on_loaded,
                     .is_verbose = like.is_verbose,
                     .stops_on_signal = like.stops_on_signal};
  const Splits& splits = first.data().splits();
  // A table is read again, so that its encoding knows the categories and the dates of the validation rows too. But
  // an embedding that starts from other weights must keep its size.
  const bool keeps_encoding = first.recipe().model.value.refits && !config.value("model.weights").is_null();
  if (!keeps_encoding && splits.reader->type() == "csv" && config.value("data.validation").is_number() &&
      std::ranges::none_of(absolute_paths_in(config.value("data.path")),
                           [](const auto& path) { return kindling::detail::has_pipe(path); })) {
    config.assign("data.validation", 0);
  } else {
    options.splits = splits;
    options.splits->train = joined(splits.train, splits.validation);
    options.splits->validation = {};
  }
  const auto restore = c10::make_scope_exit(
      [sink = set_warning_sink(nullptr)] { set_warning_sink(sink); });  // The first fit has given them.
  return rank.make_job(config, registry, std::move(options));
}

Json summary_with_refit(Json first, const Json& refit) {
  for (const auto& [name, value] : refit["metrics"].items()) {
    if (name.starts_with("test/")) first["metrics"][name] = value;
  }
  first["refit"] = {{"epochs", refit["epochs"]},
                    {"iterations", refit["iterations"]},
                    {"rows", refit["rows"]["train"]},
                    {"note",
                     "the validation and training scores are those of the first fit; the exported weights and the test "
                     "scores are those of the refit"}};
  return first;
}

}  // namespace kindling::trainer::detail
