#include <algorithm>
#include <set>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/detail/parsed_table.hpp>

namespace kindling::detail {
namespace {

using ColumnNames = std::vector<std::string>;

void check_table_options(const TableOptions& options) {
  if (options.target.empty()) throw InputError(R"("target" must name at least one column)");
  if (options.user.empty() != options.item.empty()) throw InputError(R"("user" and "item" are needed together)");
  if (!options.user.empty() && (!options.features.empty() || options.target.size() > 1))
    throw InputError(R"(with "user" and "item" there is one target, and there are no "features")");
  if (options.target_kind == TargetKind::classes && options.target.size() > 1)
    throw InputError("classes come from one target column, but there are ", options.target.size());
  if ((options.split == SplitBy::group || options.split == SplitBy::time) && options.split_column.empty())
    throw InputError(R"(a split by group or time needs a "split_column")");
  if ((options.split == SplitBy::automatic || options.split == SplitBy::shuffled || options.split == SplitBy::random) &&
      !options.split_column.empty())
    throw InputError(R"("split_column" needs a "split": "group", "time" or "stratified")");
}

// For each column of the file: which of these options names it, if any. Two may not name the same.
std::vector<std::string_view> uses_of(const TableReader& reader,
                                      const std::vector<std::pair<std::string_view, ColumnNames>>& lists) {
  std::vector<std::string_view> uses(reader.header().size());
  for (const auto& [option, names] : lists) {
    for (const std::string& name : names) {
      // Ignoring is the way out for columns that share a name.
      if (option == "ignore" && std::ranges::count(reader.header(), name) > 1) continue;
      std::string_view& use = uses[reader.column(name)];
      if (use == option) reader.fail("the column ", in_quotes(name), " is twice in \"", option, '"');
      if (!use.empty()) reader.fail("the column ", in_quotes(name), " is in both \"", use, "\" and \"", option, '"');
      use = option;
    }
  }
  return uses;
}

}  // namespace

std::vector<ParsedColumn> choose_columns(const TableReader& reader, const TableOptions& options,
                                         std::vector<std::string>& notes) {
  using Role = ParsedColumn::Role;
  using Type = ParsedColumn::Type;
  check_table_options(options);
  const ColumnNames pair = options.user.empty() ? ColumnNames() : ColumnNames{options.user, options.item};
  ColumnNames ids = options.id;
  std::erase_if(ids, [&](const std::string& name) { return std::ranges::count(pair, name) > 0; });
  const auto uses = uses_of(reader, {{"target", options.target},
                                     {"user, item", pair},
                                     {"features", options.features},
                                     {"id", ids},
                                     {"ignore", options.ignore}});
  const auto types = uses_of(reader, {{"numeric", options.numeric}, {"categorical", options.categorical}});
  const auto declared_type = [&](const std::string& name) {
    const std::string_view type = types[reader.column(name)];
    if (type.empty()) return Type::undecided;
    return type == "numeric" ? Type::numbers : Type::labels;
  };
  std::vector<ParsedColumn> columns;
  const auto add = [&](const std::string& name, Role role, Type type) {
    columns.push_back({name, reader.column(name), role, type});
  };

  for (const std::string& name : pair) add(name, Role::id, Type::labels);
  for (const std::string& name : options.features) add(name, Role::feature, declared_type(name));
  const bool takes_the_rest = columns.empty();
  const std::set<std::string_view> ignored(options.ignore.begin(), options.ignore.end());
  ColumnNames unused;
  for (size_t i = 0; i < uses.size(); ++i) {
    const std::string& name = reader.header()[i];
    if (name.empty() || (!uses[i].empty() && uses[i] != "ignore")) continue;
    const bool is_trend = options.split == SplitBy::time && options.inputs != TableInputs::basic;
    if (name == options.split_column && options.split != SplitBy::stratified && !is_trend) continue;
    if (takes_the_rest && !ignored.contains(name)) {
      add(name, Role::feature, declared_type(name));
    } else {
      unused.push_back(in_quotes(name));
    }
  }
  if (const auto unnamed = std::ranges::count(reader.header(), ""); unnamed > 0)
    unused.push_back(counted(unnamed, "unnamed column"));
  if (!unused.empty()) notes.push_back("ignored: " + short_list(unused));

  for (const std::string& name : options.target) {
    const bool labelled = options.target_kind.value_or(TargetKind::numbers) != TargetKind::numbers;
    Type type = declared_type(name);
    if (type == Type::labels && (options.target_kind == TargetKind::numbers || options.target.size() > 1))
      reader.fail("the target ", in_quotes(name), R"( is in "categorical", but this task needs numbers)");
    if (options.target_kind || options.target.size() > 1 || !pair.empty())
      type = labelled && options.target.size() == 1 ? Type::labels : Type::numbers;
    add(name, Role::target, type);
  }
  if (!options.split_column.empty())
    add(options.split_column, Role::split, options.split == SplitBy::time ? Type::times : Type::labels);
  return columns;
}

}  // namespace kindling::detail
