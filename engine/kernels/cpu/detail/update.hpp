#pragma once

#include <vector>

#include <kindling/engine/kernels/detail/update_rule.hpp>

namespace kindling::detail::kernels {

/// The operator that takes an optimizer's step in one pass over float32 tensors, which are dense and laid out alike.
/// `moments` has the first moment of all parameters, then the second, and so on. Nothing changes if `skip` is 1.
inline constexpr const char* update_schema =
    "kindling::update(Tensor(a!)[] weights, Tensor[] gradients, Tensor(b!)[] moments, Tensor[] steps, Tensor lr, "
    "Tensor? skip, float weight_decay, float[] settings) -> ()";

/// The settings as that operator takes them, and back.
[[nodiscard]] inline std::vector<double> as_numbers(const RuleSettings& settings) {
  const auto number = [](auto flag) { return static_cast<double>(flag); };
  return {number(settings.kind),
          number(settings.decouples_weight_decay),
          settings.first_beta,
          settings.second_beta,
          settings.eps,
          settings.momentum,
          number(settings.nesterov),
          settings.lr_decay,
          number(settings.rectifies),
          number(settings.centered)};
}

[[nodiscard]] inline RuleSettings as_settings(const std::vector<double>& numbers) {
  return {static_cast<UpdateRule::Kind>(numbers.at(0)),
          numbers.at(1) != 0,
          numbers.at(2),
          numbers.at(3),
          numbers.at(4),
          numbers.at(5),
          numbers.at(6) != 0,
          numbers.at(7),
          numbers.at(8) != 0,
          numbers.at(9) != 0};
}

}  // namespace kindling::detail::kernels
