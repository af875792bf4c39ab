#include <kindling/models/detail/onnx/file.hpp>

#include <model.pb.h>

namespace kindling::detail::onnx {
namespace {

struct AttributeWriter {
  void operator()(int64_t value) const { typed(proto::AttributeProto::INT).set_i(value); }
  void operator()(float value) const { typed(proto::AttributeProto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { typed(proto::AttributeProto::STRING).set_s(value); }
  void operator()(const Integers& values) const {
    typed(proto::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    typed(proto::AttributeProto::STRINGS).mutable_strings()->Add(values.begin(), values.end());
  }

  [[nodiscard]] proto::AttributeProto& typed(proto::AttributeProto::Type type) const {
    attribute->set_type(type);
    return *attribute;
  }

  proto::AttributeProto* attribute;
};

constexpr const char* machine_learning_domain = "ai.onnx.ml";

void write_node(const Node& node, proto::NodeProto& written) {
  written.set_op_type(node.type);
  if (node.type == "LabelEncoder") written.set_domain(machine_learning_domain);
  written.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
  written.add_output(node.output);
  for (const auto& [name, value] : node.attributes) {
    proto::AttributeProto* attribute = written.add_attribute();
    attribute->set_name(name);
    std::visit(AttributeWriter{attribute}, value);
  }
}

void write_weight(const FileTensor& weight, proto::TensorProto& written) {
  written.set_name(weight.name);
  written.set_data_type(weight.type);
  written.mutable_dims()->Add(weight.shape.begin(), weight.shape.end());
  written.mutable_raw_data()->assign(weight.bytes);
}

void write_port(const FileTensor& port, proto::ValueInfoProto& written) {
  written.set_name(port.name);
  auto* type = written.mutable_type()->mutable_tensor_type();
  type->set_elem_type(port.type);
  type->mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t size : port.shape) type->mutable_shape()->add_dim()->set_dim_value(size);
}

}  // namespace

std::string encode(const FileContent& content) {
  proto::ModelProto model;
  model.set_ir_version(8);
  model.set_producer_name("kindling");
  model.set_producer_version(content.producer_version);
  const auto import = [&](const char* domain, int64_t version) {
    auto* set = model.add_opset_import();
    set->set_domain(domain);
    set->set_version(version);
  };
  import("", 18);
  for (const auto& [key, value] : content.metadata) {
    auto* property = model.add_metadata_props();
    property->set_key(key);
    property->set_value(value);
  }

  proto::GraphProto& graph = *model.mutable_graph();
  graph.set_name("model");
  bool has_labels = false;
  for (const Node& node : content.nodes) {
    proto::NodeProto& written = *graph.add_node();
    write_node(node, written);
    has_labels = has_labels || written.has_domain();
  }
  if (has_labels)
    import(machine_learning_domain, 3);  // Some runtimes lack that domain, so it is not named for nothing.
  for (const FileTensor& weight : content.weights) write_weight(weight, *graph.add_initializer());
  for (const FileTensor& input : content.inputs) write_port(input, *graph.add_input());
  for (const FileTensor& output : content.outputs) write_port(output, *graph.add_output());
  return model.SerializeAsString();
}

}  // namespace kindling::detail::onnx
