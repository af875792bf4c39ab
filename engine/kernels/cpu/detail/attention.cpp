// Scaled dot-product attention. It takes a block of one head's queries at a time, and the backward pass computes their
// weights again. So its memory is linear in the length.
#include <cmath>
#include <limits>

#include <ATen/ExpandUtils.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_safe_softmax.h>
#include <ATen/ops/ones.h>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/dropout.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>
#include <kindling/engine/kernels/simd/detail/softmax.hpp>

namespace kindling::detail::kernels {
namespace {

// All tensors are [batch, heads, length, width], with contiguous rows. Keys and values may have fewer heads.
struct Attention {
  Tensor query;
  Tensor key;
  Tensor value;
  /// Optional, and expanded to the shape of the scores.
  Tensor mask;
  /// Undefined without dropout.
  Tensor seed;
  double probability;
  bool is_causal;
  double scale;

  static Attention of(const Call& call) {
    return {call.tensor(0), call.tensor(1),     call.tensor(2),   call.tensor(3),
            call.tensor(4), call[5].toDouble(), call[6].toBool(), call[7].toDouble()};
  }

  [[nodiscard]] int64_t heads() const { return query.size(1); }
  [[nodiscard]] int64_t group() const { return heads() / key.size(1); }
  [[nodiscard]] int64_t queries() const { return query.size(2); }
  [[nodiscard]] int64_t keys() const { return key.size(2); }
  [[nodiscard]] int64_t block_rows() const { return queries() <= 128 ? queries() : 96; }
  [[nodiscard]] int64_t cost_of_head() const { return queries() * keys() * 4; }
};

// Heads are numbered through the whole batch.
int64_t offset_of_head(const Tensor& heads, int64_t index) {
  return index / heads.size(1) * heads.stride(0) + index % heads.size(1) * heads.stride(1);
}

simd::Matrix head_of(const Tensor& heads, int64_t index) {
  return {values_of(heads) + offset_of_head(heads, index), heads.stride(2)};
}

// Some queries of one head, with their weights.
class QueryBlock {
 public:
  QueryBlock(const Attention& attention, int64_t head, int64_t first)
      : attention_(attention),
        head_(head),
        first_(first),
        rows_(std::min(attention.block_rows(), attention.queries() - first)),
        key_(head_of(attention.key, head / attention.group())),
        value_(head_of(attention.value, head / attention.group())),
        dropout_(dropout_of(attention.seed, attention.probability)) {
    const simd::Mask mask = own_mask();
    columns_ = seen_columns(mask);
    thread_local Scratch scratch;
    const int64_t stride = simd::padded(columns_);
    weights_ = {{scratch.floats(2 * rows_ * stride)}, stride};
    spare_ = weights_.from(rows_, 0);
    product(rows_of(attention.query), key_.transposed(), weights_, {rows_, columns_, attention.query.size(3)});
    simd::softmax(as_scores(weights_, attention.scale), mask);
  }

  void write_output(const Tensor& output) const {
    product(after_dropout(weights_, weights_), value_, rows_of(output), {rows_, output.size(3), columns_});
  }

  /// It adds to the gradients of the keys and the values, which are float32. `of_mask` is optional.
  void write_gradients(const Tensor& gradient, const Tensor& of_query, const simd::Matrix& of_key,
                       const simd::Matrix& of_value, const Tensor& of_mask) const {
    const int64_t width = of_query.size(3);
    const int64_t value_width = gradient.size(3);
    product(after_dropout(weights_, spare_).transposed(), rows_of(gradient), of_value, {columns_, value_width, rows_},
            true);
    product(rows_of(gradient), value_.transposed(), spare_, {rows_, columns_, value_width});
    simd::softmax_backward(as_scores(after_dropout(spare_, spare_), attention_.scale), weights_.values.floats());
    product(spare_, key_, rows_of(of_query), {rows_, width, columns_});
    product(spare_.transposed(), rows_of(attention_.query), of_key, {columns_, width, rows_}, true);
    for (int64_t row = 0; of_mask.defined() && row < rows_; ++row) {
      float* const to = rows_of(of_mask).from(row, 0).values.floats();
      simd::scale(spare_.from(row, 0).values.floats(), to, columns_, static_cast<float>(1 / attention_.scale));
      std::fill(to + columns_, to + attention_.keys(), 0.0F);
    }
  }

 private:
  [[nodiscard]] simd::Matrix rows_of(const Tensor& heads) const { return head_of(heads, head_).from(first_, 0); }

  [[nodiscard]] simd::Scores as_scores(const simd::Matrix& matrix, double scale) const {
    return {matrix.values.floats(), rows_, columns_, matrix.row_stride, static_cast<float>(scale)};
  }

