// Products of any size: they are cut into blocks that stay in the second-level cache, and shared among the threads.
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>

#include <limits>

#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>
#include <kindling/engine/kernels/simd/detail/matrix.hpp>
#include <kindling/engine/kernels/simd/detail/packing.hpp>

namespace kindling::detail::kernels {
namespace {

using simd::padded;
using simd::pieces_of;
using simd::spread;

// In 32-bit words: the depth of a block, and the size of one of B.
constexpr int64_t block_depth = 384;
constexpr int64_t block_words = 96 << 10;
// The rows of A that meet each panel of such a block in turn.
constexpr int64_t strip_rows = 96;
// The rows whose sums are kept in float32 until they are whole, for a narrow C.
constexpr int64_t most_open_rows = 16 * strip_rows;
// A factor of so few values is used where it lies, whatever its strides.
constexpr int64_t small_factor = 8 << 10;
constexpr int64_t multiplications_per_thread = 1 << 19;

struct Range {
  int64_t first;
  int64_t count;
};

// The size of the fewest equal pieces that are at most `most`, as a multiple of `unit`.
int64_t even_piece(int64_t count, int64_t most, int64_t unit) {
  return pieces_of(pieces_of(count, pieces_of(count, most)), unit) * unit;
}

template <class Work>
void for_pieces(Range whole, int64_t piece, const Work& work) {
  for (int64_t done = 0; done < whole.count; done += piece)
    work(Range{whole.first + done, std::min(piece, whole.count - done)});
}

// One thread's part of a product.
class Blocks {
 public:
  Blocks(const Multiplication& product, Range rows, Range columns, Range depth)
      : product_(product), rows_(rows), columns_(columns), depth_(depth) {}

  void multiply() {
    const int64_t per_word = is_paired_ ? 2 : 1;
    const int64_t depth = even_piece(depth_.count, block_depth * per_word, 2 * simd::lanes);
    const int64_t columns = even_piece(columns_.count, std::min<int64_t>(block_words * per_word / depth, 1024), panel_);
    keeps_sums_ = product_.c.values.is_narrow() && depth < depth_.count;
    for_pieces(rows_, keeps_sums_ ? even_piece(rows_.count, most_open_rows, strip_rows) : rows_.count, [&](Range rows) {
      for_pieces(columns_, columns, [&](Range some_columns) {
        for_pieces(depth_, depth, [&](Range some_depth) { multiply_block(rows, some_columns, some_depth); });
      });
    });
  }

 private:
  struct Memory {
    Scratch gathered;
    Scratch a;
    Scratch b;
    Scratch bias;
    Scratch sums;
  };

  static Memory& memory_of_thread() {
    thread_local Memory memory;
    return memory;
  }

  simd::Matrix part_of(const Factor& factor, Range rows, Range columns) {
    if (factor.gather == nullptr) return factor.matrix.from(rows.first, columns.first);
    const int64_t stride = spread(columns.count);
    const simd::Matrix to{{memory_.gathered.floats(rows.count * stride), factor.matrix.values.value_bytes}, stride};
    (*factor.gather)(rows.first, columns.first, rows.count, columns.count, to);
    return to;
  }

  // Returns the distance from one panel to the next.
  int64_t set_b(simd::Product& p, Range columns, Range depth) {
    const simd::Matrix b = part_of(product_.b, depth, columns);
    const simd::Packing packing{b.transposed(), columns.count, depth.count, is_paired_};
    p.k = packing.words();
    const bool is_usable =
        !is_paired_ && !b.values.is_narrow() && b.column_stride == 1 && columns.count % simd::lanes == 0;
    if (is_usable && product_.b.gather == nullptr &&
        (rows_.count <= 8 || depth.count * columns.count <= small_factor)) {
      p.b = b.values.floats();
      p.b_row_stride = b.row_stride;
      return panel_;
    }
    float* const packed = memory_.b.floats(p.k * pieces_of(columns.count, panel_) * panel_);
    simd::pack_panels(packing, packed, panel_);
    p.b = packed;
    p.b_row_stride = panel_;
    return p.k * panel_;
  }

  void set_a(simd::Product& p, Range rows, Range depth) {
    const simd::Matrix a = part_of(product_.a, rows, depth);
    p.m = rows.count;
    p.a = a.values.floats();
    p.a_row_stride = is_paired_ ? a.row_stride / 2 : a.row_stride;
    p.a_column_stride = a.column_stride;
    const bool has_words = is_paired_ ? a.values.is_narrow() && a.column_stride == 1 &&
                                            (a.row_stride | depth.count) % 2 == 0 &&
                                            reinterpret_cast<uintptr_t>(p.a) % sizeof(float) == 0
                                      : !a.values.is_narrow();
    if (has_words && (a.column_stride == 1 || rows_.count * depth_.count <= small_factor)) return;
    p.a_row_stride = spread(p.k);
    p.a_column_stride = 1;
    float* const packed = memory_.a.floats(rows.count * p.a_row_stride);
    simd::pack_rows({a, rows.count, depth.count, is_paired_}, packed, p.a_row_stride);
    p.a = packed;
  }

