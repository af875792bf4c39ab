#include <kindling/models/weights.hpp>

#include <algorithm>
#include <set>
#include <tuple>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/engine/optim/detail/patterns.hpp>
#include <kindling/models/exported.hpp>

namespace kindling {
namespace {

using Renames = std::map<std::string, std::string>;
/// Tensors with the names that they came with, under those that they have after the renames.
using RenamedTensors = std::map<std::string, NamedTensor>;

std::string without_outer_dots(std::string name) {
  if (name.ends_with('.')) name.pop_back();
  return name.starts_with('.') ? name.substr(1) : name;
}

RenamedTensors apply_renames(const NamedTensors& weights, const Renames& given) {
  Renames renames;
  for (const auto& [from, to] : given) {
    const std::string prefix = without_outer_dots(from);
    if (std::ranges::none_of(weights, [&](const auto& each) { return detail::has_dotted_prefix(each.name, prefix); })) {
      throw InputError("the rename of \"", from, "\" fits no name in the weights",
                       weights.empty() ? "" : ", which has names like \"" + weights.begin()->name + '"');
    }
    renames[prefix] = without_outer_dots(to);
  }
  RenamedTensors result;
  for (const NamedTensor& item : weights) {
    std::string name = item.name;
    for (const auto& [from, to] : renames) {  // A longer prefix sorts later, and so wins.
      if (detail::has_dotted_prefix(item.name, from))
        name = without_outer_dots(to + '.' + without_outer_dots(item.name.substr(from.size())));
    }
    if (const auto [other, is_new] = result.emplace(name, item); !is_new)
      throw InputError("the renames turn both \"", other->second.name, "\" and \"", item.name, "\" into \"", name, '"');
  }
  return result;
}

// The length of the last dotted parts that two names share.
size_t shared_ending(const std::string& first, const std::string& second) {
  const std::string a = '.' + first;
  const std::string b = '.' + second;
  const auto differs = std::ranges::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).in1;
  const size_t dot = a.find('.', static_cast<size_t>(a.rend() - differs));
  return dot == std::string::npos ? 0 : a.size() - dot - 1;
}

std::string suggest_rename(const NamedTensor& missing, const std::vector<NamedTensor>& unused) {
  if (unused.empty()) return {};
  const auto likeness = [&](const NamedTensor& each) {
    return std::tuple(shared_ending(each.name, missing.name), each.tensor.sizes() == missing.tensor.sizes(),
                      -std::ssize(each.name));
  };
  const std::string& name = std::ranges::max_element(unused, {}, likeness)->name;
  const size_t shared = shared_ending(name, missing.name);
  if (shared == 0) return "; among those left over is \"" + name + '"';
  const auto prefix = [&](const std::string& of) { return without_outer_dots(of.substr(0, of.size() - shared)); };
  return c10::str("; they have \"", name, "\", so try the rename {\"", prefix(name), "\": \"", prefix(missing.name),
                  "\"}");
}

void require_same_names(const NamedTensors& tensors, const RenamedTensors& weights) {
  std::vector<NamedTensor> unused;
  for (const auto& [name, item] : weights) {
    if (!tensors.contains(name)) unused.push_back(item);
  }
  std::set<const void*> given;
  for (const auto& [name, tensor] : tensors) {
    if (weights.contains(name)) given.insert(tensor.unsafeGetTensorImpl());
  }
  for (const NamedTensor& item : tensors) {
    if (given.contains(item.tensor.unsafeGetTensorImpl()) || item.name.ends_with("num_batches_tracked") ||
        item.name.starts_with(detail::extra_state))
      continue;
    throw InputError("the weights lack the model's \"", item.name, "\", of shape ", item.tensor.sizes(),
                     suggest_rename(item, unused));
  }
  if (unused.empty()) return;
  throw InputError("the model has no place for the weights' \"", unused.front().name, '"',
                   unused.size() > 1 ? c10::str(" and ", unused.size() - 1, " more") : "");
}

bool differ_at_most_in(int64_t dimension, const at::Tensor& a, const at::Tensor& b) {
  if (a.dim() != b.dim()) return false;
  for (int64_t d = 0; d < a.dim(); ++d) {
    if (d != dimension && a.size(d) != b.size(d)) return false;
  }
  return true;
}

bool has_other_outputs(const NamedTensors& head, const RenamedTensors& weights) {
  bool differs = false;
  for (const auto& [name, tensor] : head) {
    const auto found = weights.find(name);
    if (found == weights.end() || !differ_at_most_in(0, tensor, found->second.tensor)) return false;
    differs = differs || tensor.sizes() != found->second.tensor.sizes();
  }
  return differs;
}

bool is_grey_form_of(const at::Tensor& colour, const at::Tensor& grey) {
  return grey.dim() == 4 && differ_at_most_in(1, colour, grey) && grey.size(1) == 1 && colour.size(1) == 3;
}

void add_frozen(const std::filesystem::path& archive, NamedTensors& weights) {
  if (!std::filesystem::exists(archive))
    throw InputError("its frozen weights are in ", archive.string(), ", which is missing");
  for (const auto& [name, tensor] : exported(archive, {.allow_one_mode = true}).parameters()) {
    if (!tensor.requires_grad() && !weights.contains(name)) weights.add(name, tensor);
  }
}

}  // namespace

