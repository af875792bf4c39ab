// Cross-entropy over many classes: its log-softmax, or all of it together with the linear layer that gives its logits.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/fusions.hpp>
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/softmax.hpp>

namespace kindling::detail::kernels {
namespace {

// The logits of one piece of rows.
constexpr int64_t most_logits = 1 << 25;

bool are_labels(const Tensor& labels, const Tensor& rows) {
  return labels.scalar_type() == at::kLong && labels.dim() == 1 && labels.size(0) == rows.size(0) &&
         labels.device() == rows.device();
}

bool has_long_rows(const Tensor& logits, int64_t dim) {
  return is_plain(logits, at::kFloat) && logits.dim() > 0 && (dim == -1 || dim == logits.dim() - 1) &&
         logits.size(-1) >= simd::fewest_classes;
}

// Calls `work` with the offset of each row.
void for_each_row(const Tensor& logits, c10::function_ref<void(int64_t)> work) {
  const int64_t classes = logits.size(-1);
  in_parallel(logits.numel() / classes, 4 * classes, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) work(row * classes);
  });
}

Kernel log_softmax_forward(Call& call) {
  const Tensor logits = call.tensor(0);
  if (!has_long_rows(logits, call[1].toInt()) || call[2].toBool()) return {};
  return [=, output = call.result(logits.sizes(), at::kFloat)] {
    const Tensor dense = logits.contiguous();
    for_each_row(dense,
                 [&](int64_t at) { simd::log_softmax(floats_of(dense) + at, floats_of(output) + at, dense.size(-1)); });
  };
}

Kernel log_softmax_backward(Call& call) {
  const Tensor gradient = call.tensor(0);
  const Tensor output = call.tensor(1);
  if (!has_long_rows(output, call[2].toInt()) || !output.is_contiguous() || !is_plain(gradient, at::kFloat) ||
      gradient.sizes() != output.sizes() || call[3].toScalarType() != at::kFloat)
    return {};
  return [=, result = call.result(output.sizes(), at::kFloat)] {
    const Tensor given = gradient.contiguous();
    for_each_row(output, [&](int64_t at) {
      simd::log_softmax_backward(floats_of(given) + at, floats_of(output) + at, floats_of(result) + at,
                                 output.size(-1));
    });
  };
}

// The logits are plain, and each label is among their classes.
Kernel cross_entropy_of_rows(Call& call) {
  return [logits = call.tensor(0), labels = call.tensor(1), losses = call.result(call.tensor(1).sizes(), at::kFloat)] {
    const Tensor dense = logits.contiguous();
    const int64_t classes = dense.size(1);
    for_each_row(dense, [&, label_of = labels.accessor<const int64_t, 1>()](int64_t at) {
      floats_of(losses)[at / classes] = simd::cross_entropy(values_of(dense) + at, classes, label_of[at / classes]);
    });
  };
}

// c = a b + bias, or c += a b. The factors are rounded to `dtype`.
void write_product(const Tensor& c, const Tensor& a, const Tensor& b, const Tensor& bias, at::ScalarType dtype,
                   bool accumulate) {
  if (c.is_cpu() && !leaves_products_to_libtorch(dtype)) {
    return multiply({{matrix_of(a)},
                     {matrix_of(b)},
                     matrix_of(c),
                     c.size(0),
                     c.size(1),
                     a.size(1),
                     dtype == at::kBFloat16,
                     values_of(bias),
                     accumulate});
  }
  const Tensor product = at::linear(a.to(dtype), b.to(dtype).t(), bias.defined() ? bias.to(dtype) : bias);
  accumulate ? c.add_(product) : c.copy_(product);
}

// Returns the rows' summed loss, and turns the logits into its gradient. On the CPU, no label is ignored.
Tensor loss_and_gradient(const Tensor& logits, const Tensor& labels, int64_t ignored) {
  if (logits.is_cpu()) {
    const Tensor losses = host_tensor({logits.size(0)});
    const int64_t classes = logits.size(1);
    for_each_row(logits, [&, label_of = labels.accessor<const int64_t, 1>()](int64_t at) {
      const int64_t label = label_of[at / classes];
      TORCH_CHECK_INDEX(label >= 0 && label < classes, "Target ", label, " is out of bounds.");
      floats_of(losses)[at / classes] = simd::cross_entropy_in_place(values_of(logits) + at, classes, label);
    });
    return losses.sum();
  }
  const Tensor counts = labels.ne(ignored).unsqueeze(1);
  const Tensor places = labels.unsqueeze(1).mul(counts);
  const Tensor shares = counts.to(at::kFloat);
  const Tensor logarithms = logits.log_softmax(1, at::kFloat);
  const Tensor loss = logarithms.gather(1, places).mul(shares).sum().neg();
  logits.copy_(logarithms.exp_().mul_(shares).scatter_add_(1, places, shares.neg()));
  return loss;
}

