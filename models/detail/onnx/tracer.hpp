#pragma once

#include <unordered_map>

#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {

/// While it lives, it adds to a graph what this thread's operators compute from the inputs. Whatever does not depend on
/// an input becomes a constant.
class Tracer final : public OpWatcher {
 public:
  explicit Tracer(Graph& graph) : OpWatcher(/*sees_custom_operators=*/true), graph_(graph) {}
  ~Tracer() override = default;

  /// Says that a tensor has this value in the graph.
  void bind(const at::Tensor& tensor, Value value);
  /// The value of a tensor that the traced code has returned. Throws if that code cannot be a graph.
  Value output(const at::Tensor& tensor);

 private:
  /// An operator that has started. One with no schema is passed over, with all that it calls.
  struct Frame {
    const c10::FunctionSchema* schema = nullptr;
    std::vector<c10::IValue> arguments{};
    const Translation* translation = nullptr;
    /// Whether it only calls other operators, which are then translated in its place.
    bool is_composite = false;
  };
  struct Binding {
    /// It keeps the address from being used again.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    Value value;
    /// The number of writes in place before it was made. For a constant: the tensor's version.
    int64_t age;
  };
  struct Write {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    std::string operator_name;
    int64_t number;
  };

  void op_started(const at::RecordFunction& op, int depth) override;
  void op_ended(const at::RecordFunction& op, int depth) override;
  void host_work_announced(const char* what) override { failure_ = what; }

  void translate(const Frame& frame, const std::vector<at::Tensor>& results);
  Value translate_result(const Frame& frame, const Call& call);
  /// With the outermost operator that has called it.
  [[nodiscard]] std::string name_for_user(const Frame& frame) const;
  [[nodiscard]] const Write* write_to(const at::Tensor& tensor) const;
  [[nodiscard]] bool depends_on_input(const at::Tensor& tensor) const;
  Value value_of(const at::Tensor& tensor);

  Graph& graph_;
  std::vector<Frame> frames_;
  std::unordered_map<const void*, Binding> computed_;
  std::unordered_map<const void*, Binding> constants_;
  /// The latest write in place to each storage. Other views of it are out of date in the graph.
  std::unordered_map<const void*, Write> writes_;
  int64_t write_count_ = 0;
  std::string failure_;
};

}  // namespace kindling::detail::onnx
