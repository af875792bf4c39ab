#include <kindling/engine/kernels/cpu/detail/derivative.hpp>

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail::kernels {
namespace {

using torch::autograd::AutogradContext;

constexpr size_t most_inputs = 4;

struct HeldDerivative final : torch::CustomClassHolder {
  explicit HeldDerivative(Derivative given) : derivative(std::move(given)) {}
  Derivative derivative;
};

// Each input gets a view of its own, so that one which is given twice, or leads to another, is not counted twice.
Tensors differentiable_gradients(const Derivative& derivative, const Tensor& gradient, Tensors inputs,
                                 const Tensors& kept) {
  const OwnKernels plainly(false);
  const auto is_wanted = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  Tensors wanted;
  for (Tensor& input : inputs) {
    if (is_wanted(input)) input = wanted.emplace_back(input.view_as(input));
  }
  const Tensors found = torch::autograd::grad({derivative.plainly(inputs, kept)}, wanted, {gradient},
                                              /*retain_graph=*/true, /*create_graph=*/true, /*allow_unused=*/true);
  size_t next = 0;
  for (Tensor& input : inputs) input = is_wanted(input) ? found[next++] : Tensor();
  return inputs;
}

struct OwnKernel : torch::autograd::Function<OwnKernel> {
  using Input = const std::optional<Tensor>&;

  static Tensor forward(AutogradContext* context, Input a, Input b, Input c, Input d,
                        c10::function_ref<Tensors()> compute, Derivative* derivative) {
    const Tensors results = compute();
    Tensors saved{a.value_or(Tensor()), b.value_or(Tensor()), c.value_or(Tensor()), d.value_or(Tensor())};
    if (!derivative->needs_first_input) saved[0].reset();
    saved.insert(saved.end(), results.begin() + 1, results.end());
    context->save_for_backward(std::move(saved));
    context->saved_data["derivative"] =
        c10::IValue::make_capsule(c10::make_intrusive<HeldDerivative>(std::move(*derivative)));
    return results[0];
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const Tensors inputs(saved.begin(), saved.begin() + most_inputs);
    const Tensors kept(saved.begin() + most_inputs, saved.end());
    const auto held = context->saved_data["derivative"].toCapsule();
    const Derivative& derivative = static_cast<const HeldDerivative&>(*held).derivative;
    Tensors results = at::GradMode::is_enabled() && derivative.plainly
                          ? differentiable_gradients(derivative, gradients[0], inputs, kept)
                          : derivative.backward(gradients[0], inputs, kept);
    results.resize(most_inputs + 2);
    return results;
  }
};

}  // namespace

Tensor with_derivative(Tensors inputs, c10::function_ref<Tensors()> forward, Derivative derivative) {
  const auto requires_grad = [](const Tensor& each) { return each.defined() && each.requires_grad(); };
  // Below autograd, as in a replay, nothing is recorded.
  const bool is_recorded = at::GradMode::is_enabled() && std::ranges::any_of(inputs, requires_grad) &&
                           !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality);
  if (!is_recorded) return forward()[0];
  inputs.resize(most_inputs);
  const auto input = [&](size_t i) { return inputs[i].defined() ? std::optional(inputs[i]) : std::nullopt; };
  return OwnKernel::apply(input(0), input(1), input(2), input(3), forward, &derivative);
}

std::optional<at::ScalarType> autocast_type(at::DeviceType device) {
  const bool is_on = at::autocast::is_autocast_available(device) && at::autocast::is_autocast_enabled(device);
  return is_on ? std::optional(at::autocast::get_autocast_dtype(device)) : std::nullopt;
}

}  // namespace kindling::detail::kernels
