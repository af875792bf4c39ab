#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>

#include <ATen/core/Tensor.h>
#include <nlohmann/json_fwd.hpp>

namespace caffe2::serialize {
class PyTorchStreamReader;
}

/// The reader of torch.export's archives. A fault in one is an InputError, or an exception of the JSON library.
namespace kindling::detail::pt2 {

/// Where `kindling.export` puts the graph and the constants of the evaluation mode, laid out as those at the top are.
inline constexpr const char* evaluation_folder = "kindling/evaluation/";

/// The dtype that the archive means by that number.
at::ScalarType dtype_numbered(const nlohmann::json& number);

/// The zip file: its graphs as JSON, and its tensors.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);
  ~Archive();

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] bool has_model(const std::string& folder);
  /// Throws unless its schema is one that we know, and it can be trained.
  [[nodiscard]] nlohmann::json model(const std::string& folder = {});

  /// What `kindling.export` has noted of the model's config. It is an empty object if there is nothing.
  [[nodiscard]] nlohmann::json notes();

  /// From now on, graphs and tensors have float32 for each 16-bit dtype that the weights could not be trained in.
  void widen();
  [[nodiscard]] bool is_mostly_frozen();

  /// A tensor of the `state_dict`, with `requires_grad` as it was. Tied weights give the very same tensor.
  [[nodiscard]] at::Tensor weight(const std::string& name);
  /// Any other tensor of the model in that folder.
  [[nodiscard]] at::Tensor constant(const std::string& folder, const std::string& name);

 private:
  [[nodiscard]] size_t size_of(const std::string& record);
  [[nodiscard]] std::string text(const std::string& record);
  [[nodiscard]] at::Tensor tensor(const std::string& folder, const std::string& index, const std::string& name);

  std::string name_;
  std::unique_ptr<caffe2::serialize::PyTorchStreamReader> zip_;
  size_t file_bytes_ = 0;
  /// The numbers of the dtypes that become float32.
  std::set<int64_t> widened_;
  /// What the tensors take so far.
  size_t tensor_bytes_ = 0;
  /// The JSON files that list tensors, by their records.
  std::map<std::string, std::shared_ptr<const nlohmann::json>> indexes_;
  /// By their record and their place in it.
  std::map<std::string, at::Tensor> tensors_;
};

}  // namespace kindling::detail::pt2
