#include <kindling/engine/data/text/jinja/detail/template.hpp>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>

namespace kindling::detail::jinja {
namespace {

using Flow = Template::Flow;
using Statement = Template::Statement;
using Names = std::vector<std::string>;

constexpr const char* blanks = " \t\n\f\v";

Statement printing(Expression value) {
  return [value = std::move(value)](Context& context, Rendering& out) {
    out.text += value(context).text();
    if (out.text.size() > max_text_bytes) throw InputError("it gives more than ", max_text_bytes >> 20, " MiB of text");
    return Flow::next;
  };
}

// Runs a block with variables of its own.
Flow in_scope(const Statement& block, Variables own, Context& context, Rendering& out) {
  context.scopes.push_back(std::move(own));
  const Flow flow = block(context, out);
  context.scopes.pop_back();
  return flow;
}

std::string text_of(const Statement& block, Variables own, Context& context) {
  Rendering inner;
  in_scope(block, std::move(own), context, inner);
  if (!inner.generated.empty()) refuse("a block \"generation\" inside a macro or \"set\"");
  return std::move(inner.text);
}

Variables unpacked(const Names& names, const Value& value) {
  const std::vector<Value> parts = names.size() == 1 ? std::vector{value} : value.elements();
  if (parts.size() != names.size()) throw InputError("it unpacks ", parts.size(), " values into ", names.size());
  Variables variables;
  for (size_t i = 0; i < names.size(); ++i) variables[names[i]] = parts[i];
  return variables;
}

Value loop_at(const std::vector<Value>& elements, size_t index, bool with_neighbours) {
  const size_t size = elements.size();
  Json loop{{"index0", index},          {"index", index + 1},  {"revindex0", size - index - 1}, {"length", size},
            {"revindex", size - index}, {"first", index == 0}, {"last", index + 1 == size}};
  if (with_neighbours && index > 0) loop["previtem"] = *elements[index - 1];
  if (with_neighbours && index + 1 < size) loop["nextitem"] = *elements[index + 1];
  return loop;
}

class TemplateReader {
 public:
  explicit TemplateReader(std::string_view source) : source_(source), tag_(source) {}

  // Up to a tag that begins with one of `ends`, whose word it leaves in `end_`. Without any, up to the end.
  Statement block(std::initializer_list<std::string_view> ends = {}) {
    const Nesting nesting(depth_);
    std::vector<Statement> statements;
    for (bool has_ended = false; !has_ended;) {
      const char kind = read_text(statements);
      if (kind == '{') {
        statements.push_back(printing(tag_.expression()));
        close("}}");
      } else if (kind == '#') {
        const size_t end = std::min(tag_.rest.find("#}"), tag_.rest.size());
        tag_.rest.remove_prefix(
            end - (tag_.rest.substr(0, end).ends_with('-') || tag_.rest.substr(0, end).ends_with('+') ? 1 : 0));
        close("#}");
      } else if (kind == '%') {
        end_ = tag_.name();
        has_ended = std::ranges::count(ends, end_) > 0;
        if (!has_ended) statements.push_back(statement(std::string(end_)));
      } else if (has_ended = true; ends.size() > 0) {
        throw InputError("it lacks \"", *std::prev(ends.end()), '"');
      }
    }
    return [statements = std::move(statements)](Context& context, Rendering& out) {
      const Nesting inner(context.depth);
      context.count_step();
      Flow flow = Flow::next;
      for (auto each = statements.begin(); each != statements.end() && flow == Flow::next; ++each)
        flow = (*each)(context, out);
      return flow;
    };
  }

  [[nodiscard]] int64_t line() const { return 1 + std::count(source_.begin(), tag_.rest.begin(), '\n'); }

 private:
  // Takes the text before the next tag, and the tag's opening. Returns its second character, or NUL if there is none.
  char read_text(std::vector<Statement>& statements) {
    std::string_view rest = tag_.rest;
    size_t size = rest.find('{');
    while (size < rest.size() && rest.substr(size + 1, 1).find_first_of("{%#") != 0) size = rest.find('{', size + 1);
    std::string_view text = rest.substr(0, size);
    const char kind = text.size() < rest.size() ? rest[size + 1] : '\0';
    rest.remove_prefix(text.size() + (kind != 0 ? 2 : 0));
    if (rest.starts_with('-')) {
      text = text.substr(0, text.find_last_not_of(blanks) + 1);
    } else if (!rest.starts_with('+') && (kind == '%' || kind == '#')) {
      const std::string_view unindented = text.substr(0, text.find_last_not_of(" \t") + 1);
      if (unindented.end() == source_.begin() || *std::prev(unindented.end()) == '\n') text = unindented;
    }
    tag_ = ExpressionReader(rest.substr(rest.starts_with('-') || rest.starts_with('+') ? 1 : 0));
    if (!text.empty()) statements.push_back(printing([value = Value(std::string(text))](Context&) { return value; }));
    return kind;
  }

  void close(const std::string& closing = "%}") {
    std::string_view& rest = tag_.rest;
    if (tag_.take('-' + closing)) {
      rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(blanks)));
    } else if (!tag_.take('+' + closing)) {
      tag_.expect(closing);
      if (closing != "}}" && rest.starts_with('\n')) rest.remove_prefix(1);
    }
  }

