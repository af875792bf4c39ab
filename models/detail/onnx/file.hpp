#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kindling::detail::onnx {

using Integers = std::vector<int64_t>;
using Attributes = std::map<std::string, std::variant<int64_t, float, std::string, Integers, std::vector<std::string>>>;

/// ONNX's number for the element type of text.
inline constexpr int string_type = 8;

/// In the shape of an input or an output: the length of the sequences.
inline constexpr int64_t free_length = -1;

/// An operator of ONNX's set 18, or a LabelEncoder. An empty input is an optional one that is left out.
struct Node {
  std::string type;
  std::vector<std::string> inputs;
  std::string output;
  Attributes attributes{};

  bool operator==(const Node&) const = default;
};

/// A weight, or an input or output of the graph. Those have no bytes, and their shape leaves out the batch size.
struct FileTensor {
  std::string name;
  int type = 0;
  Integers shape{};
  std::string_view bytes{};
};

struct FileContent {
  std::string producer_version;
  std::map<std::string, std::string> metadata;
  std::vector<FileTensor> inputs{};
  std::vector<FileTensor> outputs{};
  std::vector<FileTensor> weights{};
  std::vector<Node> nodes{};
};

/// The bytes of the file.
std::string encode(const FileContent& content);

}  // namespace kindling::detail::onnx
