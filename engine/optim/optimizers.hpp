// The bundled optimizers. Their arithmetic and their defaults are those of Python's `torch.optim`, except that Lion
// follows its paper, and that L-BFGS searches its step length by default.
#pragma once

#include <kindling/engine/optim/adagrad.hpp>
#include <kindling/engine/optim/adam.hpp>
#include <kindling/engine/optim/lbfgs.hpp>
#include <kindling/engine/optim/lion.hpp>
#include <kindling/engine/optim/muon.hpp>
#include <kindling/engine/optim/radam.hpp>
#include <kindling/engine/optim/rms_prop.hpp>
#include <kindling/engine/optim/sgd.hpp>
