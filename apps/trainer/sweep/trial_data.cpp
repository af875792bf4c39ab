#include <kindling/apps/trainer/sweep/trial_data.hpp>

#include <ATen/ops/arange.h>

#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/sweep/plan.hpp>
#include <kindling/apps/trainer/task/twins.hpp>
#include <kindling/engine/data/detail/folds.hpp>

namespace kindling::trainer::detail {

void TrialData::read(const Recipe& recipe) {
  const DataRequest request = request_of(recipe, nullptr);
  std::string key = c10::str(to_text(recipe.resolved["data"]), recipe.model.value.source_file, request.seed, ' ',
                             request.kind ? static_cast<int>(*request.kind) : -1, request.takes_ids,
                             request.has_own_loss, request.embeds_categories);
  if (key == key_) return;
  *this = TrialData(folds_);
  recipe.data.use([&](const DataFactory& factory) {
    if (folds_ > 0) table_ = folded_table(factory, request, folds_);
    if (table_) {
      folds_of_rows_ = std::move(table_->folds_of_rows);
    } else {
      data_ = factory(request);
    }
  });
  key_ = std::move(key);
}

Splits TrialData::splits(Recipe recipe, int64_t fold) {
  read(recipe);
  recipe.data.value = [&](const DataRequest&) { return table_ ? table_->load(fold, own_validation(recipe)) : *data_; };
  Splits splits = load_splits(recipe, nullptr);
  if (fold == 1) note_twins(splits);
  if (folds_ == 0 || table_) return splits;
  return recipe.data.use([&](const DataFactory& /*read*/) { return fold_of(std::move(splits), recipe, fold); });
}

// For data that is no table, and so has no encoding to fit.
Splits TrialData::fold_of(Splits whole, const Recipe& recipe, int64_t fold) {
  namespace rows = kindling::detail;
  const Task& task = whole.task;
  if (!task.has_targets || !task.label_shape.empty() || whole.has_own_loss)
    throw InputError("sweep.folds needs a target and a prediction for each sample, and a loss that the config names");
  rows::SplitKeys keys{rows::SplitKeys::Kind::random, static_cast<size_t>(whole.train.rows())};
  if (const Column& labels = whole.train["target"]; task.kind == TaskKind::multiclass) {
    const at::Tensor codes = labels.gather(at::arange(labels.rows())).to(at::kInt);
    keys.kind = rows::SplitKeys::Kind::stratified;
    keys.keys.assign(codes.const_data_ptr<int32_t>(), codes.const_data_ptr<int32_t>() + codes.numel());
  }
  const rows::Folds folds(std::move(keys), folds_, /*test=*/0, recipe.seed);

  // These are the rows that `Dataset::split` has taken for the test.
  const rows::RowParts all = rows::random_parts(data_->train.rows.rows(), {0, data_->test.fraction, recipe.seed});
  folds_of_rows_.assign(all.size(), 0);
  for (size_t row = 0, kept = 0; row < all.size() && kept < folds.rows(); ++row) {
    if (all[row] == rows::train_part) folds_of_rows_[row] = folds.fold_of(kept++);
  }

  const RowSplit split = rows::row_numbers(folds.parts(fold, own_validation(recipe)));
  whole.test = whole.train.select(split.test);
  whole.validation = whole.train.select(split.validation);
  whole.train = whole.train.select(split.train);
  return whole;
}

}  // namespace kindling::trainer::detail
