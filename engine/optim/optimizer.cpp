#include <kindling/engine/optim/optimizer.hpp>

#include <cmath>

#include <kindling/engine/optim/detail/sparse.hpp>

namespace kindling {

void Optimizer::zero_grad() const {
  for (const auto& parameter : parameters()) parameter.tensor.mutable_grad().reset();
}

std::vector<at::Tensor> Optimizer::gradients() const {
  std::vector<at::Tensor> result;
  result.reserve(parameters().size());
  for (const auto& parameter : parameters()) {
    at::Tensor& gradient = parameter.tensor.mutable_grad();
    if (!gradient.defined()) continue;
    if (gradient.is_sparse()) gradient = detail::with_rows_summed(gradient);
    result.push_back(gradient.is_sparse() ? gradient._values() : gradient);
  }
  return result;
}

void Optimizer::set_lr(double lr, size_t group) {
  if (!(lr >= 0 && std::isfinite(lr))) throw InputError("a learning rate must be finite and not negative, not ", lr);
  if (group >= groups()) throw InputError("there is no parameter group ", group, "; the optimizer has ", groups());
  set_group_lr(group, lr);
}

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < groups(); ++group) set_lr(lr, group);
}

}  // namespace kindling
