#pragma once

#include <memory>

#include <kindling/apps/trainer/data.hpp>

namespace kindling::trainer {
struct Registry;
}

namespace kindling::trainer::detail {

/// Reads `.npy` and IDX files into a column like this one. Integers get its divisor, and floats are taken as they are.
std::shared_ptr<const InputReader> array_reader(const Column& training_input);

/// If it is such a reader: a column with one sample of zeros, as it would read one.
std::optional<Column> blank_sample_of(const InputReader& reader);

/// The array in `.npy` or IDX files. Throws if it has no rows.
at::Tensor load_npy_or_idx(const Shards& path);

/// What messages call that array.
Origin origin_of_array(const Shards& path);

/// For a reader that has all its rows at hand.
void hand_on_in_chunks(const Dataset& all, const std::function<void(const InputChunk&)>& take);

void add_array_reader(Registry& registry);

}  // namespace kindling::trainer::detail