  [[nodiscard]] simd::Mask own_mask() const {
    simd::Mask own{.visible = attention_.is_causal ? first_ + 1 : attention_.keys()};
    const Tensor& mask = attention_.mask;
    if (!mask.defined()) return own;
    own.stride = mask.stride(2);
    if (mask.scalar_type() == at::kBool) {
      own.allowed = mask.const_data_ptr<bool>() + offset_of_head(mask, head_) + first_ * own.stride;
    } else {
      own.added = rows_of(mask).values;
    }
    return own;
  }

  // The keys after the last one that any query may see are left out. They are padding, or lie in the future.
  [[nodiscard]] int64_t seen_columns(const simd::Mask& mask) const {
    const int64_t most = std::min(attention_.keys(), mask.visible + rows_ - 1);
    if (mask.allowed == nullptr) return most;
    int64_t seen = 1;
    for (int64_t row = rows_ - 1; row >= 0; --row) {
      int64_t end = most;
      while (end > seen && !mask.allowed[row * mask.stride + end - 1]) --end;
      seen = end;
    }
    return seen;
  }

  [[nodiscard]] simd::Matrix after_dropout(const simd::Matrix& from, const simd::Matrix& to) const {
    if (dropout_.probability == 0) return from;
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t position = (head_ * attention_.queries() + first_ + row) * attention_.keys();
      simd::drop(dropout_, position, from.from(row, 0).values, to.from(row, 0).values, from.row_stride);
    }
    return to;
  }

  void product(const simd::Matrix& a, const simd::Matrix& b, const simd::Matrix& c, std::array<int64_t, 3> sizes,
               bool accumulate = false) const {
    multiply_on_this_thread({{a}, {b}, c, sizes[0], sizes[1], sizes[2], key_.values.is_narrow(), {}, accumulate});
  }

