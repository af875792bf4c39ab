#pragma once

namespace kindling {

enum class Activation { relu, tanh, sigmoid, gelu, silu };

}  // namespace kindling
