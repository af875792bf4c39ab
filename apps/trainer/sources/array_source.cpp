#include <kindling/apps/trainer/sources/array_source.hpp>

#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling::trainer::detail {
namespace {

using ArrayNames = std::vector<std::string>;
using kindling::detail::find_named;
using std::filesystem::path;

void add_array(Dataset& rows, const std::string& name, at::Tensor values, const path& file) {
  try {
    if (values.dim() == 0 || values.numel() == 0)
      throw InputError('"' + name, "\" holds no rows of data; its shape is ", values.sizes());
    if (values.scalar_type() == at::kDouble) values = values.to(at::kFloat);
    if (name == "input" && values.dim() == 1) values = values.unsqueeze(1);
    // The built-in models take floats. Inputs with names of their own are for other models.
    const bool is_float = values.is_floating_point() || name == "input";
    const bool is_integer = at::isIntegralType(values.scalar_type(), /*includeBool=*/name == "target");
    rows.add({name, values, is_float ? at::kFloat : (is_integer ? at::kLong : at::kBool)});
  } catch (const InputError& error) {
    throw InputError(file.string(), ": ", error.what());
  }
}

at::Tensor tensor_in(const NamedTensors& tensors, const std::string& name, const path& file) {
  if (tensors.contains(name)) return tensors[name];
  throw InputError(file.string(), ": it has no tensor \"", name, "\"; ",
                   kindling::detail::suggest(name, kindling::detail::names_of(tensors)));
}

// An only input is called "input", as the built-in models expect.
std::string column_name(const ArrayNames& inputs, const std::string& name) {
  if (name == "target") throw InputError(R"(an input cannot be named "target"; give that array as the key "target")");
  return inputs.size() == 1 ? "input" : name;
}

// Reads the inputs from a safetensors file, or from NAME.npy in a folder.
class NamedArrayReader final : public InputReader {
 public:
  NamedArrayReader(ArrayNames inputs, std::string target) : inputs_(std::move(inputs)), target_(std::move(target)) {}

  [[nodiscard]] std::string type() const override { return "named_arrays"; }
  [[nodiscard]] nlohmann::json save() const override { return {{"inputs", inputs_}, {"target", target_}}; }

  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override {
    hand_on_in_chunks(read_whole(input), take);
  }

  [[nodiscard]] Dataset read_whole(const Input& input) const {
    const bool is_folder = std::filesystem::is_directory(input.path);
    const bool is_one_array = !is_folder && input.path.extension() == ".npy";
    if (is_one_array && inputs_.size() > 1) {
      throw InputError(input.path.string(), " is one array, but the inputs are ", kindling::detail::join(inputs_),
                       "; give a safetensors file with these names, or a folder with NAME.npy for each");
    }
    const NamedTensors tensors = is_folder || is_one_array ? NamedTensors() : read_safetensors(input.path).tensors;
    Dataset rows;
    const auto add = [&](const std::string& column, const std::string& name) {
      const path file = is_folder ? input.path / (name + ".npy") : input.path;
      add_array(rows, column, is_folder || is_one_array ? load_npy_or_idx(file) : tensor_in(tensors, name, file), file);
    };
    for (const std::string& name : inputs_) add(column_name(inputs_, name), name);
    // An encoder-decoder needs its targets to predict. Under their own name, they reach it unchecked.
    if (!input.with_targets && tensors.contains(target_) && target_ == "labels") add(target_, target_);
    if (!input.with_targets || target_.empty()) return rows;
    if (!input.target_path.empty()) {
      add_array(rows, "target", load_npy_or_idx(input.target_path), input.target_path);
    } else if (is_one_array) {
      throw InputError(input.path.string(), ": an array's targets are in a file of their own; give it with --target");
    } else {
      add("target", target_);
    }
    return rows;
  }

