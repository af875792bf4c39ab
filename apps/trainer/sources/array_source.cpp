#include <kindling/apps/trainer/sources/array_source.hpp>

#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/array_file.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling::trainer::detail {
namespace {

using ArrayNames = std::vector<std::string>;
using kindling::detail::find_named;
using std::filesystem::path;

void add_array(Dataset& rows, const std::string& name, at::Tensor values, const Shards& file) {
  try {
    if (values.dim() == 0 || values.numel() == 0)
      throw InputError('"' + name, "\" holds no rows of data; its shape is ", values.sizes());
    if (values.scalar_type() == at::kDouble)
      values = kindling::detail::changed_in_pieces({name, values},
                                                   [](const at::Tensor& some, int64_t) { return some.to(at::kFloat); });
    if (name == "input" && values.dim() == 1) values = values.unsqueeze(1);
    // The built-in models take floats. Inputs with names of their own are for other models.
    const bool is_float = values.is_floating_point() || name == "input";
    const bool is_integer = at::isIntegralType(values.scalar_type(), /*includeBool=*/name == "target");
    rows.add({name, values, is_float ? at::kFloat : (is_integer ? at::kLong : at::kBool)});
  } catch (const InputError& error) {
    throw InputError(file.string(), ": ", error.what());
  }
}

// The tensors of safetensors files, each joined over the shards when it is asked for.
class TensorShards {
 public:
  explicit TensorShards(const Shards& shards) : list_(shards) {
    for (const path& file : list_.files()) tensors_.push_back(read_safetensors(file).tensors);
  }

  [[nodiscard]] const NamedTensors& first() const { return tensors_.front(); }

  at::Tensor operator[](const std::string& name) const {
    if (tensors_.size() == 1) return tensor_in(0, name);
    const auto layout = [](const at::Tensor& of) {
      return kindling::detail::ArrayLayout{of.sizes().vec(), of.scalar_type()};
    };
    kindling::detail::GrowingRows joined;
    for (size_t shard = 0; shard < tensors_.size(); ++shard) {
      const at::Tensor own = tensor_in(shard, name);
      require_like_first(list_, shard, layout(own), layout(first()[name]));
      joined.add(own);
    }
    return joined.rows();
  }

 private:
  [[nodiscard]] at::Tensor tensor_in(size_t shard, const std::string& name) const {
    if (tensors_[shard].contains(name)) return tensors_[shard][name];
    throw InputError(list_.files()[shard].string(), ": it has no tensor \"", name, "\"; ",
                     kindling::detail::suggest(name, kindling::detail::names_of(tensors_[shard])));
  }

  kindling::detail::ShardList list_;
  std::vector<NamedTensors> tensors_;
};

// An only input is called "input", as the built-in models expect.
std::string column_name(const ArrayNames& inputs, const std::string& name) {
  if (name == "target") throw InputError(R"(an input cannot be named "target"; give that array as the key "target")");
  return inputs.size() == 1 ? "input" : name;
}

// Reads the inputs from safetensors files, or from a folder that has NAME.npy or a folder NAME for each.
class NamedArrayReader final : public InputReader {
 public:
  NamedArrayReader(ArrayNames inputs, std::string target) : inputs_(std::move(inputs)), target_(std::move(target)) {}

  [[nodiscard]] std::string type() const override { return "named_arrays"; }
  [[nodiscard]] nlohmann::json save() const override { return {{"inputs", inputs_}, {"target", target_}}; }

  [[nodiscard]] bool takes_shards() const override { return true; }
  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override {
    hand_on_in_chunks(read_whole(input), take);
  }

  [[nodiscard]] Dataset read_whole(const Input& input) const {
    const Shards shards = input.shards();
    const auto array_named = [&](const std::string& name) {
      return input.path / (std::filesystem::is_directory(input.path / name) ? name : name + ".npy");
    };
    const bool is_folder = input.more_paths.empty() && std::filesystem::is_directory(input.path) &&
                           std::ranges::any_of(inputs_, [&](const auto& name) { return exists(array_named(name)); });
    const bool is_one_array = !is_folder && kindling::detail::ShardList(shards).files().front().extension() == ".npy";
    if (is_one_array && inputs_.size() > 1) {
      throw InputError(input.path.string(), " is one array, but the inputs are ", kindling::detail::join(inputs_),
                       "; give a safetensors file with these names, or a folder with NAME.npy for each");
    }
    const auto tensors = is_folder || is_one_array ? std::nullopt : std::make_optional<TensorShards>(shards);
    Dataset rows;
    const auto add = [&](const std::string& column, const std::string& name) {
      const Shards file = is_folder ? array_named(name) : shards;
      add_array(rows, column, tensors ? (*tensors)[name] : load_npy_or_idx(file), file);
    };
    for (const std::string& name : inputs_) add(column_name(inputs_, name), name);
    // An encoder-decoder needs its targets to predict. Under their own name, they reach it unchecked.
    if (!input.with_targets && tensors && tensors->first().contains(target_) && target_ == "labels")
      add(target_, target_);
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
  using Files = std::map<std::string, Shards>;
  const auto input = section.paths(
      "input",
      "The file or shards of inputs, with a row per sample, or those for each argument of the model, by its name.");
  const auto target = section.optional<Shards>(
      "target", "The file or shards of targets or labels. A model that returns its own loss may do without.");
  const auto* only = std::get_if<Shards>(&input);
  if (only != nullptr && target) {
    return [file = *only, target](uint64_t) {
      return Table{npy_dataset(file, *target), origin_of_array(file), origin_of_array(*target)};
    };
  }
  const Files files = only != nullptr ? Files{{"input", *only}} : std::get<Files>(input);
  ArrayNames own;
  for (const auto& each : files) own.push_back(each.first);
  if (names.empty() && only == nullptr) names = own;
  return [=](uint64_t /*seed*/) {
    const Shards& first = files.begin()->second;
    Table table{{}, first.paths().front().parent_path().string(), ""};
    for (const auto& [name, file] : files) {
      kindling::detail::require_same_order(file, target.value_or(first));
      add_array(table.rows, column_name(own, name), load_npy_or_idx(file), file);
    }
    if (files.size() == 1) table.input_origin = origin_of_array(first);
    if (!target) return table;
    add_array(table.rows, "target", load_npy_or_idx(*target), *target);
    table.target_origin = origin_of_array(*target);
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
    return [=, file = own.required<Shards>(
                   "path", "A safetensors file, or shards, whose tensors have a row per sample.")](uint64_t) {
      if (!*reader) {
        ArrayNames names = inputs.empty() ? kindling::detail::names_of(TensorShards(file).first()) : inputs;
        std::erase(names, target);
        if (names.empty()) throw InputError(file.string(), ": it has no tensor for the model to take");
        *reader = std::make_shared<NamedArrayReader>(names, target.value_or(""));
      }
      Input input = Input::of(file);
      input.with_targets = true;
      return Table{(*reader)->read_whole(input), file.string(), file.string()};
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
  registry.data.add("npy", "NumPy .npy files, used as they are. A large file is memory-mapped.", read_npy_keys);
  registry.data.add("safetensors", "The tensors of safetensors files, used as they are.", read_safetensors_keys);
  registry.readers["named_arrays"] = [](const nlohmann::json& saved) {
    return std::make_shared<NamedArrayReader>(saved.at("inputs").get<ArrayNames>(),
                                              saved.at("target").get<std::string>());
  };
}

}  // namespace kindling::trainer::detail
