#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kindling/engine/base/named_tensors.hpp>

namespace c10 {
struct Event;
}

namespace kindling {

/// Tensors on their way from one device to the host, in a single transfer that the host does not wait for.
class Readback {
 public:
  /// Takes the values that the tensors have once the work queued so far is done. Later changes do not show.
  explicit Readback(const NamedTensors& tensors);

  /// Whether `get` would return without waiting.
  [[nodiscard]] bool ready() const;
  /// The tensors on the CPU. It waits until they are there.
  [[nodiscard]] NamedTensors get() const;

 private:
  struct Part {
    std::string name;
    std::vector<int64_t> shape;
    at::ScalarType dtype;
  };

  std::vector<Part> parts_;
  at::Tensor bytes_;
  std::shared_ptr<c10::Event> arrived_;
};

}  // namespace kindling
