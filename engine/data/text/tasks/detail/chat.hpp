#pragma once

#include <memory>

#include <kindling/engine/data/text/tasks/detail/examples.hpp>
#include <kindling/engine/data/text/text_encoding.hpp>

namespace kindling::detail {

namespace jinja {
class Template;
}

/// Turns a chat into the ids of transformers' `apply_chat_template`, with labels for the assistant's turns.
class ChatFormat {
 public:
  /// `settings` must outlive it.
  explicit ChatFormat(const ChatSettings& settings);

  /// `messages` is JSON, and so is `tools` unless it is empty.
  [[nodiscard]] Example encode(std::string_view messages, std::string_view tools, const Examples& examples) const;

 private:
  const ChatSettings* settings_;
  std::shared_ptr<const jinja::Template> template_;
};

}  // namespace kindling::detail
