// The bundled optimizers. Their arithmetic and their defaults are those of Python's `torch.optim`.
#pragma once

#include <kindling/engine/optim/adagrad.hpp>
#include <kindling/engine/optim/adam.hpp>
#include <kindling/engine/optim/sgd.hpp>
