#include <kindling/models/detail/exported/archive.hpp>

#include <algorithm>

#include <ATen/ops/empty.h>
#include <caffe2/serialize/inline_container.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail::pt2 {
namespace {

constexpr size_t max_json_bytes = size_t{1} << 28;
// Archives are not compressed, but a tensor may be an expanded view, and someone may have zipped the files anew.
constexpr size_t max_growth = 16;
constexpr size_t always_allowed_bytes = size_t{1} << 26;

constexpr int64_t half_number = 6;
constexpr int64_t float_number = 7;
constexpr int64_t bfloat_number = 13;

// The export turns `x.to(weight.dtype)` into a cast to a fixed dtype, so those change along with the tensors.
void widen_graph(nlohmann::json& model, const std::set<int64_t>& dtypes) {
  for (std::vector unread{&model}; !unread.empty();) {
    nlohmann::json& next = *unread.back();
    unread.pop_back();
    for (const char* key : {"dtype", "as_scalar_type"}) {
      if (next.contains(key) && next[key].is_number_integer() && dtypes.contains(next[key].get<int64_t>()))
        next[key] = float_number;
    }
    // A block of autocast asks for its dtype whatever the weights are.
    if (next.contains("target") && next["target"] == "torch.ops.higher_order.wrap_with_autocast") {
      unread.push_back(&next.at("inputs").at(4));
      continue;
    }
    for (nlohmann::json& child : next) {
      if (child.is_structured()) unread.push_back(&child);
    }
  }
}

std::vector<int64_t> fixed_sizes(const nlohmann::json& list) {
  std::vector<int64_t> sizes;
  for (const nlohmann::json& size : list) sizes.push_back(size.at("as_int").get<int64_t>());
  return sizes;
}

// Whether every element lies among the first `elements` of the storage.
bool fits_in(int64_t elements, at::IntArrayRef sizes, at::IntArrayRef strides, int64_t offset) {
  if (sizes.size() != strides.size() || offset < 0 || offset >= elements) return false;
  int64_t room = elements - 1 - offset;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (strides[d] < 0 || (sizes[d] > 1 && strides[d] > room / (sizes[d] - 1))) return false;
    room -= strides[d] * (sizes[d] - 1);
  }
  return true;
}

}  // namespace

at::ScalarType dtype_numbered(const nlohmann::json& number) {
  static const std::map<int64_t, at::ScalarType> dtypes{
      {1, at::kByte},          {2, at::kChar},           {3, at::kShort}, {4, at::kInt},
      {5, at::kLong},          {6, at::kHalf},           {7, at::kFloat}, {8, at::kDouble},
      {10, at::kComplexFloat}, {11, at::kComplexDouble}, {12, at::kBool}, {13, at::kBFloat16}};
  const auto found = dtypes.find(number.get<int64_t>());
  if (found == dtypes.end()) throw InputError("the dtype with the number ", number.get<int64_t>(), " is not supported");
  return found->second;
}

Archive::Archive(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code failure;
  file_bytes_ = std::filesystem::file_size(path, failure);
  if (failure) throw InputError("cannot open the file: ", failure.message());
  const char* remedy = "; save the model with kindling.export(model, example_inputs, path)";
  try {
    zip_ = std::make_unique<caffe2::serialize::PyTorchStreamReader>(name_);
  } catch (const std::exception&) {
    throw InputError("this is not an archive from torch.export, or it is damaged", remedy);
  }
  if (zip_->hasRecord("constants.pkl")) throw InputError("this is TorchScript, which the model type torchscript takes");
  if (zip_->hasRecord("data.pkl")) throw InputError("this is a pickle from torch.save", remedy);
  if (text("archive_format") != "pt2" || text("archive_version") != "0")
    throw InputError("the archive's format is not version 0 of pt2, so it needs a newer Kindling");
  if (zip_->hasRecord("byteorder") && text("byteorder") != "little") throw InputError("the archive is big-endian");
}

Archive::~Archive() = default;

size_t Archive::size_of(const std::string& record) {
  if (!zip_->hasRecord(record)) throw InputError("the archive has no ", record);
  const size_t bytes = zip_->getRecordSize(record);
  if (bytes > max_growth * file_bytes_ + always_allowed_bytes)
    throw InputError(record, " unpacks to more than ", max_growth, " times the archive's size");
  return bytes;
}

std::string Archive::text(const std::string& record) {
  const size_t bytes = size_of(record);
  if (bytes > max_json_bytes) throw InputError(record, " is larger than the limit of ", max_json_bytes >> 20, " MiB");
  std::string content(bytes, '\0');
  zip_->getRecord(record, content.data(), bytes);
  return content;
}

bool Archive::has_model(const std::string& folder) { return zip_->hasRecord(folder + "models/model.json"); }

