#include <kindling/engine/data/table/detail/encode_table.hpp>

#include <algorithm>

#include <ATen/Parallel.h>

#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/table/detail/row_writer.hpp>

namespace kindling::detail {
namespace {

// One for each part.
using PartWriters = std::array<RowWriter, 3>;

PartWriters after_rows(PartWriters writers, std::span<const RowPart> parts) {
  for (const RowPart part : {train_part, validation_part, test_part})
    writers[part].skip(std::ranges::count(parts, part));
  return writers;
}

}  // namespace

void encode_table(const ParsedTable& table, const RowParts& parts, const std::vector<ColumnSource>& sources,
                  bool raw_targets, TableData& data, const std::function<void(size_t block)>& after_block) {
  const int64_t row_bytes = 4 * data.encoding.input_width() + 12 * std::ssize(data.encoding.targets);
  const Backing backing = backing_among_several(std::ssize(parts) * row_bytes / 2);
  const auto writer = [&](RowPart part) {
    return RowWriter(data.encoding, std::ranges::count(parts, part), {/*with_targets=*/true, raw_targets}, backing);
  };
  const PartWriters at_start{writer(train_part), writer(validation_part), writer(test_part)};
  const size_t block_rows = table.rows.block_rows();
  at::parallel_for(0, static_cast<int64_t>(table.rows.blocks()), 1, [&](size_t first_block, size_t end_block) {
    PartWriters writers = after_rows(at_start, std::span(parts).first(first_block * block_rows));
    std::vector<double> values(sources.size());
    for (size_t block = first_block; block < end_block; ++block) {
      for (size_t row = block * block_rows; row < std::min((block + 1) * block_rows, parts.size()); ++row) {
        if (parts[row] == unused_part) continue;
        const double* parsed = table.rows[row];
        std::ranges::transform(sources, values.begin(), [&](const auto& source) { return source.value_in(parsed); });
        writers[parts[row]].add(values.data());
      }
      if (after_block) after_block(block);
    }
  });
  const PartWriters writers = after_rows(at_start, parts);
  data.train = writers[train_part].rows();
  data.validation = writers[validation_part].rows();
  data.test = writers[test_part].rows();
}

}  // namespace kindling::detail
