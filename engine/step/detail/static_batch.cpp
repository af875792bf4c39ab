#include <kindling/engine/step/detail/static_batch.hpp>

#include <algorithm>

namespace kindling::detail {
namespace {

// A transform's random numbers change with the pass, so a batch that has one is gathered outside the graph.
bool gathers_in_graph(const Batch& batch) { return plain_pass_of(batch) != nullptr; }

}  // namespace

std::optional<at::Device> StaticBatch::device_of(const Batch& batch) {
  if (gathers_in_graph(batch)) return pass_of(batch)->order.device();
  if (batch.begin() == batch.end() || batch.payload.has_value()) return std::nullopt;
  const auto is_with_first = [&](const Field& field) {
    return !field.number && !field.tensor.requires_grad() && field.tensor.device() == batch.begin()->tensor.device();
  };
  return std::ranges::all_of(batch, is_with_first) ? std::optional(batch.begin()->tensor.device()) : std::nullopt;
}

StaticBatch::StaticBatch(const Batch& batch) {
  if (gathers_in_graph(batch)) {
    batch_ = Batch(Rows{std::make_shared<Pass>(pass_of(batch)->data, batch.indices().clone()), 0, batch.size()});
    return;
  }
  if (batch.rows().source) {  // No columns, but it still knows its rows' numbers.
    const auto numbers = std::make_shared<Pass>(Dataset(), batch.indices().clone());
    numbers->is_gathered = true;
    batch_ = Batch(Rows{numbers, 0, batch.rows().count});
  }
  for (const Field& field : batch) batch_.set({field.name, field.tensor.clone()});
  batch_.set_size(batch.size());
}

bool StaticBatch::fits(const Batch& batch) const {
  if (batch.size() != batch_.size() || gathers_in_graph(batch) != gathers_in_graph(batch_)) return false;
  if (!batch.rows().source != !batch_.rows().source) return false;
  if (gathers_in_graph(batch)) {
    return std::ranges::equal(pass_of(batch)->data, pass_of(batch_)->data, [](const Column& a, const Column& b) {
      return a.values.is_same(b.values) && a.name == b.name && a.dtype == b.dtype && a.divisor == b.divisor;
    });
  }
  return device_of(batch) && std::ranges::equal(batch, batch_, [](const Field& a, const Field& b) {
           return a.name == b.name && a.tensor.sizes() == b.tensor.sizes() &&
                  a.tensor.options().type_equal(b.tensor.options());
         });
}

void StaticBatch::assign(const Batch& batch) const {
  if (batch.rows().source) pass_of(batch_)->order.copy_(batch.indices());
  if (gathers_in_graph(batch)) return;
  for (const Field& field : batch) batch_[field.name].copy_(field.tensor);
}

}  // namespace kindling::detail
