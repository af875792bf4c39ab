#pragma once

#include <string>
#include <vector>

#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

/// What npy and IDX files share: a header, and then one array.
namespace kindling::detail {

struct ArrayLayout {
  std::vector<int64_t> shape{};
  at::ScalarType dtype = at::kByte;
  bool big_endian = false;
  bool fortran_order = false;
  /// The header's length.
  int64_t offset = 0;
};

/// Each reads a header, of which `start` may have been read already: up to four bytes.
ArrayLayout read_npy_layout(InputFile& file, const std::string& start = {});
ArrayLayout read_idx_layout(InputFile& file, const std::string& start = {});
/// Either, as the content tells.
ArrayLayout read_any_layout(InputFile& file);

/// The rest of the file, in memory and row-major, with wide unsigned integers made signed.
at::Tensor read_array(InputFile& file, const ArrayLayout& layout);

/// The same for training: float64 becomes float32, and a large array is mapped.
at::Tensor load_array(InputFile& file, const ArrayLayout& layout, Backing backing);

/// The same for the rows of all the shards. Throws for one whose samples are not like those of the first.
at::Tensor load_arrays(const Shards& shards, const std::function<ArrayLayout(InputFile&)>& read_layout,
                       Backing backing);

/// Small targets stay in memory even if the inputs are to be mapped.
inline Backing backing_of_targets(Backing of_inputs) {
  return of_inputs == Backing::memory ? of_inputs : Backing::automatic;
}

/// Throws unless the rows of that shard's array can follow those of the first shard's.
void require_like_first(const ShardList& files, size_t shard, const ArrayLayout& own, const ArrayLayout& first);

/// Each list is read in the order of its names. Throws if that would part the shards that the two lists pair up.
void require_same_order(const Shards& one, const Shards& other);

/// "input" and "target" as they were read from these files. Throws, naming the files, if their rows do not pair up.
Dataset pair_files(Column input, const Shards& input_path, const at::Tensor& target, const Shards& target_path);

}  // namespace kindling::detail
