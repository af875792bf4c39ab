#include <kindling/models/detail/exported/signature.hpp>

#include <algorithm>
#include <array>

#include <c10/util/accumulate.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail::pt2 {
namespace {

constexpr std::array<std::string_view, 5> target_names{"labels", "label", "target", "targets", "y"};

size_t count_leaves(const nlohmann::json& tree) {
  size_t leaves = 0;
  for (std::vector unread{&tree}; !unread.empty();) {
    const nlohmann::json& next = *unread.back();
    unread.pop_back();
    leaves += next.at("type").is_null() ? 1 : 0;
    for (const nlohmann::json& child : next.at("children_spec")) unread.push_back(&child);
  }
  return leaves;
}

// A name for each output, if `forward` returns a dictionary, a dataclass or a named tuple. They are the outermost keys.
std::vector<std::string> output_keys(const nlohmann::json& module, const nlohmann::json& call) {
  const nlohmann::json spec = nlohmann::json::parse(call.at("out_spec").get<std::string>());
  const nlohmann::json& context = spec.at(1).at("context");
  if (!context.is_string()) return {};
  const nlohmann::json parsed = nlohmann::json::parse(context.get<std::string>(), nullptr, /*allow_exceptions=*/false);
  const nlohmann::json* keys = parsed.is_array() && !parsed.empty() && parsed[0].is_array() ? &parsed[0] : &parsed;
  if (const auto tuples = module.find("treespec_namedtuple_fields");
      tuples != module.end() && tuples->contains(context.get<std::string>())) {
    keys = &tuples->at(context.get<std::string>()).at("field_names");
  }
  const nlohmann::json& children = spec.at(1).at("children_spec");
  if (!keys->is_array() || keys->size() != children.size()) return {};
  std::vector<std::string> names;
  for (size_t i = 0; i < children.size(); ++i) {
    const size_t leaves = count_leaves(children.at(i));
    names.insert(names.end(), leaves, leaves == 1 && keys->at(i).is_string() ? keys->at(i).get<std::string>() : "");
  }
  return names;
}

// Gives the tensor the input's dtype, and its dimensions of size 1. A target may also have been flattened.
at::Tensor fitted_to(const TensorForm& input, at::Tensor tensor, bool is_target) {
  if (!is_target && tensor.is_floating_point() && at::isIntegralType(input.dtype, /*includeBool=*/false))
    throw InputError("the input \"", input.name, "\" is ", tensor.scalar_type(), ", but the model takes integers");
  if (tensor.scalar_type() != input.dtype) tensor = tensor.to(input.dtype);
  if (tensor.dim() == std::ssize(input.dimensions) || tensor.dim() == 0 || input.dimensions.empty()) return tensor;
  std::vector<int64_t> shape{tensor.size(0)};
  for (size_t d = 1; d < input.dimensions.size(); ++d) shape.push_back(input.dimensions[d].size);
  const auto without_ones = [](std::vector<int64_t> sizes) {
    std::erase(sizes, 1);
    return sizes;
  };
  const bool fits = is_target ? c10::multiply_integers(shape) == tensor.numel()
                              : without_ones(shape) == without_ones(tensor.sizes().vec());
  return fits ? tensor.reshape(shape) : tensor;
}

}  // namespace

Signature::Signature(const nlohmann::json& model) {
  const nlohmann::json& call = model.at("graph_module").at("module_call_graph").at(0).at("signature");
  read_outputs(model.at("graph_module"), call);
  read_inputs(model, call);
}

void Signature::read_inputs(const nlohmann::json& model, const nlohmann::json& call) {
  const nlohmann::json& specs = model.at("graph_module").at("signature").at("input_specs");
  const auto is_argument = [](const nlohmann::json& spec) {
    return spec.contains("user_input") || spec.contains("constant_input");
  };
  // The graph's own names are made lower-case and unique. They are all there is for arguments that hold several
  // tensors.
  std::vector<std::string> arguments;
  if (const auto names = call.find("forward_arg_names"); names != call.end() && names->is_array()) arguments = *names;
  const bool has_names = std::ssize(arguments) == std::count_if(specs.begin(), specs.end(), is_argument);

  std::vector<TensorForm> inputs;
  for (size_t place = 0, argument = 0; place < specs.size(); ++place) {
    if (is_argument(specs.at(place))) ++argument;
    if (!specs.at(place).contains("user_input")) continue;
    const auto [kind, value] = tagged(specs.at(place).at("user_input").at("arg"));
    if (kind != "as_tensor")
      throw InputError("the model takes an input of the kind \"", kind, "\", which is no tensor");
    const std::string name = value.at("name");
    inputs.emplace_back(has_names ? arguments[argument - 1] : name,
                        model.at("graph_module").at("graph").at("tensor_values").at(name));
    places_.push_back(place);
  }
  const bool returns_loss = std::ranges::any_of(outputs_, [](const auto& each) { return each.second.name == "loss"; });
  for (size_t i = 0; returns_loss && inputs.size() > 1 && i < inputs.size(); ++i) {
    if (std::ranges::count(target_names, inputs[i].name) > 0) target_ = i;
  }
  shapes_ = {std::move(inputs), model};
}