bool detail::has_dotted_prefix(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && (prefix.empty() || name.size() == prefix.size() || name[prefix.size()] == '.');
}

LoadedWeights load_weights(const Model& model, const NamedTensors& weights, const WeightsOptions& options) {
  const NamedTensors tensors = model.tensors();
  const RenamedTensors renamed = apply_renames(weights, options.renames);
  require_same_names(tensors, renamed);
  const NamedTensors head = detail::head_of(model.parameters());
  const bool keeps_head = options.allow_new_head && has_other_outputs(head, renamed);
  const auto first_convolution = std::ranges::find(tensors, 4, [](const auto& each) { return each.tensor.dim(); });

  const at::NoGradGuard no_grad;
  LoadedWeights report;
  NamedTensors values;
  for (const auto& [name, tensor] : tensors) {
    const auto found = renamed.find(name);
    if (found == renamed.end()) continue;
    if (keeps_head && head.contains(name)) {
      report.new_head.push_back(name);
      continue;
    }
    at::Tensor value = found->second.tensor;
    if (value.is_floating_point() != tensor.is_floating_point()) {
      throw InputError("tensor \"", name, "\" is ", tensor.scalar_type(), " in the model, but ", value.scalar_type(),
                       " in the weights");
    }
    if (is_grey_form_of(value, tensor) && name == first_convolution->name) {
      value = value.to(tensor.scalar_type()).sum(1, /*keepdim=*/true);
      report.summed.push_back(name);
    }
    if (value.sizes() != tensor.sizes()) {
      throw InputError("tensor \"", name, "\" has shape ", tensor.sizes(), " in the model, but ", value.sizes(),
                       " in the weights");
    }
    values.add(name, value);
  }
  detail::FrozenSource* const source = detail::frozen_source_of(model);
  for (const auto& [name, value] : values) {
    if (source != nullptr && source->unsaved.contains(name) && !tensors[name].equal(value.to(tensors[name].options())))
      source->unsaved.erase(name);
    tensors[name].copy_(value);
  }
  report.loaded = detail::names_of(values);
  return report;
}

LoadedWeights load_weights(const Model& model, const std::filesystem::path& path, const WeightsOptions& options) {
  Safetensors file = read_safetensors(path);
  try {
    if (const auto archive = file.metadata.find(detail::frozen_in_key); archive != file.metadata.end())
      add_frozen(path.parent_path() / std::filesystem::path(archive->second).filename(), file.tensors);
    return load_weights(model, file.tensors, options);
  } catch (const InputError& error) {
    throw InputError(path.string(), ": ", error.what());
  }
}

}  // namespace kindling
