// An input is a chat template and a list of messages, with a NUL between them.
#include <kindling/engine/data/text/tasks/detail/chat.hpp>

#include "../support/tokenizers.hpp"
#include "harness.hpp"

std::vector<std::string> fuzz::seeds() {
  const std::string chat = '\0' + std::string(R"([{"role": "user", "content": "a é"},
    {"role": "assistant", "content": "<think>b</think> good", "thinking": "c"}])");
  return {
      "{% for m in messages %}[{{ m['role'] }}] {{ m.content | trim }}[SEP]{% endfor %}{{ '[a' if "
      "add_generation_prompt }}" +
          chat,
      R"({# x #}{%- set ns = namespace(n=0) %}{% macro f(a, b=1) %}{{ a ~ b * 2 // 3 % -4 }}{% endmacro -%}
             {% for k, v in messages[-1].items() if v is not none %}{% set ns.n = ns.n + loop.index %}{% break %}{% endfor %}
             {% set t %}{{ {'a': [1.5, (2, 3)]} | tojson(indent=1) }}{% endset %}{% if 1 < ns.n <= 2 %}{% elif t in ['\u00e9'] %}
             {% else %}{% generation %}{{ f(t.split(',')[::-1] | map('upper') | join) }}{% endgeneration %}{% endif %}
             {{ messages | selectattr('role', 'eq', 'user') | list | length ~ range(3)[1] ~ strftime_now('%Y') }})" +
          chat};
}

void fuzz::read(std::string_view bytes) {
  static const kindling::Tokenizer tokenizer(test::word_piece_json);
  const kindling::detail::ChatSettings settings{std::string(bytes.substr(0, bytes.find('\0')))};
  static_cast<void>(
      kindling::detail::ChatFormat(settings).encode(bytes.substr(bytes.find('\0') + 1), "", {tokenizer, 64}));
}
