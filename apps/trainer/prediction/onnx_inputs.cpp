#include <kindling/apps/trainer/prediction/onnx_inputs.hpp>

#include <ATen/ops/zeros.h>

#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/prediction/table_graph.hpp>
#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/apps/trainer/sources/table_input_reader.hpp>
#include <kindling/apps/trainer/sources/text_reader.hpp>
#include <kindling/engine/data/images/images.hpp>

namespace kindling::trainer::detail {
namespace {

// At least one row, as the run's reader gives them.
Dataset example_rows(const TrainedRun& run) {
  const InputReader& reader = *run.fitted.reader;
  if (const auto* text = dynamic_cast<const TextReader*>(&reader)) {
    const size_t pairs = text->encoding.settings().pair_column.empty() ? 0 : 1;
    return run.checked({text->encoding.encode({"a"}, std::vector<std::string>(pairs, "a"))});
  }
  if (const auto sample = blank_sample_of(reader)) return {*sample};
  if (reader.type() == "image_folder") {
    const auto dtype = reader.save().value("bits", 8) == 16 ? at::kInt : at::kByte;
    return {kindling::detail::image_column(at::zeros(run.fitted.task.input_shape, dtype).unsqueeze(0))};
  }
  try {
    return load_splits(run.recipe, run.fitted.reader).train;
  } catch (const InputError& error) {
    throw InputError("the export takes the shapes of this run's inputs from its training data: ", error.what());
  }
}

std::string describe_column(const Column& column, const InputReader& reader) {
  if (const auto* text = dynamic_cast<const TextReader*>(&reader)) {
    return c10::str("As the run's tokenizer gives it, with any padding at its end. The run has cut its texts to ",
                    text->encoding.settings().max_length, " tokens. The input \"input\" takes the token ids.");
  }
  if (reader.type() == "image_folder") {
    return c10::str("Pixels from 0 to ", column.divisor, ", with the channels first. Scale the image's short side to ",
                    reader.save().at("resize").get<int64_t>(), ", and cut out its centre.");
  }
  return column.divisor == 1 ? "The values, as in the training data." : "The bytes, as in the training data.";
}

}  // namespace

OnnxInputs onnx_inputs(const TrainedRun& run) {
  if (const auto* table = dynamic_cast<const TableInputReader*>(run.fitted.reader.get())) {
    return {column_inputs(table->encoding()),
            [table](const std::vector<at::Tensor>& columns) {
              return Batch{{"input", encode_columns(table->encoding(), columns)}};
            },
            {{"cells", cell_rules(table->encoding())}}};
  }
  OnnxInputs result;
  const auto* text = dynamic_cast<const TextReader*>(run.fitted.reader.get());
  if (text != nullptr) result.metadata["trained_length"] = std::to_string(text->encoding.settings().max_length);
  if (text != nullptr && run.fitted.task.cuts_padding) {
    constexpr int64_t usual_limit = 512;
    result.longest = {text->encoding.settings().max_length};
    if (result.longest.front() < usual_limit) result.longest.insert(result.longest.begin(), usual_limit);
  }
  std::vector<Column> columns;
  for (const Column& column : example_rows(run)) {
    if (column.name == "target" || column.name == kindling::detail::raw_target) continue;
    const at::Tensor row = column.gather(at::zeros({1}, at::kLong));
    result.inputs.push_back({column.name, (column.divisor == 1 ? column.decode(row) : row)[0], std::nullopt,
                             describe_column(column, *run.fitted.reader)});
    columns.push_back(column);
  }
  result.to_batch = [columns, &run](const std::vector<at::Tensor>& tensors) {
    Batch batch;
    for (size_t i = 0; i < columns.size(); ++i) batch.set({columns[i].name, columns[i].decode(tensors[i])});
    if (run.transform) run.transform(batch, Randomness(0, {}));
    return batch;
  };
  return result;
}

}  // namespace kindling::trainer::detail
