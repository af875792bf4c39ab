#pragma once

// All of the library. It includes nothing of torch::nn or torch::optim, so add those that you use.
#include <kindling/engine/data/fashion_mnist.hpp>
#include <kindling/engine/data/idx.hpp>
#include <kindling/engine/data/loader.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/data/synthetic.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/host.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/engine/monitor.hpp>
#include <kindling/engine/optim/clipping.hpp>
#include <kindling/engine/optim/optimizers.hpp>
#include <kindling/engine/optim/schedule.hpp>
#include <kindling/engine/optim/update.hpp>
#include <kindling/engine/steps.hpp>
#include <kindling/handlers/json_lines.hpp>
#include <kindling/handlers/logger.hpp>
#include <kindling/handlers/progress.hpp>
#include <kindling/handlers/validation.hpp>
#include <kindling/metrics/accuracy.hpp>
#include <kindling/metrics/average.hpp>
#include <kindling/metrics/regression.hpp>
#include <kindling/models/cnn.hpp>
#include <kindling/models/mlp.hpp>
