#include <kindling/engine/data/text/tasks/detail/chat.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/data/text/jinja/detail/template.hpp>

namespace kindling::detail {
namespace {

using jinja::Json;
using jinja::Value;
using Span = std::pair<size_t, size_t>;

Json parsed_list(std::string_view text, const char* what) {
  Json list = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!list.is_array()) throw InputError("the ", what, " must be a list, in JSON");
  jinja::require_modest(list);
  return list;
}

Json checked_messages(std::string_view text) {
  Json messages = parsed_list(text, "messages");
  for (Json& message : messages) {
    if (!message.is_object() || !message.value("role", Json()).is_string() ||
        !(message.contains("content") || message.contains("tool_calls")))
      throw InputError(R"(a message must be like {"role": "user", "content": "Hello"})");
    // transformers gives a template the reasoning under both of the names that templates use.
    for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
      const Json reasoning = message.value(key, Json());
      if (reasoning.is_null()) continue;
      message.emplace("thinking", Json(reasoning));
      message["reasoning_content"] = reasoning;
      break;
    }
  }
  return messages;
}

size_t shared_start(const auto& first, const auto& second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

// Where a turn lies in the `whole` chat. `prompt` is the chat before it, and `through` the chat that ends with it.
Span turn_in(std::string_view whole, std::string_view prompt, std::string_view through, const Json& content) {
  if (whole.starts_with(through) && through.starts_with(prompt)) return {prompt.size(), through.size()};
  // Some templates treat a last turn differently, or open its reasoning in the prompt. The content then shows the way.
  std::string_view said = content.is_string() ? content.get_ref<const std::string&>() : std::string_view();
  said = said.substr(0, said.find_last_not_of(" \t\r\n") + 1);
  said.remove_prefix(said.rfind('\n') + 1);
  said.remove_prefix(std::min(said.size(), said.find_first_not_of(" \t")));
  const size_t last = through.rfind(said);
  size_t begin = shared_start(prompt, whole);
  constexpr size_t longest_opening = 64;
  if (!said.empty() && last != std::string_view::npos && begin + longest_opening >= prompt.size()) {
    const std::string_view closing = through.substr(last + said.size());
    for (size_t end = whole.find(said, begin); end != std::string_view::npos; end = whole.find(said, end + 1)) {
      const size_t closed = shared_start(closing, whole.substr(end + said.size()));
      if (2 * closed >= closing.size() || closed >= 4) return {begin, end + said.size() + closed};
    }
  }
  throw InputError("the chat template does not show where the assistant's turn is; ",
                   "put that between {% generation %} and {% endgeneration %} in it");
}

}  // namespace

ChatFormat::ChatFormat(const ChatSettings& settings) try
    : settings_(&settings), template_(std::make_shared<jinja::Template>(settings.source)) {
} catch (const InputError& error) {
  throw InputError("the chat template: ", error.what());
}

Example ChatFormat::encode(std::string_view messages, std::string_view tools, const Examples& examples) const {
  const Value chat = checked_messages(messages);
  const auto is_answer = [](const Json& message) { return message["role"] == "assistant"; };
  if (std::ranges::none_of(*chat, is_answer)) return {};
  jinja::Variables variables(settings_->tokens.begin(), settings_->tokens.end());
  variables["tools"] = tools.empty() ? Json() : parsed_list(tools, "tools");
  variables["documents"] = Json();
  const auto render = [&](size_t count, bool with_prompt) {
    variables["messages"] = chat.slice(0, count, Json());
    variables["add_generation_prompt"] = with_prompt;
    try {
      return template_->render(variables, settings_->now);
    } catch (const InputError& error) {
      throw InputError("the chat template: ", error.what());
    }
  };

  const jinja::Rendering whole = render(chat->size(), /*with_prompt=*/false);
  Example example;
  examples.tokenizer.encode(whole.text, example.ids);
  example.labels.assign(example.ids.size(), ignored_label);
  const auto tokens_before = [&](size_t end) {
    if (end == whole.text.size()) return example.ids.size();
    while ((whole.text[end] & 0xc0) == 0x80) --end;
    TokenIds ids;
    examples.tokenizer.encode(std::string_view(whole.text).substr(0, end), ids);
    return shared_start(ids, example.ids);
  };
  size_t reached = 0;
  const auto label = [&](Span bytes) {
    if (reached >= examples.max_length) return;
    reached = tokens_before(bytes.second);
    for (size_t i = tokens_before(bytes.first); i < reached; ++i) example.labels[i] = example.ids[i];
  };
  std::ranges::for_each(whole.generated, label);
  for (size_t i = 0; whole.generated.empty() && i < chat->size() && reached < examples.max_length; ++i) {
    if (!is_answer(chat->at(i))) continue;
    if (i == 0) throw InputError("the chat begins with the assistant, so that turn answers nothing");
    const std::string through = i + 1 == chat->size() ? whole.text : render(i + 1, /*with_prompt=*/false).text;
    label(turn_in(whole.text, render(i, /*with_prompt=*/true).text, through, chat->at(i).value("content", Json())));
  }
  example.limit_to(examples.max_length);
  return example;
}

}  // namespace kindling::detail
