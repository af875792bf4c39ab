#include <kindling/models/detail/exported/input_shapes.hpp>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/models/detail/exported/archive.hpp>

namespace kindling::detail::pt2 {
namespace {

Dimension dimension_in(const nlohmann::json& size) {
  if (size.contains("as_int")) return {size.at("as_int").get<int64_t>()};
  const nlohmann::json& expression = size.at("as_expr");
  const nlohmann::json& hint = expression.at("hint");
  Dimension dimension{hint.is_null() ? 0 : hint.at("as_int").get<int64_t>(), expression.at("expr_str")};
  const size_t quote = dimension.formula.find('\'');
  // A size that the export has found to be fixed after all.
  if (quote == std::string::npos) return {dimension.size};
  dimension.symbol = dimension.formula.substr(quote + 1, dimension.formula.find('\'', quote + 1) - quote - 1);
  return dimension;
}

std::string shape_text(const TensorForm& form) {
  std::vector<std::string> sizes;
  sizes.reserve(form.dimensions.size());
  for (const Dimension& each : form.dimensions) sizes.push_back(each.is_fixed() ? std::to_string(each.size) : "any");
  return '[' + join(sizes) + ']';
}

// Sizes that are derived from a symbol are linear in it.
double solved(const Dimension& dimension, int64_t size, SizeValues values) {
  values[dimension.symbol] = 0;
  const double offset = evaluate_sizes(dimension.formula, values);
  values[dimension.symbol] = 1;
  return std::floor((static_cast<double>(size) - offset) / (evaluate_sizes(dimension.formula, values) - offset));
}

// Zeros for a missing input. A size that its example shared with another input's follows that input.
at::Tensor stand_in(const TensorForm& missing, const TensorForm& other, const at::Tensor& given) {
  std::vector<int64_t> shape;
  for (const Dimension& dimension : missing.dimensions) {
    const size_t d = shape.size();
    const bool follows =
        !dimension.is_fixed() && d < other.dimensions.size() && other.dimensions[d].size == dimension.size;
    shape.push_back(follows ? given.sizes()[d] : dimension.size);
  }
  return given.new_zeros(shape, missing.dtype);
}

}  // namespace

TensorForm::TensorForm(std::string tensor_name, const nlohmann::json& meta)
    : name(std::move(tensor_name)), dtype(dtype_numbered(meta.at("dtype"))) {
  for (const nlohmann::json& size : meta.at("sizes")) dimensions.push_back(dimension_in(size));
}

InputShapes::InputShapes(std::vector<TensorForm> inputs, const nlohmann::json& model) : inputs_(std::move(inputs)) {
  for (const auto& [symbol, range] : model.at("range_constraints").items()) {
    const auto bound = [&](const char* key, double none) {
      return range.at(key).is_null() ? none : range.at(key).template get<double>();
    };
    ranges_[symbol] = {bound("min_val", 0), bound("max_val", HUGE_VAL)};
  }
  SizeValues example;
  for (const TensorForm& input : inputs_) {
    for (size_t d = 0; d < input.dimensions.size(); ++d)
      example[size_name(input.name, d)] = static_cast<double>(input.dimensions[d].size);
  }
  if (!model.contains("guards_code")) return;
  for (const std::string& guard : model.at("guards_code").get<std::vector<std::string>>()) {
    if (!std::isnan(evaluate_sizes(guard, example))) {
      guards_.push_back(guard);
    } else if (guard.find(".size()") != std::string::npos && guard.find(".stride()") == std::string::npos) {
      unreadable_guards_.push_back(guard);
    }
  }
}

int64_t InputShapes::max_size(const Dimension& dimension) const {
  if (dimension.is_fixed()) return dimension.size;
  const auto range = ranges_.find(dimension.symbol);
  const double max = range == ranges_.end() ? HUGE_VAL : range->second.max;
  const double size = evaluate_sizes(dimension.formula, {{dimension.symbol, max}});
  return size > 0 && size < 1e9 ? std::llround(size) : 0;
}

void InputShapes::require_any_batch_size() const {
  if (inputs_.empty() || inputs_.front().dimensions.empty() || !inputs_.front().dimensions[0].is_fixed()) return;
  std::vector<std::string> entries;
  entries.reserve(inputs_.size());
  for (const TensorForm& input : inputs_)
    entries.push_back('"' + input.name + (input.dimensions.empty() ? "\": None" : "\": {0: torch.export.Dim.DYNAMIC}"));
  throw InputError("it takes only batches of ", inputs_.front().dimensions[0].size, ", as dimension 0 of \"",
                   inputs_.front().name, "\" is fixed; use kindling.export, or give torch.export.export an example of ",
                   "at least 2 rows and dynamic_shapes={", join(entries), '}');
}

void InputShapes::check_dimension(const TensorForm& input, size_t index, int64_t size, SizeValues& values) const {
  const Dimension& dimension = input.dimensions[index];
  const auto fail = [&](const auto&... expected) {
    throw InputError("dimension ", index, " of the input \"", input.name, "\" is ", size, ", but must be ",
                     expected...);
  };
  if (dimension.is_fixed()) {
    if (size == dimension.size) return;
    if (index == 0) require_any_batch_size();
    fail(dimension.size, ": the model takes the shape ", shape_text(input));
  }
  const bool was_known = values.contains(dimension.symbol);
  if (!was_known) values[dimension.symbol] = solved(dimension, size, values);
  const double expected = evaluate_sizes(dimension.formula, values);
  if (!std::isnan(expected) && expected != static_cast<double>(size))
    was_known ? fail(expected, " to fit the other sizes")
              : fail("of the form that it was exported for, such as ", expected);
  const auto range = ranges_.find(dimension.symbol);
  if (range == ranges_.end()) return;
  const auto size_at = [&](double bound) { return evaluate_sizes(dimension.formula, {{dimension.symbol, bound}}); };
  const auto [min, max] = range->second;
  if (values[dimension.symbol] > max) fail("at most ", size_at(max));
  // Every range starts at 2, because the export reasons about larger sizes only. Its graph takes 1 too.
  if (min > 2 && values[dimension.symbol] < min) fail("at least ", size_at(min));
}

void InputShapes::check_guards(const std::vector<at::Tensor>& tensors) const {
  if (guards_.empty()) return;
  SizeValues sizes;
  SizeValues at_least_two;
  std::vector<std::string> shapes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    shapes.push_back(c10::str('"', inputs_[i].name, "\" has shape ", tensors[i].sizes()));
    for (size_t d = 0; d < inputs_[i].dimensions.size(); ++d) {
      const std::string name = size_name(inputs_[i].name, d);
      sizes[name] = static_cast<double>(tensors[i].sizes()[d]);
      at_least_two[name] = inputs_[i].dimensions[d].is_fixed() ? sizes[name] : std::max(2.0, sizes[name]);
    }
  }
  for (const std::string& guard : guards_) {
    if (evaluate_sizes(guard, sizes) == 0 && evaluate_sizes(guard, at_least_two) == 0)
      throw InputError("it was exported for inputs with ", guard, ", but ", join(shapes, " and "));
  }
}

void InputShapes::check(std::vector<at::Tensor>& tensors) const {
  SizeValues values;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) continue;
    const TensorForm& input = inputs_[i];
    if (tensors[i].dim() != std::ssize(input.dimensions)) {
      throw InputError("the input \"", input.name, "\" has shape ", tensors[i].sizes(), ", but the model takes ",
                       shape_text(input));
    }
    for (size_t d = 0; d < input.dimensions.size(); ++d) check_dimension(input, d, tensors[i].sizes()[d], values);
  }
  const auto given = static_cast<size_t>(std::ranges::find_if(tensors, &at::Tensor::defined) - tensors.begin());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) tensors[i] = stand_in(inputs_[i], inputs_[given], tensors[given]);
  }
  check_guards(tensors);
}

}  // namespace kindling::detail::pt2