  // The rest of a tag, the block after it, and the tag that ends that.
  Statement whole_block(std::string_view end) {
    close();
    Statement body = block({end});
    close();
    return body;
  }

  Statement statement(const std::string& word) {
    if (word == "if") return condition();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return macro();
    if (word == "generation") {
      return [body = whole_block("endgeneration")](Context& context, Rendering& out) {
        const size_t begin = out.text.size();
        const Flow flow = in_scope(body, {}, context, out);
        out.generated.emplace_back(begin, out.text.size());
        return flow;
      };
    }
    if (word != "break" && word != "continue") refuse("the tag ", in_quotes(word));
    close();
    return [flow = word == "break" ? Flow::leave : Flow::skip](Context&, Rendering&) { return flow; };
  }

  Statement condition() {
    std::vector<std::pair<Expression, Statement>> branches;
    while (branches.empty() || end_ == "elif") {
      Expression test = tag_.expression();
      close();
      branches.emplace_back(std::move(test), block({"elif", "else", "endif"}));
    }
    if (end_ == "else") {
      branches.emplace_back(nullptr, whole_block("endif"));
    } else {
      close();
    }
    return [branches = std::move(branches)](Context& context, Rendering& out) {
      for (const auto& [test, body] : branches) {
        if (!test || test(context).is_true()) return body(context, out);
      }
      return Flow::next;
    };
  }

  Names names() {
    const bool has_brackets = tag_.take("(");
    Names all{tag_.name()};
    while (tag_.take(",")) all.push_back(tag_.name());
    if (has_brackets) tag_.expect(")");
    return all;
  }

  Statement loop() {
    const Names targets = names();
    tag_.expect("in");
    const Expression list = tag_.expression(/*conditional=*/false);
    const Expression filter = tag_.take("if") ? tag_.expression() : nullptr;
    const std::string_view before = tag_.rest;
    Statement body = whole_block("endfor");
    const std::string_view written(before.begin(), tag_.rest.begin());
    const bool with_neighbours = written.find("previtem") != written.find("nextitem");
    return [=, body = std::move(body)](Context& context, Rendering& out) {
      std::vector<Value> elements = list(context).elements();
      std::erase_if(elements, [&](const Value& each) {
        context.count_step();
        context.scopes.push_back(unpacked(targets, each));
        const bool is_dropped = filter && !filter(context).is_true();
        context.scopes.pop_back();
        return is_dropped;
      });
      for (size_t i = 0; i < elements.size(); ++i) {
        Variables own = unpacked(targets, elements[i]);
        own["loop"] = loop_at(elements, i, with_neighbours);
        if (in_scope(body, std::move(own), context, out) == Flow::leave) break;
      }
      return Flow::next;
    };
  }

  Statement assignment() {
    const Names targets = names();
    const std::string member = targets.size() == 1 && tag_.take(".") ? tag_.name() : "";
    Expression value;
    if (tag_.take("=")) {
      value = tag_.expression();
      close();
    } else {
      value = [body = whole_block("endset")](Context& context) { return Value(text_of(body, {}, context)); };
    }
    return [=](Context& context, Rendering&) {
      if (!member.empty()) {
        context.variable(targets.front()).assign(member, value(context));
      } else {
        for (const auto& [name, part] : unpacked(targets, value(context))) context.scopes.back()[name] = part;
      }
      return Flow::next;
    };
  }

  Statement macro() {
    const std::string name = tag_.name();
    std::vector<std::pair<std::string, Expression>> parameters;
    for (tag_.expect("("); !tag_.take(")"); tag_.take(",")) {
      const std::string parameter = tag_.name();
      parameters.emplace_back(parameter, tag_.take("=") ? tag_.expression() : nullptr);
    }
    const auto body = std::make_shared<Statement>(whole_block("endmacro"));
    const auto call = [parameters, body](Context& context, const Arguments& given) {
      const Nesting nesting(context.depth);
      Variables own;
      for (size_t i = 0; const auto& [parameter, usual] : parameters)
        own[parameter] = given.get(i++, parameter, usual ? usual(context) : Value());
      // It sees the outermost variables, and none of its caller's.
      auto callers = std::exchange(context.scopes, {context.scopes.front()});
      const Value result = text_of(*body, std::move(own), context);
      context.scopes = std::move(callers);
      return result;
    };
    return [name, call](Context& context, Rendering&) {
      if (context.scopes.size() > 1) refuse("a macro inside a loop or another macro");
      context.macros[name] = call;
      return Flow::next;
    };
  }

  std::string_view source_;
  ExpressionReader tag_;
  std::string end_;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) {
  TemplateReader reader(source.substr(0, source.size() - (source.ends_with('\n') ? 1 : 0)));
  try {
    body_ = reader.block();
  } catch (const InputError& error) {
    throw InputError("line ", reader.line(), ": ", error.what());
  }
}

Rendering Template::render(Variables variables, int64_t now) const try {
  Context context{{std::move(variables)}, now};
  Rendering result;
  body_(context, result);
  return result;
} catch (const Json::exception& error) {
  throw InputError(error.what());
}

}  // namespace kindling::detail::jinja
