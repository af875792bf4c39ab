// Field numbers are those of ONNX's onnx.proto.
#include <kindling/models/detail/onnx/file.hpp>

#include <algorithm>

#include <kindling/engine/io/detail/proto.hpp>

namespace kindling::detail::onnx {
namespace {

constexpr const char* machine_learning_domain = "ai.onnx.ml";

bool is_label_encoder(const Node& node) { return node.type == "LabelEncoder"; }

// Each adds the value to an attribute, and returns ONNX's number for its type.
struct AttributeWriter {
  int operator()(float value) const {
    attribute->float32(2, value);
    return 1;
  }
  int operator()(int64_t value) const {
    attribute->integer(3, value);
    return 2;
  }
  int operator()(const std::string& value) const {
    attribute->text(4, value);
    return 3;
  }
  int operator()(const Integers& values) const {
    for (const int64_t value : values) attribute->integer(8, value);
    return 7;
  }
  int operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) attribute->text(9, value);
    return 8;
  }

  Proto* attribute;
};

Proto node_message(const Node& node) {
  Proto message;
  for (const std::string& input : node.inputs) message.text(1, input);
  message.text(2, node.output).text(4, node.type);
  for (const auto& [name, value] : node.attributes) {
    Proto attribute;
    const int type = std::visit(AttributeWriter{&attribute.text(1, name)}, value);
    message.message(5, attribute.integer(20, type));
  }
  if (is_label_encoder(node)) message.text(7, machine_learning_domain);
  return message;
}

Proto weight_message(const FileTensor& weight) {
  Proto message;
  for (const int64_t size : weight.shape) message.integer(1, size);
  message.integer(2, weight.type).text(8, weight.name).text(9, weight.bytes);
  return message;
}

Proto port_message(const FileTensor& port) {
  Proto shape;
  shape.message(1, Proto().text(2, "batch"));
  for (const int64_t size : port.shape)
    shape.message(1, size == free_length ? Proto().text(2, "length") : Proto().integer(1, size));
  const Proto tensor_type = Proto().integer(1, port.type).message(2, shape);
  return Proto().text(1, port.name).message(2, Proto().message(1, tensor_type));
}

}  // namespace

std::string encode(const FileContent& content) {
  Proto graph;
  for (const Node& node : content.nodes) graph.message(1, node_message(node));
  graph.text(2, "model");
  for (const FileTensor& weight : content.weights) graph.message(5, weight_message(weight));
  for (const FileTensor& input : content.inputs) graph.message(11, port_message(input));
  for (const FileTensor& output : content.outputs) graph.message(12, port_message(output));

  constexpr int ir_version = 8;
  Proto model;
  model.integer(1, ir_version).text(2, "kindling").text(3, content.producer_version).message(7, graph);
  model.message(8, Proto().text(1, "").integer(2, 18));
  // Some runtimes lack this domain, so it is not named for nothing.
  if (std::ranges::any_of(content.nodes, is_label_encoder))
    model.message(8, Proto().text(1, machine_learning_domain).integer(2, 3));
  for (const auto& [key, value] : content.metadata) model.message(14, Proto().text(1, key).text(2, value));
  return std::move(model.bytes);
}

}  // namespace kindling::detail::onnx
