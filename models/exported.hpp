#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/base/model.hpp>
#include <kindling/engine/device/precision.hpp>
#include <kindling/models/import_options.hpp>

namespace kindling {

/// A model that Python saved with `kindling.export` or `torch.export.save`, on the CPU and in training mode. Its
/// tensors are named as in the original's `state_dict()`.
///
/// Each argument of its `forward` takes the batch's field of the same name. Failing that, the first one takes "input".
/// If it returns a loss, an argument named labels, label, target, targets or y takes "target".
[[nodiscard]] Model exported(const std::filesystem::path& path, const ImportOptions& options = {});

namespace detail {

/// What an archive says of its model. In a shape, which is that of one sample, a size that may vary is -1.
struct ExportedForm {
  /// Nothing if it returns only a loss.
  std::optional<std::vector<int64_t>> prediction_shape{};
  bool returns_loss = false;
  /// The argument that takes the target, if it has one.
  std::string target_name{};
  /// Whether the prediction depends on that argument, as an encoder-decoder's does.
  bool reads_target = false;
  /// The second dimension of its first input: the largest size, or 0 for any, and whether it is the only one.
  int64_t max_length = 0;
  bool has_fixed_length = false;
  /// The `pad_token_id` of the model's config, and the name that its `id2label` gives to each output.
  std::optional<int32_t> padding{};
  std::vector<std::string> labels{};
};

/// The module of an exported model.
struct Rewritten {
  virtual ~Rewritten() = default;
  /// Lets the forward pass return no prediction in training, if the model returns a loss that it finds sooner so.
  virtual void allow_loss_alone() = 0;
  /// Gives the weights of convolutions the layout of their images. LibTorch's kernels would then round otherwise.
  virtual void arrange_weights() = 0;
  /// Keeps the unsaved weights of products in the 16 bits that they are multiplied in. From then on, the forward pass
  /// always has that precision.
  virtual void narrow_unsaved(Precision precision) = 0;
  /// Lets the training pass keep only the inputs of the model's repeated blocks. Returns how many those are.
  virtual int64_t recompute_blocks() = 0;
  /// How many places each pass has changed in the graph that trains.
  [[nodiscard]] virtual std::map<std::string, int> passes() const = 0;
};

/// Reads no weights. Throws unless the model takes batches of any size.
[[nodiscard]] ExportedForm exported_form(const std::filesystem::path& path);

/// Whether most of the weights are frozen in the archive.
[[nodiscard]] bool is_mostly_frozen(const std::filesystem::path& path);

/// With a last stage that may check and rearrange the prediction. It must depend on nothing but shapes.
[[nodiscard]] Model exported(const std::filesystem::path& path, const ImportOptions& options,
                             std::function<at::Tensor(const at::Tensor&)> arrange);

}  // namespace detail
}  // namespace kindling
