#pragma once

#include <kindling/engine/data/text/jinja/detail/expression.hpp>

namespace kindling::detail::jinja {

struct Rendering {
  std::string text;
  /// The first byte and the end of each block `generation`.
  std::vector<std::pair<size_t, size_t>> generated;
};

/// The part of Jinja that chat templates use, with the settings of transformers. What it cannot render exactly, it
/// refuses with an InputError: when it reads it, or for a filter, test, method or function when it gets there.
class Template {
 public:
  enum class Flow { next, skip, leave };
  using Statement = std::function<Flow(Context&, Rendering&)>;

  explicit Template(std::string_view source);

  /// `now` is as for `call_function`.
  [[nodiscard]] Rendering render(Variables variables, int64_t now) const;

 private:
  Statement body_;
};

}  // namespace kindling::detail::jinja
