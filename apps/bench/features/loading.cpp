#include <kindling/apps/bench/features/subjects.hpp>
#include <kindling/engine/data/images/image_folder.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/data/table/table.hpp>
#include <kindling/engine/data/text/text.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling::bench {

Work loading_work(const Json& settings) {
  const std::string kind = text_of(settings, "kind");
  const std::string path = text_of(settings, "path");
  if (kind == "table") {
    return [=] {
      const TableData data = read_table(path, {.target = {text_of(settings, "target")}});
      return static_cast<double>(data.train["input"].values.numel());
    };
  }
  // Arrays are summed, because a mapped file is only read once it is used.
  if (kind == "npy") {
    return [=] {
      const Dataset rows = npy_dataset(path, text_of(settings, "target"));
      return rows["input"].values.sum().add(rows["target"].values.sum()).item<double>();
    };
  }
  if (kind == "safetensors") return [=] { return read_safetensors(path).tensors["input"].sum().item<double>(); };
  if (kind == "pictures") {
    return [=] {
      const ImageFolder folder = image_folder(path, {.size = settings.at("size").get<int64_t>()});
      return static_cast<double>(folder.data["input"].values.numel());
    };
  }
  if (kind == "text") {
    return [=] {
      const TextData data = read_text(path, {.tokenizer = text_of(settings, "tokenizer"), .target = "label"});
      const auto tokens = [](const Dataset& rows) { return rows["input"].ragged.value().lengths.sum().item<double>(); };
      return tokens(data.train) + tokens(data.validation);
    };
  }
  throw InputError("there is no kind of data ", kind);
}

}  // namespace kindling::bench
