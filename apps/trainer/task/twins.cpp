#include <kindling/apps/trainer/task/twins.hpp>

#include <algorithm>
#include <array>

#include <ATen/Parallel.h>
#include <c10/util/flat_hash_map.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::trainer::detail {
namespace {

std::vector<uint64_t> hashes_of_rows(const Dataset& rows) {
  std::vector<uint64_t> hashes(rows.rows());
  for (const Column& column : rows) {
    if (column.name == kindling::detail::raw_target) continue;  // One that was rebuilt has rounding errors.
    kindling::detail::for_each_piece(column, [&](const at::Tensor& piece, int64_t first) {
      const at::Tensor values = piece.contiguous();
      const auto* bytes = static_cast<const char*>(values.const_data_ptr());
      const size_t width = values.nbytes() / values.size(0);
      at::parallel_for(0, values.size(0), /*grain_size=*/1024, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          uint64_t& hash = hashes[first + row];
          hash = kindling::detail::mix(hash, std::hash<std::string_view>()({bytes + row * width, width}));
        }
      });
    });
  }
  return hashes;
}

bool is_in_memory(const Dataset& rows) {
  return std::ranges::all_of(rows, [](const Column& each) {
    return each.values.is_cpu() && !each.subset.defined() && !kindling::detail::is_mapped(each.values);
  });
}

}  // namespace

void note_twins(Splits& splits) {
  const int64_t held_out = splits.validation.rows() + splits.test.rows();
  const std::array sets{&splits.train, &splits.validation, &splits.test};
  if (held_out == 0 || !std::ranges::all_of(sets, [](const Dataset* set) { return is_in_memory(*set); })) return;
  ska::flat_hash_map<uint64_t, int64_t> counts(2 * held_out);
  for (const Dataset* set : {&splits.validation, &splits.test}) {
    for (const uint64_t hash : hashes_of_rows(*set)) ++counts[hash];
  }
  int64_t twins = 0;
  int64_t different = 0;
  for (const uint64_t hash : hashes_of_rows(splits.train)) {
    const auto found = counts.find(hash);
    if (found == counts.end()) continue;
    twins += found->second;
    ++different;
    counts.erase(found);
  }
  if (twins == 0) return;
  const std::string count =
      c10::str(kindling::detail::with_commas(twins), " of the ", kindling::detail::counted(held_out, "held-out row"),
               twins == 1 ? " has" : " have", " a twin in training, with the same inputs and target");
  const char* remedy =
      splits.reader->type() == "csv" ? R"(set "split": "group" with a "split_column" that names them)" : "remove them";
  const std::string message = count + "; if those are copies of one sample, the scores are too good, so " + remedy;
  // A few categories give the same few rows again and again, and so will in new data.
  if (10 * twins >= held_out && different >= 20) {
    warn(message);
  } else {
    splits.notes.push_back(message);
  }
}

}  // namespace kindling::trainer::detail