  void multiply_block(Range rows, Range columns, Range depth) {
    const bool is_first = depth.first == depth_.first;
    const bool is_last = depth.first + depth.count == depth_.first + depth_.count;
    simd::Product strip{};
    strip.is_paired = is_paired_;
    strip.accumulate = product_.accumulate || !is_first;
    if (is_first && product_.bias) {
      float* const bias = memory_.bias.floats(padded(columns.count));
      simd::copy(product_.bias + columns.first, {bias}, columns.count);
      strip.column_bias = bias;
    }
    const int64_t panel_stride = set_b(strip, columns, depth);
    const bool is_narrow = product_.c.values.is_narrow();
    strip.c_row_stride = is_narrow ? spread(columns.count) : product_.c.row_stride;
    float* const sums =
        is_narrow ? memory_.sums.floats((keeps_sums_ ? rows.count : strip_rows) * strip.c_row_stride) : nullptr;

    for_pieces(rows, strip_rows, [&](Range some_rows) {
      const simd::Matrix c = product_.c.from(some_rows.first, columns.first);
      set_a(strip, some_rows, depth);
      strip.c =
          is_narrow ? sums + (keeps_sums_ ? some_rows.first - rows.first : 0) * strip.c_row_stride : c.values.floats();
      for_pieces({0, columns.count}, panel_, [&](Range panel) {
        simd::Product p = strip;
        p.b += panel.first / panel_ * panel_stride;
        p.c += panel.first;
        p.n = panel.count;
        if (p.column_bias != nullptr) p.column_bias += panel.first;
        simd::multiply(p);
      });
      for (int64_t row = 0; is_narrow && is_last && row < some_rows.count; ++row)
        simd::copy({strip.c + row * strip.c_row_stride}, c.from(row, 0).values, columns.count);
    });
  }

  const Multiplication& product_;
  Range rows_;
  Range columns_;
  Range depth_;
  bool is_paired_ = product_.may_narrow && simd::multiplies_pairs();
  int64_t panel_ = simd::panel_width();
  bool keeps_sums_ = false;
  Memory& memory_ = memory_of_thread();
};

// How large a part each thread gets.
struct Shares {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// By an estimate of a thread's cycles: it multiplies, reads or packs its parts of A and B, and adds up parts of C.
Shares best_shares(const Multiplication& product, int64_t threads) {
  const auto share = [](int64_t count, int64_t parts, int64_t unit) {
    return std::min(count, pieces_of(pieces_of(count, parts), unit) * unit);
  };
  const auto is_copied = [](const Factor& a) { return a.gather != nullptr || a.matrix.column_stride != 1; };
  Shares best{};
  int64_t fewest = std::numeric_limits<int64_t>::max();
  for (int64_t down = threads; down > 0; --down) {
    for (int64_t across = threads / down; across > 0; --across) {
      const int64_t deep = threads / down / across;
      const Shares each{share(product.m, down, 2), share(product.n, across, simd::lanes), share(product.k, deep, 2)};
      const int64_t cycles = each.rows * padded(each.columns) * each.depth / 32 + each.depth * each.columns +
                             each.rows * each.depth / (is_copied(product.a) ? 1 : 3) +
                             (deep > 1 ? 3 * each.rows * each.columns : 0);
      if (cycles < fewest) best = each;
      fewest = std::min(fewest, cycles);
    }
  }
  return best;
}

}  // namespace

void multiply_on_this_thread(const Multiplication& product) {
  Blocks(product, {0, product.m}, {0, product.n}, {0, product.k}).multiply();
}

void multiply(const Multiplication& product) {
  const int64_t m = product.m;
  const int64_t n = product.n;
  const int64_t threads =
      std::min(free_threads(), std::max(m, simd::lanes) * padded(n) * product.k / multiplications_per_thread);
  if (threads <= 1) return multiply_on_this_thread(product);
  const Shares shares = best_shares(product, threads);
  const int64_t down = pieces_of(m, shares.rows);
  const int64_t across = pieces_of(n, shares.columns);
  const int64_t deep = pieces_of(product.k, shares.depth);
  const at::Tensor parts = deep > 1 ? host_tensor({deep, m, n}) : at::Tensor();
  on_workers(down * across * deep, [&](int64_t worker) {
    const auto range = [](int64_t index, int64_t share, int64_t count) {
      return Range{index * share, std::min(share, count - index * share)};
    };
    const int64_t layer = worker / (down * across);
    Multiplication own = product;
    if (deep > 1) {
      own.c = {values_of(parts) + layer * m * n, n};
      own.accumulate = false;
      if (layer > 0) own.bias = {};
    }
    Blocks(own, range(worker / across % down, shares.rows, m), range(worker % across, shares.columns, n),
           range(layer, shares.depth, product.k))
        .multiply();
  });
  if (deep == 1) return;
  in_parallel(m, deep * n, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      const simd::Matrix layers{values_of(parts) + row * n, m * n};
      const simd::Values to = product.c.from(row, 0).values;
      simd::add_rows(layers.from(1, 0), deep - 1, n, layers.values.floats());
      product.accumulate ? simd::add_scaled(layers.values.floats(), to.floats(), n, 1)
                         : simd::copy(layers.values, to, n);
    }
  });
}

at::Tensor with_unit_stride(const at::Tensor& matrices) {
  const auto is_contiguous = [&](int64_t dim) { return matrices.stride(dim) == 1 || matrices.size(dim) == 1; };
  return is_contiguous(-1) || is_contiguous(-2) ? matrices : matrices.contiguous();
}

simd::Matrix matrix_of(const at::Tensor& matrices) {
  if (matrices.stride(-1) == 1 || matrices.size(-1) == 1) return {values_of(matrices), matrices.stride(-2), 1};
  return {values_of(matrices), 1, matrices.stride(-1)};
}

bool leaves_products_to_libtorch(at::ScalarType dtype) { return dtype == at::kBFloat16 && simd::has_matrix_unit(); }

}  // namespace kindling::detail::kernels
