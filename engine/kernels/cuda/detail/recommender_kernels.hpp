// The recommender's step. Each sample gives two entries: a gradient row for its user, and one for its item. The entries
// are sorted by their ids, and each id's are then summed in the batch's order, so that no atomics are needed.
#pragma once

#include <kindling/engine/kernels/cuda/detail/step_kernels.hpp>

namespace kindling::detail::cuda {

struct Tables {
  /// The users' and then the items'.
  std::array<Trained, 2> factors;
  std::array<Trained, 2> biases;
  std::array<int, 2> rows;
  int width;
  /// Whether the rows of factors can be loaded four floats at a time.
  bool is_aligned;

  /// A user's key is its id, and the items' keys follow. This one is for a sample with an id that is out of range.
  [[nodiscard]] constexpr int no_key() const { return rows[0] + rows[1]; }
  /// The threads that share a row: one for each load of factors, and one for the bias.
  [[nodiscard]] constexpr int threads_per_row() const { return (is_aligned ? width / 4 : width) + 1; }
};

/// Rows of gradients.
struct GradientRows {
  float* factors;
  float* biases;
};

/// A stable sort of the entries' numbers by their keys.
struct Sorting {
  int entries;
  /// The bits that a key can have.
  int bits;
  int* keys;
  int* places;
  int* sorted_keys;
  int* sorted_places;
};

/// Predicts, and writes the entries. They are copies, because the update changes both tables in place.
struct WriteEntries {
  /// The threads that share a sample. Each needs a shared float.
  static constexpr int lanes = 16;

  Tables tables;
  const float* mean;
  int samples;
  FieldView ids;
  Targets targets;
  LossKind loss;
  Sorting sorting;
  GradientRows entries;
  float* predictions;
  float* losses;
  /// It is set if an id is out of range.
  int* fault;

  struct Pair {
    std::array<int64_t, 2> ids;
    bool is_valid;
  };

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    tables.is_aligned ? run<4>(block) : run<1>(block);
  }

  /// A sample that is not valid reads the tables' first rows.
  [[nodiscard]] KINDLING_KERNEL Pair pair_of(int sample) const {
    const int64_t start = ids.start(sample);
    const int64_t user = ids.integer(start);
    const int64_t item = ids.integer(start + 1);
    const bool is_valid = user >= 0 && user < tables.rows[0] && item >= 0 && item < tables.rows[1];
    return is_valid ? Pair{{user, item}, true} : Pair{{0, 0}, false};
  }

  template <int Count, class Block>
  KINDLING_KERNEL void run(Block block) const {
    const int first = block.index * (block.threads / lanes);
    const auto factors = [&](const Pair& pair, int side, int k) {
      return Floats<Count>::load(tables.factors[side].values + pair.ids[side] * tables.width + k);
    };
    block.phase([&](int thread) {
      const int sample = first + thread / lanes;
      if (sample >= samples) return;
      const Pair pair = pair_of(sample);
      const float base = tables.biases[0].values[pair.ids[0]] + tables.biases[1].values[pair.ids[1]] + *mean;
      float sum = 0;
      for (int k = thread % lanes * Count; k < tables.width; k += lanes * Count) {
        const auto user = factors(pair, 0, k);
        const auto item = factors(pair, 1, k);
        KINDLING_UNROLL
        for (int i = 0; i < Count; ++i) sum += user[i] * item[i];
      }
      block.shared[thread] = thread % lanes == lanes - 1 ? sum + base : sum;
    });
    block.phase([&](int thread) {
      const int sample = first + thread / lanes;
      const int lane = thread % lanes;
      if (sample >= samples) return;
      const Pair pair = pair_of(sample);
      const int64_t target_start = targets.field.start(sample);
      float prediction = 0;
      for (int each = 0; each < lanes; ++each) prediction += block.shared[thread - lane + each];
      const LossTerm term = loss_term(loss, prediction, targets.field.number(target_start));
      for (int k = lane * Count; k < tables.width; k += lanes * Count) {
        std::array<Floats<Count>, 2> gradients{factors(pair, 1, k), factors(pair, 0, k)};
        KINDLING_UNROLL
        for (int side = 0; side < 2; ++side) {
          KINDLING_UNROLL
          for (int i = 0; i < Count; ++i) gradients[side][i] *= term.slope;
          gradients[side].store(entries.factors + int64_t{side * samples + sample} * tables.width + k);
        }
      }
      if (lane == 0) write_sample(sample, pair, prediction, term);
      if (lane == 1) static_cast<void>(targets.take(sample, target_start, 0));
    });
  }