// Gives the summed loss and its gradients at once, from a piece of the logits at a time. It runs on any device. The
// CPU leaves out the rows whose label is ignored, which a GPU could not count without making the host wait.
Kernel linear_cross_entropy_in_pieces(Call& call) {
  const Tensor loss = call.result({}, at::kFloat);
  Tensors gradients;
  for (size_t i = 0; i < 3; ++i)
    gradients.push_back(call[6].toBoolList()[i] ? call.result(call.tensor(i).sizes(), at::kFloat) : call.result_is({}));
  return [=, input = call.tensor(0), weight = call.tensor(1), bias = call.tensor(2), all_labels = call.tensor(3),
          ignored = call[4].toInt(), dtype = call[5].toScalarType()] {
    const Tensor kept = input.is_cpu() ? all_labels.ne(ignored).nonzero().squeeze(1) : Tensor();
    const Tensor rows = kept.defined() ? input.index_select(0, kept) : input;
    const Tensor labels = kept.defined() ? all_labels.index_select(0, kept) : all_labels;
    const Tensor of_rows = at::empty(rows.sizes(), loss.options());
    const int64_t count = rows.size(0);
    const int64_t classes = weight.size(0);
    const int64_t piece = simd::pieces_of(count, std::max<int64_t>(1, simd::pieces_of(count * classes, most_logits)));
    const Tensor all_logits = at::empty({piece, classes}, loss.options().dtype(dtype));
    loss.zero_();
    if (gradients[1].defined() && count == 0) gradients[1].zero_();
    if (gradients[2].defined()) gradients[2].zero_();
    for (int64_t first = 0; first < count; first += piece) {
      const auto own = [&](const Tensor& all) { return all.slice(0, first, first + piece); };
      const Tensor logits = all_logits.slice(0, 0, std::min(piece, count - first));
      write_product(logits, own(rows), weight.t(), bias, dtype, /*accumulate=*/false);
      loss.add_(loss_and_gradient(logits, own(labels), ignored));
      if (gradients[0].defined()) write_product(own(of_rows), logits, weight, {}, dtype, /*accumulate=*/false);
      if (gradients[1].defined()) write_product(gradients[1], logits.t(), own(rows), {}, dtype, first > 0);
      if (gradients[2].defined()) gradients[2].add_(logits.sum(0, /*keepdim=*/false, at::kFloat));
    }
    if (gradients[0].defined())
      kept.defined() ? gradients[0].zero_().index_copy_(0, kept, of_rows) : gradients[0].copy_(of_rows);
  };
}

// Without a loss scale, the gradients of the logits would be too small for float16.
Tensor whole_linear_cross_entropy(const Call& call) {
  const Tensor weight = call.tensor(1);
  const Tensor bias = call.tensor(2);
  const Tensor labels = call.tensor(3);
  const int64_t ignored = call[4].toInt();
  const at::ScalarType dtype = autocast_type(weight.device().type()).value_or(call.tensor(0).scalar_type());
  const auto fits = [&](const Tensor& each) {
    return (each.scalar_type() == at::kFloat || each.scalar_type() == dtype) && each.device() == weight.device() &&
           each.numel() > 0;
  };
  if ((dtype != at::kFloat && dtype != at::kBFloat16) || call.tensor(0).dim() < 2 || weight.dim() != 2) return {};
  const Tensor rows = call.tensor(0).flatten(0, -2);
  if (!fits(rows) || !fits(weight) || !weight.is_contiguous() || weight.size(1) != rows.size(1) ||
      !are_labels(labels, rows) ||
      (bias.defined() && (!fits(bias) || !bias.is_contiguous() || bias.sizes() != weight.sizes().slice(0, 1))))
    return {};

  c10::List<bool> wanted;
  for (const Tensor& each : {rows, weight, bias})
    wanted.push_back(at::GradMode::is_enabled() && each.defined() && each.requires_grad());
  const Tensor count = labels.ne(ignored).sum();
  const auto forward = [&] {
    Tensors results = run("kindling::linear_cross_entropy", {rows, weight, bias, labels, ignored, dtype, wanted});
    results.insert(results.end(), {labels, count});
    return results;
  };
  const Tensor sum = with_derivative(
      {rows, weight, bias}, forward,
      {[](const Tensor& gradient, const Tensors& /*inputs*/, const Tensors& kept) {
         Tensors results;
         // With no label at all, the mean's gradient is infinite, and the rows' are zeros.
         const Tensor factor = gradient.masked_fill(kept[4].eq(0), 0);
         for (size_t i = 0; i < 3; ++i) results.push_back(kept[i].defined() ? kept[i].mul(factor) : Tensor());
         return results;
       },
       [ignored](const Tensors& in, const Tensors& kept) {
         return linear_cross_entropy(in[0].to(in[1].scalar_type()), in[1], in[2], kept[3], ignored).mul(kept[4]);
       }});
  return sum.div(count);
}

}  // namespace

Entries cross_entropy_entries() {
  return {{"aten::_log_softmax", log_softmax_forward},
          {"aten::_log_softmax_backward_data", log_softmax_backward},
          {"kindling::cross_entropy_of_rows(Tensor logits, Tensor labels) -> Tensor", cross_entropy_of_rows},
          {.name = "kindling_fused::linear_cross_entropy", .whole = whole_linear_cross_entropy},
          {"kindling::linear_cross_entropy(Tensor input, Tensor weight, Tensor? bias, Tensor labels, int ignored, "
           "ScalarType dtype, bool[] wanted) -> (Tensor, Tensor, Tensor, Tensor)",
           linear_cross_entropy_in_pieces}};
}

}  // namespace kindling::detail::kernels
