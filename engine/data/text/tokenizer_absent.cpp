#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/tokenizer.hpp>

namespace kindling {

Tokenizer::Tokenizer(const std::string& /*json*/, Reading /*reading*/) {
  throw InputError("this build cannot tokenize text; install utf8proc and PCRE2, and build Kindling again");
}

void Tokenizer::encode(std::string_view /*text*/, TokenIds& /*ids*/) const {}
std::string Tokenizer::decode(int32_t /*id*/) const { return {}; }

}  // namespace kindling
