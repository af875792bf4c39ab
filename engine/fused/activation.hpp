#pragma once

namespace kindling {

enum class Activation { relu, tanh, sigmoid, gelu };

}  // namespace kindling
