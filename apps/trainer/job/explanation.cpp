#include <kindling/apps/trainer/job/explanation.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>

#include <kindling/apps/trainer/sources/table_input_reader.hpp>
#include <kindling/apps/trainer/task/classify.hpp>
#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/data/table/detail/further_files.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/handlers/detail/report_chart.hpp>
#include <kindling/handlers/detail/report_markup.hpp>
#include <kindling/handlers/detail/report_tables.hpp>

namespace kindling::trainer::detail {
namespace {

using kindling::detail::counted;
using kindling::detail::permutation;
using kindling::detail::readable_number;

// What a model says of some rows' first target, beside the truth. Each has one number per sample.
struct Guesses {
  /// Values in the target's own units, or classes.
  at::Tensor truth;
  at::Tensor predicted;
  /// The probabilities of those two classes. They are undefined for regression.
  at::Tensor chance_of_truth{};
  at::Tensor chance_of_predicted{};

  [[nodiscard]] bool are_classes() const { return chance_of_truth.defined(); }
  /// Each row's squared error, or its log loss.
  [[nodiscard]] at::Tensor losses() const {
    return are_classes() ? chance_of_truth.clamp_min(1e-15).log().neg() : predicted.sub(truth).square();
  }
  /// The RMSE, or the log loss.
  [[nodiscard]] double error() const {
    const auto mean = losses().mean().item<double>();
    return are_classes() ? mean : std::sqrt(mean);
  }
  [[nodiscard]] const char* error_name() const { return are_classes() ? "log loss" : "RMSE"; }
  /// The MAE, or the accuracy.
  [[nodiscard]] double plain_score() const {
    return (are_classes() ? predicted.eq(truth) : predicted.sub(truth).abs()).mean(at::kDouble).item<double>();
  }
};

at::Tensor first_target(const Dataset& rows, const Task& task) {
  if (task.kind == TaskKind::regression) return rows[kindling::detail::raw_target].values.select(1, 0);
  return rows["target"].values.view({rows.rows(), -1}).select(1, 0).to(at::kLong);
}

// Up to `most` row numbers, at random.
at::Tensor sample_of(int64_t rows, int64_t most) { return permutation(rows, 0).slice(0, 0, most); }

// Unlike `select`, it copies mapped rows too.
Dataset copy_of(const Dataset& rows, const at::Tensor& indices) {
  Dataset copy;
  for (const Column& column : rows) copy.add({column.name, column.gather(indices), column.dtype, column.divisor});
  return copy;
}

// How much the explanation may do, so that it takes a small share of a long run, or else about a second. It goes by
// shapes and not by the clock, so that a run always explains itself alike.
struct Allowance {
  Allowance(const Model& model, const Task& task, int64_t trained_samples) {
    constexpr int64_t products_per_value = 200;  // About what it takes to move an input, or for an output's softmax.
    int64_t products_per_row = products_per_value * (task.inputs + task.outputs);
    for (const NamedTensor& each : model.parameters()) products_per_row += each.tensor.numel();
    // Training on a sample costs about three predictions.
    const int64_t predictions = std::max<int64_t>(100'000'000'000 / products_per_row, trained_samples / 5);
    const int64_t held_rows = (int64_t{1} << 22) / task.inputs;
    scored_rows = std::clamp<int64_t>(std::min(predictions / 4, held_rows), 1, 50'000);
    shuffled_predictions = std::min<int64_t>(predictions - scored_rows, 100'000);
    reread_rows = std::max<int64_t>(20'000'000 / task.inputs, trained_samples / 20);
  }

  int64_t scored_rows;
  /// For the importance of all columns together.
  int64_t shuffled_predictions;
  /// Of the file, in search of the worst rows.
  int64_t reread_rows;
};

class Explainer {
 public:
  Explainer(const Model& model, const JobData& data, const TableInputReader& reader, const Allowance& allowance,
            bool shows_cells)
      : model_(model),
        data_(data),
        encoding_(reader.encoding()),
        origin_(reader.origin()),
        allowance_(allowance),
        shows_cells_(shows_cells),
        validates_(data.splits().validation.rows() > 0),
        held_out_(validates_ ? data.splits().validation : data.splits().test),
        stride_((held_out_.rows() + allowance.scored_rows - 1) / allowance.scored_rows),
        rows_(copy_of(held_out_, at::arange(0, held_out_.rows(), stride_))),
        guesses_(guess(rows_)) {}

  [[nodiscard]] std::string cards() const {
    return baseline_card() + importance_card() + (guesses_.are_classes() ? calibration_card() : fit_card()) +
           worst_rows_card();
  }

 private:
  // Of a batch's outputs: [samples, 1 or 3], with the fields of Guesses that follow `truth`.
  [[nodiscard]] at::Tensor kept_of(const at::Tensor& outputs, const at::Tensor& truth) const {
    const Task& task = data_.task();
    if (task.kind == TaskKind::regression) return to_own_units(task)(outputs.to(at::kDouble)).narrow(1, 0, 1);
    const PredictorResult result = classify(outputs.to(at::kCPU, at::kFloat), task);
    at::Tensor probabilities = result.probabilities;
    if (const at::Tensor first = probabilities.select(1, 0); result.values.size(1) > 1)
      probabilities = at::stack({first.neg().add(1), first}, 1);
    const at::Tensor predicted = result.values.narrow(1, 0, 1);
    return at::cat({predicted, probabilities.gather(1, at::cat({truth.unsqueeze(1), predicted.clamp_min(0)}, 1))}, 1);
  }

  [[nodiscard]] Guesses guess(const Dataset& rows) const {
    const at::Tensor truth = first_target(rows, data_.task());
    const bool are_classes = data_.task().kind != TaskKind::regression;
    // Small tensors that were kept from each batch would stop the memory of the large ones from being used again.
    const at::Tensor kept = at::empty({rows.rows(), are_classes ? 3 : 1}, at::kDouble);
    for (int64_t done = 0; const Batch& batch : data_.evaluation_loader(rows)) {
      const int64_t first = std::exchange(done, done + batch.size());
      kept.slice(0, first, done).copy_(kept_of(model_(batch).reshape({batch.size(), -1}), truth.slice(0, first, done)));
    }
    if (!are_classes) return {truth, kept.select(1, 0)};
    return {truth, kept.select(1, 0).to(at::kLong), kept.select(1, 1), kept.select(1, 2)};
  }

  // What is left to say without looking at a row.
  [[nodiscard]] Guesses baseline() const {
    const at::Tensor known = first_target(data_.splits().train, data_.task());
    const at::Tensor& truth = guesses_.truth;
    if (!guesses_.are_classes()) return {truth, known.mean().expand_as(truth)};
    const at::Tensor shares = known.bincount({}, class_count(data_.task())).to(at::kDouble).div(known.size(0));
    return {truth, shares.argmax().expand_as(truth), shares.index_select(0, truth)};
  }

  [[nodiscard]] std::string baseline_card() const {
    const Guesses trivial = baseline();
    const bool are_classes = guesses_.are_classes();
    return kindling::detail::table_card(
        "Against a baseline",
        c10::str(
            "The target \"", encoding_.targets.front().name, "\" in ",
            counted(rows_.rows(), validates_ ? "validation row" : "test row"),
            stride_ > 1 ? ", which are spread evenly over all " + kindling::detail::with_commas(held_out_.rows()) : "",
            ". The baseline always predicts ",
            are_classes ? "the most frequent class of the training rows. The accuracy is the share of right answers. "
                          "The log loss is lower the better the probabilities are."
                        : "the mean of the training rows. The MAE is the average error, and the RMSE gives more weight "
                          "to large ones."),
        {{"", "model", "baseline"},
         {are_classes ? "accuracy" : "MAE", readable_number(guesses_.plain_score()),
          readable_number(trivial.plain_score())},
         {guesses_.error_name(), readable_number(guesses_.error()), readable_number(trivial.error())}});
  }

  [[nodiscard]] std::string importance_card() const {
    constexpr int64_t min_rows = 40;
    const int64_t rows = std::min<int64_t>(5000, allowance_.shuffled_predictions / std::ssize(encoding_.inputs));
    const char* const title = "Importance of each column";
    if (rows < min_rows)
      return kindling::detail::html_card(title, "With so many columns, it would take too long to measure.", {});
    const Dataset sample = rows_.select(sample_of(rows_.rows(), rows));
    const double error = guess(sample).error();
    const at::Tensor others = permutation(sample.rows(), 1);
    std::vector<std::pair<double, std::string>> rises;
    for (int64_t first = 0; const ColumnEncoding& column : encoding_.inputs) {
      const at::Tensor values =
          sample["input"].values.narrow(1, std::exchange(first, first + column.width()), column.width());
      const at::Tensor before = values.clone();
      values.copy_(before.index_select(0, others));
      rises.emplace_back(std::max(0.0, guess(sample).error() - error), column.name);
      values.copy_(before);
    }
    std::ranges::stable_sort(rises, std::greater(), &std::pair<double, std::string>::first);
    std::vector<std::string> names;
    std::vector<double> values;
    for (const auto& [rise, name] : rises) {
      names.push_back(name);
      values.push_back(rise);
    }
    return kindling::detail::bars_card(
        title,
        c10::str("How much the ", guesses_.error_name(), " rises when a column is shuffled among ",
                 counted(sample.rows(), "row"), ". Columns that say the same thing share their importance."),
        names, values);
  }

  [[nodiscard]] std::string fit_card() const {
    const at::Tensor shown = sample_of(rows_.rows(), 500);
    kindling::detail::Scatter scatter{
        "Predicted against true values",
        c10::str("The prediction for ", counted(shown.size(0), "row"), ". A perfect one lies on the dashed line."),
        "true value"};
    for (const at::Tensor& row : shown.unbind())
      scatter.points.emplace_back(guesses_.truth[row].item<double>(), guesses_.predicted[row].item<double>());
    return scatter_card(scatter);
  }

  [[nodiscard]] std::string calibration_card() const {
    const bool has_two = class_count(data_.task()) == 2;
    const int64_t positive = data_.task().positive_class;
    const at::Tensor is_right = has_two ? guesses_.truth.eq(positive) : guesses_.truth.eq(guesses_.predicted);
    const at::Tensor& of_truth = guesses_.chance_of_truth;
    const at::Tensor chances = has_two ? of_truth.where(is_right, of_truth.neg().add(1)) : guesses_.chance_of_predicted;
    const at::Tensor outcomes = is_right.to(at::kDouble);
    kindling::detail::Scatter scatter{
        "Calibration",
        c10::str(
            "Rows are grouped by their probability of ",
            has_two ? '"' + class_label(data_.task(), positive) + '"' : "the predicted class",
            ". A point's height is the share of them that have it. On the dashed line, the probabilities are right."),
        "predicted probability"};
    for (const at::Tensor& group : chances.argsort().tensor_split(std::clamp<int64_t>(rows_.rows() / 20, 1, 10))) {
      scatter.points.emplace_back(chances.index_select(0, group).mean().item<double>(),
                                  outcomes.index_select(0, group).mean().item<double>());
    }
    return scatter_card(scatter);
  }

  // Empty for a pipe, which cannot be read again.
  [[nodiscard]] std::string worst_rows_card() const {
    constexpr size_t max_columns = 30;
    const Shards& own_file = validates_ ? origin_.validation_path : origin_.test_path;
    const Shards& path = own_file.empty() ? origin_.path : own_file;
    if (kindling::detail::has_pipe(path)) return {};
    const std::string name = std::filesystem::path(path.string()).filename();
    const char* const title = "The worst rows";
    const int64_t within_reach = rows_within_reach(/*has_own_file=*/!own_file.empty());
    if (within_reach == 0)
      return kindling::detail::html_card(title, "It would take too long to find them in " + name + '.', {});
    const at::Tensor worst =
        std::get<1>(guesses_.losses().slice(0, 0, within_reach).topk(std::min<int64_t>(10, within_reach)));
    std::vector<int64_t> rows(worst.const_data_ptr<int64_t>(), worst.const_data_ptr<int64_t>() + worst.numel());
    for (int64_t& row : rows) row *= stride_;
    if (own_file.empty()) rows = rows_in_training_file(rows);

    const auto reader =
        own_file.empty() ? open_table(path, origin_.hints) : kindling::detail::open_like(encoding_, path, {});
    std::vector<std::string> columns{encoding_.targets.front().name};
    std::ranges::copy_if(encoding_.id_columns, std::back_inserter(columns),
                         [&](const auto& name) { return reader->has_column(name); });
    for (const ColumnEncoding& input : encoding_.inputs) columns.push_back(input.name);
    columns.resize(shows_cells_ ? std::min(columns.size(), max_columns) : 0);

    std::vector<std::vector<std::string>> table{{"", "prediction"}};
    table.front().insert(table.front().end(), columns.begin(), columns.end());
    for (int64_t i = 0; const auto& [place, cells] : read_written_rows(encoding_, *reader, columns, rows)) {
      table.push_back({place, prediction_text(worst[i++].item<int64_t>())});
      for (const std::string& cell : cells) table.back().push_back(kindling::detail::shortened(cell));
    }
    std::string note =
        shows_cells_ ? "As they are in " + name + '.'
                     : "Their places in " + name +
                           R"(. To see their cells too, train with "handlers": [{"type": "report", "cells": true}].)";
    if (within_reach < held_out_.rows())
      note += c10::str(" They are the worst in a sample of ", counted(within_reach, "row"), '.');
    return kindling::detail::table_card(title, note, table);
  }

  [[nodiscard]] kindling::detail::RowPart held_out_part() const {
    return validates_ ? kindling::detail::validation_part : kindling::detail::test_part;
  }

  // How many of `rows_` lie in the part of their file that may be read again.
  [[nodiscard]] int64_t rows_within_reach(bool has_own_file) const {
    const int64_t most = allowance_.reread_rows;
    const int64_t held_out =
        has_own_file ? most : std::ranges::count(origin_.parts | std::views::take(most), held_out_part());
    return std::min(rows_.rows(), (held_out + stride_ - 1) / stride_);
  }

  [[nodiscard]] std::vector<int64_t> rows_in_training_file(std::vector<int64_t> held_out) const {
    const auto part = held_out_part();
    for (int64_t& row : held_out) {
      int64_t before = row;
      row = std::ranges::find_if(origin_.parts, [&](auto each) { return each == part && before-- == 0; }) -
            origin_.parts.begin();
    }
    return held_out;
  }

  [[nodiscard]] std::string prediction_text(int64_t row) const {
    if (!guesses_.are_classes()) return readable_number(guesses_.predicted[row].item<double>(), 6);
    const auto label = guesses_.predicted[row].item<int64_t>();
    return c10::str(class_label(data_.task(), label), " (",
                    readable_number(100 * guesses_.chance_of_predicted[row].item<double>(), 3), "%)");
  }

  const Model& model_;
  const JobData& data_;
  const TableEncoding& encoding_;
  const TableOrigin& origin_;
  Allowance allowance_;
  bool shows_cells_;
  bool validates_;
  const Dataset& held_out_;
  /// One in that many of them is among `rows_`, which are the ones explained.
  int64_t stride_;
  Dataset rows_;
  Guesses guesses_;
};

}  // namespace

std::string explain_table(const Model& model, const JobData& data, int64_t trained_samples, bool shows_cells) {
  const Splits& splits = data.splits();
  const auto* reader = dynamic_cast<const TableInputReader*>(splits.reader.get());
  if (reader == nullptr || reader->encoding().has_id_inputs() || !splits.task.has_targets ||
      splits.validation.rows() + splits.test.rows() == 0)
    return {};
  const EvaluationMode mode({model.module()});
  const at::NoGradGuard no_grad;
  const kindling::detail::OwnKernels kernels(/*on=*/true);
  std::string warnings;
  for (const std::string& text : reader->origin().giveaways)
    warnings +=
        kindling::detail::html_element("p", kindling::detail::html_escape("Warning: " + text + '.'), "class=\"warn\"");
  if (!warnings.empty()) warnings = kindling::detail::html_card("Too good to be true?", {}, warnings);
  return warnings +
         Explainer(model, data, *reader, Allowance(model, splits.task, trained_samples), shows_cells).cards();
}

}  // namespace kindling::trainer::detail