  KINDLING_KERNEL void write_sample(int sample, const Pair& pair, float prediction, const LossTerm& term) const {
    if (!pair.is_valid) *fault = 1;
    predictions[sample] = prediction;
    losses[sample] = term.value;
    KINDLING_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int place = side * samples + sample;
      sorting.keys[place] = pair.is_valid ? side * tables.rows[0] + static_cast<int>(pair.ids[side]) : tables.no_key();
      sorting.places[place] = place;
      entries.biases[place] = term.slope;
    }
  }
};

/// Sums the sorted entries, in two launches. The first sums each chunk whose entries all have one key, so that a
/// popular id is spread over many threads. The second sums each key's entries and chunks, and updates its row.
struct SumEntries {
  static constexpr int chunk_size = 32;

  bool is_first_launch;
  Tables tables;
  Sorting sorting;
  GradientRows entries;
  GradientRows chunks;
  const Scales* scales;
  /// If these are not null, a key's sum goes here, at the place of its first sorted entry, and nothing is updated.
  GradientRows sums;

  [[nodiscard]] constexpr int rows() const { return is_first_launch ? sorting.entries / chunk_size : sorting.entries; }

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    block.phase([&](int thread) {
      const int item = block.index * block.threads + thread;
      const int row = item / tables.threads_per_row();
      const int lane = item - row * tables.threads_per_row();
      if (row >= rows()) return;
      if (lane == tables.threads_per_row() - 1) return run<1>(row, {&GradientRows::biases, 1, 0}, tables.biases);
      if (!tables.is_aligned) return run<1>(row, {&GradientRows::factors, tables.width, lane}, tables.factors);
      run<4>(row, {&GradientRows::factors, tables.width, 4 * lane}, tables.factors);
    });
  }

  /// A thread's place in the rows of factors, or in those of biases.
  struct Column {
    float* GradientRows::* array;
    int width;
    int offset;

    [[nodiscard]] KINDLING_KERNEL float* in(const GradientRows& rows, int64_t row) const {
      return rows.*array + row * width + offset;
    }
  };

  template <int Count>
  KINDLING_KERNEL void run(int row, const Column& column, const std::array<Trained, 2>& trained) const {
    Floats<Count> sum{};
    const auto add = [&](const float* from) {
      const auto term = Floats<Count>::load(from);
      KINDLING_UNROLL
      for (int i = 0; i < Count; ++i) sum[i] += term[i];
    };
    const auto add_entries = [&](int begin, int end) {
      KINDLING_UNROLL_SOME
      for (int entry = begin; entry < end; ++entry) add(column.in(entries, sorting.sorted_places[entry]));
    };
    const int* keys = sorting.sorted_keys;
    if (is_first_launch) {
      if (keys[row * chunk_size] != keys[(row + 1) * chunk_size - 1]) return;
      add_entries(row * chunk_size, (row + 1) * chunk_size);
      return sum.store(column.in(chunks, row));
    }

    const int key = keys[row];
    if (key == tables.no_key() || (row > 0 && keys[row - 1] == key)) return;
    const int end = end_of_run(row);
    const int first_chunk = divide_up(row, chunk_size);
    const int end_chunk = end / chunk_size;
    add_entries(row, first_chunk < end_chunk ? first_chunk * chunk_size : end);
    KINDLING_UNROLL_SOME
    for (int chunk = first_chunk; chunk < end_chunk; ++chunk) add(column.in(chunks, chunk));
    if (first_chunk < end_chunk) add_entries(end_chunk * chunk_size, end);
    KINDLING_UNROLL
    for (int i = 0; i < Count; ++i) sum[i] *= scales->gradient;
    if (sums.factors != nullptr) return sum.store(column.in(sums, row));
    const int side = key < tables.rows[0] ? 0 : 1;
    trained[side].update(int64_t{key - side * tables.rows[0]} * column.width + column.offset, sum);
  }

  /// The end of the entries with the key of entry `first`. It is found by doubling and halving, so that the loads of
  /// those entries need not wait for their keys.
  [[nodiscard]] KINDLING_KERNEL int end_of_run(int first) const {
    int end = first + 1;
    const auto goes_on_for = [&](int stride) {
      return end + stride <= sorting.entries && sorting.sorted_keys[end + stride - 1] == sorting.sorted_keys[first];
    };
    int stride = 1;
    for (; goes_on_for(stride); stride *= 2) end += stride;
    for (stride /= 2; stride > 0; stride /= 2) end += goes_on_for(stride) ? stride : 0;
    return end;
  }
};

}  // namespace kindling::detail::cuda