nlohmann::json Archive::model(const std::string& folder) {
  nlohmann::json model = nlohmann::json::parse(text(folder + "models/model.json"));
  const nlohmann::json& version = model.at("schema_version");
  if (version.at("major") != 8) {
    throw InputError("the archive has the schema version ", version.at("major").get<int64_t>(), '.',
                     version.at("minor").get<int64_t>(), ", but Kindling reads version 8, as PyTorch 2.10 writes it");
  }
  if (std::ranges::count(model.at("verifiers").get<std::vector<std::string>>(), "TRAINING") == 0)
    throw InputError("the graph has been lowered for inference; save it without run_decompositions()");
  if (!widened_.empty()) widen_graph(model, widened_);
  return model;
}

nlohmann::json Archive::notes() {
  constexpr const char* record = "extra/kindling.json";
  return zip_->hasRecord(record) ? nlohmann::json::parse(text(record)) : nlohmann::json::object();
}

void Archive::widen() {
  const nlohmann::json index = nlohmann::json::parse(text("data/weights/model_weights_config.json"));
  for (const nlohmann::json& entry : index.at("config")) {
    if (!entry.at("is_param").get<bool>() || entry.at("use_pickle").get<bool>()) continue;
    const nlohmann::json& meta = entry.at("tensor_meta");
    const auto dtype = meta.at("dtype").get<int64_t>();
    // Frozen bfloat16 layers do no harm. Gradients that pass through float16 ones would underflow.
    if (dtype == half_number || (dtype == bfloat_number && meta.at("requires_grad").get<bool>()))
      widened_.insert(dtype);
  }
}

bool Archive::is_mostly_frozen() {
  const nlohmann::json index = nlohmann::json::parse(text("data/weights/model_weights_config.json"));
  double balance = 0;
  for (const nlohmann::json& entry : index.at("config")) {
    if (!entry.at("is_param").get<bool>() || entry.at("use_pickle").get<bool>()) continue;
    const nlohmann::json& meta = entry.at("tensor_meta");
    balance += (meta.at("requires_grad").get<bool>() ? -1 : 1) *
               static_cast<double>(checked_bytes(fixed_sizes(meta.at("sizes")), at::kByte));
  }
  return balance > 0;
}

at::Tensor Archive::weight(const std::string& name) {
  return tensor("data/weights/", "model_weights_config.json", name);
}

at::Tensor Archive::constant(const std::string& folder, const std::string& name) {
  return tensor(folder + "data/constants/", "model_constants_config.json", name);
}

at::Tensor Archive::tensor(const std::string& folder, const std::string& index, const std::string& name) {
  auto& listed = indexes_[folder + index];
  if (!listed) listed = std::make_shared<nlohmann::json>(nlohmann::json::parse(text(folder + index)));
  if (!listed->at("config").contains(name)) throw InputError("the archive has no tensor \"", name, '"');
  const nlohmann::json& entry = listed->at("config").at(name);
  if (entry.at("use_pickle").get<bool>())
    throw InputError('"' + name, "\" is stored as a pickle, which could run code; only plain tensors are read");
  const nlohmann::json& meta = entry.at("tensor_meta");
  if (meta.at("layout") != 7) throw InputError('"' + name, "\" is sparse, which is not supported");
  const at::ScalarType dtype = dtype_numbered(meta.at("dtype"));
  const std::vector<int64_t> sizes = fixed_sizes(meta.at("sizes"));
  const std::vector<int64_t> strides = fixed_sizes(meta.at("strides"));
  const auto offset = meta.at("storage_offset").at("as_int").get<int64_t>();
  const std::string record = folder + entry.at("path_name").get<std::string>();

  const int64_t bytes = checked_bytes(sizes, dtype);
  const at::ScalarType wanted = widened_.contains(meta.at("dtype").get<int64_t>()) ? at::kFloat : dtype;
  if (bytes == 0) return at::empty(sizes, wanted);
  at::Tensor& made = tensors_[c10::str(record, dtype, at::IntArrayRef(sizes), at::IntArrayRef(strides), offset)];
  if (made.defined()) return made;
  const size_t stored = size_of(record);
  const auto elements = static_cast<int64_t>(stored / c10::elementSize(dtype));
  if (bytes < 0 || !fits_in(elements, sizes, strides, offset))
    throw InputError('"' + name, "\" has shape ", at::IntArrayRef(sizes), ", which its ", stored, " bytes do not hold");
  tensor_bytes_ += bytes;
  if (tensor_bytes_ > max_growth * file_bytes_ + always_allowed_bytes)
    throw InputError("the tensors take more than ", max_growth, " times the archive's size");

  const at::Tensor storage = at::empty({elements + 1}, dtype);
  zip_->getRecord(record, storage.data_ptr(), stored);
  if (dtype == at::kBool) storage.view(at::kByte).clamp_max_(1);
  made = storage.as_strided(sizes, strides, offset).to(wanted, /*non_blocking=*/false, /*copy=*/true);
  return made.set_requires_grad(entry.at("is_param").get<bool>() && meta.at("requires_grad").get<bool>());
}

}  // namespace kindling::detail::pt2