  const Attention& attention_;
  int64_t head_;
  int64_t first_;
  int64_t rows_;
  int64_t columns_ = 0;
  simd::Matrix key_;
  simd::Matrix value_;
  simd::Dropout dropout_;
  simd::Matrix weights_;
  simd::Matrix spare_;
};

// As in LibTorch, a contiguous query gives a contiguous result. Any other gives [batch, length, heads, width] in
// memory.
Tensor result_for_heads(Call& call, const Tensor& like, int64_t width) {
  const int64_t heads = like.size(1);
  const int64_t length = like.size(2);
  if (like.is_contiguous()) return call.result({like.size(0), heads, length, width}, like.scalar_type());
  return call.strided_result({like.size(0), heads, length, width}, {length * heads * width, width, heads * width, 1},
                             like.scalar_type());
}

Kernel attention_forward(Call& call) {
  const auto attention = Attention::of(call);
  return [=, output = result_for_heads(call, attention.query, attention.value.size(3))] {
    in_parallel(output.size(0) * attention.heads(), attention.cost_of_head(), [&](int64_t first, int64_t end) {
      for (int64_t head = first; head < end; ++head) {
        for (int64_t row = 0; row < attention.queries(); row += attention.block_rows())
          QueryBlock(attention, head, row).write_output(output);
      }
    });
  };
}

// The heads that share their keys go to one thread.
Kernel attention_backward(Call& call) {
  const auto attention = Attention::of(call);
  Tensors results;
  for (const Tensor& each : {attention.query, attention.key, attention.value})
    results.push_back(result_for_heads(call, each, each.size(3)));
  results.push_back(call[9].toBool() ? call.result(attention.mask.sizes(), at::kFloat) : call.result_is({}));
  return [=, gradient = call.tensor(8)] {
    const Tensor given = gradient.stride(3) == 1 ? gradient : gradient.contiguous();
    const int64_t group = attention.group();
    const int64_t key_width = attention.key.size(3);
    const int64_t width = key_width + attention.value.size(3);
    in_parallel(given.size(0) * attention.key.size(1), group * attention.cost_of_head(),
                [&](int64_t first, int64_t end) {
                  thread_local Scratch scratch;
                  const simd::Matrix sums{{scratch.floats(attention.keys() * width)}, width};
                  for (int64_t shared = first; shared < end; ++shared) {
                    std::fill_n(sums.values.floats(), attention.keys() * width, 0.0F);
                    for (int64_t head = shared * group; head < (shared + 1) * group; ++head) {
                      for (int64_t row = 0; row < attention.queries(); row += attention.block_rows())
                        QueryBlock(attention, head, row)
                            .write_gradients(given, results[0], sums, sums.from(0, key_width), results[3]);
                    }
                    const simd::Matrix of_key = head_of(results[1], shared);
                    const simd::Matrix of_value = head_of(results[2], shared);
                    for (int64_t row = 0; row < attention.keys(); ++row) {
                      simd::copy(sums.from(row, 0).values, of_key.from(row, 0).values, key_width);
                      simd::copy(sums.from(row, key_width).values, of_value.from(row, 0).values, width - key_width);
                    }
                  }
                });
  };
}

Tensor plain_attention(const Attention& given) {
  const auto repeated = [&](const Tensor& heads) { return heads.repeat_interleave(given.group(), 1); };
  constexpr double masked = -std::numeric_limits<double>::infinity();
  Tensor scores = given.query.matmul(repeated(given.key).transpose(2, 3)).mul(given.scale);
  if (given.mask.defined()) {
    scores = given.mask.scalar_type() == at::kBool ? scores.masked_fill(given.mask.logical_not(), masked)
                                                   : scores.add(given.mask).to(scores.scalar_type());
  }
  if (given.is_causal)
    scores = scores.masked_fill(at::ones({given.queries(), given.keys()}, at::kBool).triu(1), masked);
  const Tensor weights = at::_safe_softmax(scores, -1);
  return (given.seed.defined() ? dropped(weights, given.seed, given.probability) : weights)
      .matmul(repeated(given.value));
}

bool can_attend(const Attention& given, bool allows_groups) {
  const auto is_heads = [&](const Tensor& each) {
    return is_plain(each, given.query.scalar_type()) && each.dim() == 4 && each.size(0) == given.query.size(0);
  };
  if (!is_heads(given.query) || !is_heads(given.key) || !is_heads(given.value) ||
      given.key.size(3) != given.query.size(3) || given.key.sizes().slice(0, 3) != given.value.sizes().slice(0, 3) ||
      given.heads() % given.key.size(1) != 0 || (given.group() > 1 && !allows_groups) ||
      !(given.probability >= 0 && given.probability < 1) || given.scale == 0)
    return false;
  const Tensor& mask = given.mask;
  return !mask.defined() ||
         (!given.is_causal && (is_plain(mask) || (mask.is_cpu() && mask.scalar_type() == at::kBool)) &&
          mask.dim() > 0 && mask.size(-1) == given.keys() &&
          at::is_expandable_to(mask.sizes(), {given.query.size(0), given.heads(), given.queries(), given.keys()}));
}

// Autocast converts the arguments, and calls the operator again.
Tensor whole_attention(const Call& call) {
  const Tensor query = call.tensor(0);
  if (autocast_type() || query.dim() != 4) return {};
  Attention given{
      query, call.tensor(1),     call.tensor(2),   call.tensor(3),
      {},    call[4].toDouble(), call[5].toBool(), call[6].toOptional<double>().value_or(1 / std::sqrt(query.size(3)))};
  if (!can_attend(given, call[7].toBool())) return {};
  for (Tensor* each : {&given.query, &given.key, &given.value, &given.mask}) {
    if (each->defined() && each->stride(-1) != 1) *each = each->contiguous();
  }
  // LibTorch keeps a copy of such a mask for the backward pass, so a model may go on to change it.
  if (given.mask.defined() && given.mask.scalar_type() == at::kBool && at::GradMode::is_enabled()) {
    for (int64_t dim = 0; dim + 1 < given.mask.dim(); ++dim) {
      if (given.mask.stride(dim) == 0) given.mask = given.mask.narrow(dim, 0, 1);
    }
    given.mask = given.mask.clone(at::MemoryFormat::Contiguous);
  }
  if (given.probability > 0) given.seed = new_seed();

  const auto with = [probability = given.probability, is_causal = given.is_causal, scale = given.scale](
                        const Tensors& in, const Tensor& seed) {
    const Tensor mask =
        in[3].defined() ? in[3].expand({in[0].size(0), in[0].size(1), in[0].size(2), in[1].size(2)}) : in[3];
    return Attention{in[0], in[1], in[2], mask, seed, probability, is_causal, scale};
  };
  const auto arguments = [](const Attention& a) {
    return std::vector<c10::IValue>{a.query, a.key, a.value, a.mask, a.seed, a.probability, a.is_causal, a.scale};
  };
  const Tensors inputs{given.query, given.key, given.value, given.mask};
  return with_derivative(
      inputs, [&] { return Tensors{run("kindling::attention", arguments(with(inputs, given.seed)))[0], given.seed}; },
      {[=](const Tensor& gradient, const Tensors& in, const Tensors& kept) {
         std::vector<c10::IValue> all = arguments(with(in, kept[0]));
         all.insert(all.end(), {gradient, in[3].defined() && in[3].requires_grad()});
         return run("kindling::attention_backward", std::move(all));
       },
       [=](const Tensors& in, const Tensors& kept) { return plain_attention(with(in, kept[0])); }});
}

}  // namespace

Entries attention_entries() {
  return {{.name = "aten::scaled_dot_product_attention", .whole = whole_attention},
          {"kindling::attention(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? seed, float probability, "
           "bool is_causal, float scale) -> Tensor",
           attention_forward},
          {"kindling::attention_backward(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? seed, "
           "float probability, bool is_causal, float scale, Tensor gradient, bool of_mask) -> "
           "(Tensor, Tensor, Tensor, Tensor)",
           attention_backward}};
}

}  // namespace kindling::detail::kernels