 private:
  ArrayNames inputs_;
  /// Empty if there is none.
  std::string target_;
};

DataFactory with_mask_key(Section& section, DataFactory factory) {
  const auto mask = section.optional<std::string>(
      "mask", "For rows of varying length: the input that is 0 at the padding. By default any named attention_mask.");
  return [factory = std::move(factory), mask](const DataRequest& request) {
    Data data = factory(request);
    const Column* usual = find_named(data.train.rows, "attention_mask");
    data.mask = mask.value_or(usual != nullptr && usual->values.dim() == 2 ? usual->name : "");
    if (!data.mask.empty() && data.train.rows[data.mask].values.dim() != 2)
      throw InputError("the mask must be [rows, length], but has shape ", data.train.rows[data.mask].values.sizes());
    return data;
  };
}

// `names` gets those of the training data's inputs, if they have any.
TableFactory npy_keys(Section& section, ArrayNames& names) {
  using Files = std::map<std::string, path>;
  const auto input = section.paths(
      "input", "The file of inputs, with a row per sample, or a file for each argument of the model, by its name.");
  const auto target = section.optional<path>(
      "target", "The file of targets or labels. A model that returns its own loss may do without.");
  const path* only = std::get_if<path>(&input);
  if (only != nullptr && target) {
    return
        [file = *only, target](uint64_t) { return Table{npy_dataset(file, *target), file.string(), target->string()}; };
  }
  const Files files = only != nullptr ? Files{{"input", *only}} : std::get<Files>(input);
  ArrayNames own;
  for (const auto& each : files) own.push_back(each.first);
  if (names.empty() && only == nullptr) names = own;
  return [=](uint64_t /*seed*/) {
    const path& first = files.begin()->second;
    Table table{{}, (files.size() == 1 ? first : first.parent_path()).string(), target.value_or("").string()};
    for (const auto& [name, file] : files) add_array(table.rows, column_name(own, name), load_npy_or_idx(file), file);
    if (target) add_array(table.rows, "target", load_npy_or_idx(*target, Backing::memory), *target);
    return table;
  };
}

DataFactory read_npy_keys(Section& section) {
  ArrayNames names;
  const DataFactory tables = with_held_out(section, [&](Section& own) { return npy_keys(own, names); });
  return with_classes_key(section, with_mask_key(section, [tables, names](const DataRequest& request) {
                            Data data = tables(request);
                            const bool has_target = find_named(data.train.rows, "target") != nullptr;
                            if (!names.empty())
                              data.reader = std::make_shared<NamedArrayReader>(names, has_target ? "target" : "");
                            return data;
                          }));
}

DataFactory read_safetensors_keys(Section& section) {
  const auto target = section.optional<std::string>(
      "target", "The tensor of targets or labels. A model that returns its own loss may do without.");
  const ArrayNames inputs = section.names("input", "The tensors that the model takes. By default, all the others.");
  // The training file is read first, and decides the names for all.
  const auto reader = std::make_shared<std::shared_ptr<const NamedArrayReader>>();
  const auto file_keys = [&](Section& own) {
    return [=, file = own.required<path>("path", "A safetensors file whose tensors have a row per sample.")](uint64_t) {
      if (!*reader) {
        ArrayNames names = inputs.empty() ? kindling::detail::names_of(read_safetensors(file).tensors) : inputs;
        std::erase(names, target);
        if (names.empty()) throw InputError(file.string(), ": it has no tensor for the model to take");
        *reader = std::make_shared<NamedArrayReader>(names, target.value_or(""));
      }
      return Table{(*reader)->read_whole({file, /*with_targets=*/true}), file.string(), file.string()};
    };
  };
  const DataFactory tables = with_held_out(section, file_keys);
  return with_classes_key(section, with_mask_key(section, [tables, reader](const DataRequest& request) {
                            Data data = tables(request);
                            data.reader = *reader;
                            return data;
                          }));
}

}  // namespace

DataFactory with_classes_key(Section& section, DataFactory factory) {
  const auto classes =
      section.optional<int64_t>("classes", "The number of classes. By default, the highest training label plus 1.",
                                {.at_least = 2, .at_most = 1e6});
  return [factory = std::move(factory), classes](const DataRequest& request) {
    Data data = factory(request);
    data.classes = classes;
    return data;
  };
}

void add_array_sources(Registry& registry) {
  registry.data.add("npy", "NumPy .npy files, used as they are. A large file of inputs is memory-mapped.",
                    read_npy_keys);
  registry.data.add("safetensors", "The tensors of one safetensors file, used as they are.", read_safetensors_keys);
  registry.readers["named_arrays"] = [](const nlohmann::json& saved) {
    return std::make_shared<NamedArrayReader>(saved.at("inputs").get<ArrayNames>(),
                                              saved.at("target").get<std::string>());
  };
}

}  // namespace kindling::trainer::detail
