#include <kindling/engine/io/safetensors.hpp>

#include <ATen/ops/ones.h>

#include "harness.hpp"

std::vector<std::string> fuzz::seeds() {
  using kindling::encode_safetensors;
  std::vector<std::string> files{encode_safetensors({}), encode_safetensors({.metadata = {{"a", "é\n"}, {"b", ""}}})};
  for (const auto dtype : {at::kBool, at::kByte, at::kShort, at::kLong, at::kHalf, at::kBFloat16, at::kFloat}) {
    files.push_back(encode_safetensors({.tensors = {{"matrix", at::ones({2, 3}, dtype)},
                                                    {"scalar", at::ones({}, dtype)},
                                                    {"empty", at::ones({0, 100'000, 100'000}, dtype)}}}));
  }
  return files;
}

void fuzz::read(std::string_view bytes) { static_cast<void>(kindling::decode_safetensors(bytes)); }
