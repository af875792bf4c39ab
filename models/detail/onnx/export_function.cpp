#include <kindling/models/detail/onnx/export_function.hpp>

#include <numeric>
#include <span>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/version.hpp>
#include <kindling/models/detail/onnx/free_sizes.hpp>
#include <kindling/models/detail/onnx/tracer.hpp>

namespace kindling::detail::onnx {
namespace {

std::vector<at::Tensor> batch_of(const Function& function, const Trace& sizes) {
  std::vector<at::Tensor> batch;
  for (const Input& input : function.inputs) {
    const at::Tensor sample = sizes.length > 0 ? input.sample[0].expand({sizes.length}) : input.sample;
    Integers shape = sample.sizes().vec();
    shape.insert(shape.begin(), sizes.batch_size);
    batch.push_back(sample.expand(shape).clone(at::MemoryFormat::Contiguous));
  }
  return batch;
}

Value read_input(const Input& input, const std::string& name, Graph& graph) {
  const at::ScalarType dtype = input.sample.scalar_type();
  if (!input.codes) return Value{&graph, name, widened(dtype)}.to(dtype);
  std::vector<std::string> texts;
  Integers codes;
  for (const auto& [text, code] : *input.codes) {
    texts.push_back(text);
    codes.push_back(code);
  }
  return graph.add("LabelEncoder", {name}, at::kLong,
                   {{"keys_strings", texts}, {"values_int64s", codes}, {"default_int64", int64_t{-1}}});
}

Node label_node(const std::vector<std::string>& labels, const std::string& input, const std::string& output) {
  Integers codes(labels.size());
  std::iota(codes.begin(), codes.end(), 0);
  return {
      "LabelEncoder", {input}, output, {{"keys_int64s", codes}, {"values_strings", labels}, {"default_string", ""}}};
}

// Returns the outputs' types and shapes.
std::vector<FileTensor> trace(const Function& function, const std::vector<std::string>& input_names, Trace& result) {
  const std::vector<at::Tensor> batch = batch_of(function, result);
  const int64_t size = result.batch_size;
  Graph& graph = result.graph;
  Tracer tracer(graph);
  for (size_t i = 0; i < batch.size(); ++i)
    tracer.bind(batch[i], read_input(function.inputs[i], input_names[i], graph));
  std::vector<FileTensor> outputs;
  for (const auto& [name, tensor] : function.run(batch)) {
    if (tensor.dim() == 0 || tensor.size(0) != size)
      throw InputError("the output \"", name, "\" needs a row per sample, but for ", size, " it has shape ",
                       tensor.sizes());
    const at::ScalarType dtype = widened(tensor.scalar_type());
    const std::string value = tracer.output(tensor).to(dtype).name;
    const bool is_text = outputs.empty() && !function.labels.empty();
    graph.nodes.push_back(is_text ? label_node(function.labels, value, name) : Node{"Identity", {value}, name});
    outputs.push_back({name, is_text ? string_type : element_type(dtype), tensor.sizes().slice(1).vec()});
  }
  graph.keep_only(names_of(outputs));
  return outputs;
}

// The weights' bytes stay in the graph.
std::vector<FileTensor> weights_of(Graph& graph) {
  constexpr size_t max_bytes = 2'000'000'000;  // Protobuf's limit is 2 GiB, with the nodes.
  size_t bytes = 0;
  std::vector<FileTensor> weights;
  for (auto& [name, tensor] : graph.constants) {
    bytes += tensor.nbytes();
    if (bytes > max_bytes) throw InputError("the model has more than the 2 GB of weights that an ONNX file can hold");
    tensor = tensor.cpu().contiguous();
    weights.push_back({name,
                       element_type(tensor.scalar_type()),
                       tensor.sizes().vec(),
                       {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()}});
  }
  return weights;
}

}  // namespace

void export_function(const Function& function, const std::filesystem::path& path) {
  const at::NoGradGuard no_grad;
  std::vector<Trace> traces = traces_for(function.longest);
  // A first run is not traced, as a model may set itself up in it.
  const NamedTensors outputs = function.run(batch_of(function, traces.front()));
  std::vector<std::string> input_names = names_of(function.inputs);
  for (std::string& name : input_names) name += outputs.contains(name) ? "_input" : "";

  FileContent content{build_info().version, function.metadata};
  content.outputs = trace(function, input_names, traces.front());
  const Graph& first = traces.front().graph;
  for (Trace& other : std::span(traces).subspan(1)) {
    const std::vector<FileTensor> found = trace(function, input_names, other);
    for (size_t i = 0; i < found.size(); ++i) {
      Integers& shape = content.outputs.at(i).shape;
      for (size_t d = 0; d < shape.size(); ++d) shape[d] = shape[d] == found[i].shape.at(d) ? shape[d] : free_length;
    }
    for (auto& [name, tensor] : other.graph.constants) {  // So that the weights are in memory once.
      if (const auto twin = first.constants.find(name);
          twin != first.constants.end() && has_same_values(twin->second, tensor))
        tensor = twin->second;
    }
  }
  for (size_t i = 0; i < input_names.size(); ++i) {
    const Input& input = function.inputs[i];
    if (!first.reads(input_names[i])) continue;
    content.inputs.push_back({input_names[i],
                              input.codes ? string_type : element_type(widened(input.sample.scalar_type())),
                              function.longest > 0 ? Integers{free_length} : input.sample.sizes().vec()});
    if (!input.description.empty()) content.metadata["input " + input_names[i]] = input.description;
  }
  if (content.inputs.empty())
    throw InputError("the model cannot be exported to ONNX: no operator leads from its input to its output");

  Graph graph = with_free_sizes(traces, content.inputs.front().name);
  graph.keep_only(names_of(content.outputs));
  content.weights = weights_of(graph);
  content.nodes = std::move(graph.nodes);
  write_file(path, encode(content));
}

}  // namespace kindling::detail::onnx