void Signature::read_outputs(const nlohmann::json& module, const nlohmann::json& call) {
  const nlohmann::json& graph = module.at("graph");
  std::vector<std::string> keys = output_keys(module, call);
  keys.resize(graph.at("outputs").size());
  for (size_t place = 0; place < keys.size(); ++place) {
    const auto [kind, value] = tagged(graph.at("outputs").at(place));
    if (kind == "as_tensor")
      outputs_.emplace_back(place,
                            TensorForm(keys[place], graph.at("tensor_values").at(value.at("name").get<std::string>())));
  }
  // The first output that is preferred, or else the first that is possible, gets the name.
  const auto name_one = [this](const char* name, const auto& is_preferred, const auto& is_possible) {
    constexpr auto form = &std::pair<size_t, TensorForm>::second;
    auto chosen = std::ranges::find_if(outputs_, is_preferred, form);
    if (chosen == outputs_.end()) chosen = std::ranges::find_if(outputs_, is_possible, form);
    if (chosen != outputs_.end()) chosen->second.name = name;
    return chosen != outputs_.end();
  };
  const bool has_loss = name_one(
      "loss", [](const TensorForm& each) { return each.name == "loss"; },
      [](const TensorForm& each) {
        return each.name.empty() && each.dimensions.empty() && at::isFloatingType(each.dtype);
      });
  const bool has_prediction = name_one(
      "prediction", [](const TensorForm& each) { return each.name == "prediction" || each.name == "logits"; },
      [](const TensorForm& each) { return each.name != "loss" && !each.dimensions.empty(); });
  if (!has_loss && !has_prediction) throw InputError("the model returns neither a prediction nor a loss");
  for (const auto& [place, form] : outputs_) {
    if (form.name == "loss" &&
        !std::ranges::all_of(form.dimensions, [](const Dimension& each) { return each.size == 1; }))
      throw InputError("the model's loss must be one number; take its mean");
  }
  std::erase_if(outputs_, [](const auto& each) { return each.second.name.empty(); });
}

bool Signature::bind(const Batch& batch, bool may_lack_target, Stack& inputs) const {
  std::vector<at::Tensor> tensors;
  const auto is_named_input = [](const TensorForm& each) { return each.name == "input"; };
  bool is_input_taken = std::ranges::any_of(shapes_.inputs(), is_named_input);
  for (const TensorForm& input : shapes_.inputs()) {
    const bool is_target = tensors.size() == target_;
    const Field* field = batch.find(input.name);
    if (field == nullptr && is_target) field = batch.find("target");
    if (field == nullptr && !is_target && !std::exchange(is_input_taken, true)) field = batch.find("input");
    if (field == nullptr && !(is_target && may_lack_target)) {
      throw InputError("the model takes \"", input.name, is_target ? "\" even to predict" : "\"",
                       ", but the data has only ", join(batch.names()));
    }
    tensors.push_back(field == nullptr ? at::Tensor() : fitted_to(input, field->as_tensor(), is_target));
  }
  const bool has_all = std::ranges::all_of(tensors, &at::Tensor::defined);
  shapes_.check(tensors);
  for (size_t i = 0; i < tensors.size(); ++i) inputs[places_[i]] = std::move(tensors[i]);
  return has_all;
}

Output Signature::output_of(const Stack& outputs, bool with_loss) const {
  Output output;
  for (const auto& [place, form] : outputs_) {
    if ((with_loss || form.name == "prediction") && !outputs[place].isNone())
      output.set({form.name, outputs[place].toTensor()});
  }
  return output;
}

std::optional<size_t> Signature::prediction_beside_loss() const {
  const auto place_of = [&](const char* name) {
    const auto found = std::ranges::find_if(outputs_, [&](const auto& each) { return each.second.name == name; });
    return found != outputs_.end() ? std::optional(found->first) : std::nullopt;
  };
  return place_of("loss") ? place_of("prediction") : std::nullopt;
}

bool Signature::predicts_without_target(const Graph& graph) const {
  return target_ && std::ranges::any_of(outputs_, [&](const auto& each) {
           return each.second.name == "prediction" && !graph.depends_on(each.first, places_[*target_]);
         });
}

ExportedForm Signature::form() const {
  shapes_.require_any_batch_size();
  ExportedForm result;
  for (const auto& [place, output] : outputs_) {
    result.returns_loss |= output.name == "loss";
    if (output.name != "prediction") continue;
    auto& shape = result.prediction_shape.emplace();
    for (size_t d = 1; d < output.dimensions.size(); ++d)
      shape.push_back(output.dimensions[d].is_fixed() ? output.dimensions[d].size : -1);
  }
  if (target_) result.target_name = shapes_.inputs()[*target_].name;
  const size_t first = target_ == 0 ? 1 : 0;
  if (first < shapes_.inputs().size() && shapes_.inputs()[first].dimensions.size() > 1) {
    const Dimension& length = shapes_.inputs()[first].dimensions[1];
    result.max_length = shapes_.max_size(length);
    result.has_fixed_length = length.is_fixed();
  }
  return result;
}

}  // namespace kindling::detail::pt2
