#include <kindling/engine/step/truncated_step.hpp>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling {

TruncatedStep::TruncatedStep(Model model, OptimizerRef optimizer, LossFunction loss, const TruncatedOptions& options)
    : forward_{std::move(model), std::move(loss), Precision::float32},
      update_(std::make_shared<Update>(std::move(optimizer), options.update)),
      options_(options) {
  detail::require_at_least("length", options.length, 1);
  detail::require_at_least("dimension", options.dimension, 1);
  if (!detail::may_return_loss(forward_.model))
    throw InputError("a TruncatedStep needs a model whose forward takes a Batch, and returns its state in an Output");
}

void TruncatedStep::attach(Engine& engine) {
  engine.track_by_default("model", forward_.model);
  engine.attach(update_);
}

// Each field that has as many time steps as "input" is cut. Any other holds for the whole sequence.
Batch TruncatedStep::piece_of(const Batch& batch, int64_t first, int64_t count) const {
  const int64_t dimension = options_.dimension;
  Batch piece;
  for (const Field& field : batch) {
    const bool has_time = !field.number && field.tensor.dim() > dimension &&
                          field.tensor.size(dimension) == batch["input"].size(dimension);
    piece.set(has_time ? Field(field.name, field.tensor.narrow(dimension, first, count)) : field);
  }
  return piece;
}

Output TruncatedStep::operator()(const Batch& batch) const {
  const at::Tensor& input = batch["input"];
  if (input.dim() <= options_.dimension || input.size(options_.dimension) == 0)
    throw InputError("the input needs time steps in dimension ", options_.dimension, ", but has shape ", input.sizes());
  if (const auto& module = forward_.model.module()) detail::ensure_training(*module);
  const int64_t steps = input.size(options_.dimension);
  Output previous;
  at::Tensor mean;
  for (int64_t first = 0; first < steps; first += options_.length) {
    if (batch.size() == 0) {
      update_->pass();
      continue;
    }
    const int64_t count = std::min(options_.length, steps - first);
    Batch piece = piece_of(batch, first, count);
    for (const Field& field : previous) {
      if (field.name != "prediction" && field.name != "loss" && field.name != "target") piece.set(field);
    }
    previous = forward_(piece);
    if (previous.count().defined()) {
      (*update_)(previous["loss"], previous.count(), batch.size() * count);
    } else {
      (*update_)(previous["loss"], batch.size() * count);
    }
    previous.detach();
    const at::Tensor part = previous["loss"].mul(static_cast<double>(count) / static_cast<double>(steps));
    mean = first == 0 ? part : mean.add(part);
  }
  return batch.size() == 0 ? detail::empty_output() : Output{{"loss", mean}};
}

}  // namespace kindling
