#include <kindling/engine/data/dataset.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/splits.hpp>

namespace kindling {

std::vector<int64_t> Column::shape() const {
  std::vector<int64_t> sizes = ragged ? std::vector<int64_t>{0, ragged->width} : values.sizes().vec();
  sizes.front() = rows();
  return sizes;
}

size_t Column::bytes() const { return c10::multiply_integers(shape()) * values.element_size(); }

at::Tensor Column::gather(const at::Tensor& indices) const {
  if (!ragged) return values.index_select(0, locate(indices));
  const at::Tensor places = at::arange(ragged->width, ragged->lengths.options());
  return values.unfold(0, ragged->width, 1)
      .index_select(0, ragged->starts.index_select(0, indices))
      .masked_fill_(places.ge(ragged->lengths.index_select(0, indices).unsqueeze(1)), ragged->padding);
}

at::Tensor Column::decode(const at::Tensor& rows) const {
  if (!dtype || *dtype == rows.scalar_type()) return divisor == 1 ? rows : rows.div(divisor);
  const at::Tensor converted = rows.to(*dtype);
  return divisor == 1 ? converted : converted.div_(divisor);
}

Dataset::Dataset(std::initializer_list<Column> columns) {
  for (const Column& column : columns) add(column);
}

void Dataset::add(Column column) {
  const std::string what = "the column \"" + column.name + '"';
  if (!column.values.defined() || column.values.dim() == 0) throw InputError(what, " needs a dimension for its rows");
  if (detail::find_named(columns_, column.name) != nullptr) throw InputError(what, " is given twice");
  if (const at::Tensor& subset = column.subset;
      subset.defined() &&
      (subset.dim() != 1 || subset.scalar_type() != at::kLong || subset.device() != column.values.device())) {
    throw InputError(what, " needs its subset as one dimension of int64, on the device of its values");
  }
  if (const auto& ragged = column.ragged; ragged && (column.values.dim() != 1 || column.subset.defined() ||
                                                     ragged->starts.sizes() != ragged->lengths.sizes()))
    throw InputError(what, " is ragged, so it needs values of one dimension, no subset, and a length for each start");
  if (!columns_.empty() && column.rows() != rows()) {
    throw InputError(what, " has ", column.rows(), " rows, but \"", columns_.front().name, "\" has ", rows());
  }
  if (column.divisor != 1 && !at::isFloatingType(column.dtype.value_or(column.values.scalar_type()))) {
    throw InputError(what, " has a divisor, so it needs a floating-point dtype");
  }
  column.values = column.values.detach().contiguous();
  columns_.push_back(std::move(column));
}

const Column& Dataset::operator[](std::string_view name) const {
  if (const Column* column = detail::find_named(columns_, name)) return *column;
  throw InputError("the data has no column \"", name, "\"; ", detail::suggest(name, detail::names_of(columns_)));
}

size_t Dataset::bytes() const {
  size_t total = 0;
  for (const Column& column : columns_) total += column.ragged ? column.values.nbytes() : column.bytes();
  return total;
}

Dataset Dataset::select(const at::Tensor& indices) const {
  Dataset result = *this;
  for (Column& column : result.columns_) {
    const at::Tensor own = indices.to(column.values.device());
    if (column.ragged) {
      for (at::Tensor* each : {&column.ragged->starts, &column.ragged->lengths}) *each = each->index_select(0, own);
    } else if (detail::is_mapped(column.values)) {
      if (own.numel() > 0 && (own.min().item<int64_t>() < 0 || own.max().item<int64_t>() >= column.rows()))
        throw InputError("a row to select is not among the ", column.rows(), " that there are");
      // It is a copy, so the caller's tensor stays unshared.
      column.subset = detail::changed_in_pieces({"", own}, [&](const at::Tensor& some, int64_t /*first*/) {
        return column.locate(some).to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
      });
    } else {
      column.values = column.gather(own);
      column.subset.reset();
    }
  }
  return result;
}

std::pair<Dataset, Dataset> Dataset::split(double held_out, uint64_t seed) const {
  if (!(held_out > 0 && held_out < 1)) throw InputError("the share held out must be between 0 and 1, not ", held_out);
  if (rows() < 2) throw InputError("cannot hold out a share of ", rows(), " rows");
  const RowSplit parts = random_split(rows(), {.validation = held_out, .seed = seed});
  return {select(parts.train), select(parts.validation)};
}

Dataset Dataset::to(at::Device device) const {
  Dataset result = *this;
  for (Column& column : result.columns_) {
    if (column.ragged) {
      for (at::Tensor* each : {&column.values, &column.ragged->starts, &column.ragged->lengths})
        *each = each->to(device);
    } else if (!column.subset.defined()) {
      column.values = column.values.to(device);
    } else if (!device.is_cpu() || !detail::is_mapped(column.values)) {
      const at::Tensor moved = at::empty(column.shape(), column.values.options().device(device));
      detail::for_each_piece(
          column, [&](const at::Tensor& rows, int64_t first) { moved.narrow(0, first, rows.size(0)).copy_(rows); });
      column.values = moved;
      column.subset.reset();
    }
  }
  return result;
}

}  // namespace kindling
