#include <kindling/engine/data/text/tasks/detail/chat.hpp>

#include <algorithm>
#include <ranges>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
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
        (message.value("content", Json()).is_null() && message.value("tool_calls", Json()).is_null()))
      throw InputError(R"(a message must be like {"role": "user", "content": "Hello"})");
    // The turns of an "Assistant" would not count.
    if (const std::string role = message["role"];
        role.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos)
      throw InputError("the role ", in_quotes(role),
                       R"( must be one word in lower case, such as "user" or "assistant")");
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

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
}

// Where a turn lies in the `whole` chat, from `earliest` on. `prompt` is the chat before the turn, `through` the chat
// that ends with it, and `said` its content.
Span turn_in(std::string_view whole, std::string_view prompt, std::string_view through, std::string_view said,
             size_t earliest) {
  constexpr size_t none = std::string_view::npos;
  // A template may leave out the reasoning that an answer begins with.
  std::string_view ending = said.substr(said.rfind('\n') + 1);
  if (ending.rfind("</think>") != none) ending = trimmed(ending.substr(ending.rfind("</think>") + 8));
  const size_t last = through.rfind(ending);
  if (whole.starts_with(through) && through.starts_with(prompt) && last != none && last >= prompt.size())
    return {prompt.size(), through.size()};

  // Some templates write a last turn, or a last question, otherwise than the earlier ones. The content then shows the
  // way.
  const std::string_view closing = last == none ? "" : through.substr(last + ending.size());
  size_t found =
      ending.empty() || last == none ? none : whole.find(ending, std::max(earliest, shared_start(prompt, whole)));
  for (; found != none; found = whole.find(ending, found + 1)) {
    const size_t end = found + ending.size();
    const size_t closed = shared_start(closing, whole.substr(end));
    if (closed < std::min<size_t>(closing.size(), 4)) continue;
    const size_t own = shared_start(std::views::reverse(said), std::views::reverse(whole.substr(0, end)));
    return {whole.starts_with(prompt) ? prompt.size() : end - own, end + closed};
  }
  throw InputError("the chat template does not show where the assistant's turn is; ",
                   "put that between {% generation %} and {% endgeneration %} in it");
}

// The number of `ids` that lie before the end of `beginning`, with which their text begins. One that reaches past it
// counts if `rounds_up`.
size_t tokens_in(std::string_view beginning, const TokenIds& ids, const Tokenizer& tokenizer, bool rounds_up) {
  TokenIds own;
  tokenizer.encode(beginning, own);
  size_t count = shared_start(own, ids);
  int64_t bytes = 0;
  for (size_t i = count; i < own.size(); ++i) bytes += std::ssize(tokenizer.decode(own[i]));
  while (bytes > 0 && count < ids.size()) {
    bytes -= std::ssize(tokenizer.decode(ids[count]));
    count += bytes >= 0 || rounds_up ? 1 : 0;
  }
  return count;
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
  const auto tokens_before = [&](size_t end, bool rounds_up) {
    if (end == whole.text.size()) return example.ids.size();
    while ((whole.text[end] & 0xc0) == 0x80) --end;
    return tokens_in(std::string_view(whole.text).substr(0, end), example.ids, examples.tokenizer, rounds_up);
  };
  size_t reached = 0;
  const auto label = [&](Span bytes) {
    if (reached >= examples.max_length) return;
    reached = tokens_before(bytes.second, /*rounds_up=*/!whole.generated.empty());
    for (size_t i = tokens_before(bytes.first, /*rounds_up=*/false); i < reached; ++i)
      example.labels[i] = example.ids[i];
  };
  std::ranges::for_each(whole.generated, label);
  Span turn;
  for (size_t i = 0; whole.generated.empty() && i < chat->size() && reached < examples.max_length; ++i) {
    if (!is_answer(chat->at(i))) continue;
    if (i == 0) throw InputError("the chat begins with the assistant, so that turn answers nothing");
    const std::string through = i + 1 == chat->size() ? whole.text : render(i + 1, /*with_prompt=*/false).text;
    const Value content = chat[i][std::string("content")];
    const std::string_view said = content->is_string() ? trimmed(content.string()) : "";
    label(turn = turn_in(whole.text, render(i, /*with_prompt=*/true).text, through, said, turn.second));
  }
  example.limit_to(examples.max_length);
  return example;
}

}  // namespace kindling::detail
