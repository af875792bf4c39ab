#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>
#include <nlohmann/json_fwd.hpp>

#include <kindling/models/detail/exported/size_expression.hpp>

namespace kindling::detail::pt2 {

struct Dimension {
  /// If it may vary, the size that the example had.
  int64_t size = 0;
  /// Both are empty if it is fixed. Otherwise: its formula, and the first symbol in that.
  std::string formula{};
  std::string symbol{};

  [[nodiscard]] bool is_fixed() const noexcept { return formula.empty(); }
};

/// What the export has recorded of a tensor.
struct TensorForm {
  TensorForm(std::string tensor_name, const nlohmann::json& meta);

  std::string name;
  at::ScalarType dtype;
  std::vector<Dimension> dimensions;
};

/// The shapes that a graph is right for. Nothing in the graph itself checks them.
class InputShapes {
 public:
  InputShapes() = default;
  InputShapes(std::vector<TensorForm> inputs, const nlohmann::json& model);

  [[nodiscard]] const std::vector<TensorForm>& inputs() const noexcept { return inputs_; }
  /// Throws unless the graph can take these tensors, one per input. An undefined one becomes zeros of a fitting shape.
  void check(std::vector<at::Tensor>& tensors) const;
  /// Throws if the batch size is fixed.
  void require_any_batch_size() const;
  /// The largest size that it may have, or 0 for any.
  [[nodiscard]] int64_t max_size(const Dimension& dimension) const;
  /// Conditions on sizes that `check` has to pass over.
  [[nodiscard]] const std::vector<std::string>& unreadable_guards() const noexcept { return unreadable_guards_; }

 private:
  struct Range {
    double min;
    double max;
  };

  void check_dimension(const TensorForm& input, size_t index, int64_t size, SizeValues& values) const;
  void check_guards(const std::vector<at::Tensor>& tensors) const;

  std::vector<TensorForm> inputs_;
  std::map<std::string, Range> ranges_;
  std::vector<std::string> guards_;
  std::vector<std::string> unreadable_guards_;
};

}  // namespace kindling::detail::pt2
