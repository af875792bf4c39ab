#pragma once

#include <iostream>

#include <torch/torch.h>

#include <kindling/kindling.hpp>

// What the manual's snippets take for granted. They are compiled and not linked.
namespace context {

namespace kd = kindling;

extern char** argv;
extern at::Device device;
extern at::Tensor inputs, labels, picture, pixels;
extern torch::nn::Linear model;
extern kd::Adam optimizer;
extern kd::Batch batch;
extern kd::Engine trainer;
extern kd::ImageFolder images;
extern kd::Loader loader;
kd::Output step(const kd::Batch& given);

}  // namespace context
