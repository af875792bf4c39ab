#include <algorithm>
#include <array>
#include <set>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling {
namespace {

constexpr int64_t encoding_format = 1;
using EnumNames = std::array<std::string_view, 3>;
constexpr EnumNames column_type_names{"number", "category", "id"};
constexpr EnumNames target_kind_names{"numbers", "classes", "binary"};

void require_sound(bool holds, const std::string& fault) {
  if (!holds) throw InputError("the saved encoding of the table is damaged: ", fault);
}

template <class Enum>
Enum enum_named(const EnumNames& names, const std::string& name) {
  const auto* found = std::ranges::find(names, name);
  require_sound(found != names.end(), "it has the unknown type \"" + name + '"');
  return static_cast<Enum>(found - names.begin());
}

std::string letter_text(char letter) { return letter == 0 ? std::string() : std::string(1, letter); }

nlohmann::json columns_to_json(const std::vector<ColumnEncoding>& columns) {
  auto list = nlohmann::json::array();
  for (const ColumnEncoding& column : columns) {
    nlohmann::json saved{{"name", column.name}, {"type", column_type_names.at(static_cast<size_t>(column.type))}};
    if (column.type == ColumnEncoding::Type::number) {
      saved["offset"] = column.offset;
      saved["scale"] = column.scale;
      if (column.range) saved["range"] = *column.range;
    } else {
      saved["labels"] = column.labels;
    }
    list.push_back(std::move(saved));
  }
  return list;
}

std::vector<ColumnEncoding> columns_from_json(const nlohmann::json& list) {
  require_sound(list.is_array() && !list.empty(), "it lacks inputs or targets");
  std::vector<ColumnEncoding> columns;
  columns.reserve(list.size());
  for (const nlohmann::json& saved : list) {
    ColumnEncoding& column = columns.emplace_back();
    saved.at("name").get_to(column.name);
    column.type = enum_named<ColumnEncoding::Type>(column_type_names, saved.at("type").get<std::string>());
    if (column.type == ColumnEncoding::Type::number) {
      saved.at("offset").get_to(column.offset);
      saved.at("scale").get_to(column.scale);
      if (saved.contains("range")) saved["range"].get_to(column.range.emplace());
      require_sound(column.scale > 0, "the scale of \"" + column.name + "\" is not above 0");
    } else {
      saved.at("labels").get_to(column.labels);
      const std::set<std::string_view> different(column.labels.begin(), column.labels.end());
      require_sound(!different.empty() && different.size() == column.labels.size(),
                    "the labels of \"" + column.name + "\" are missing or repeated");
    }
  }
  return columns;
}

}  // namespace

nlohmann::json TableEncoding::to_json() const {
  return {{"format", encoding_format},
          {"inputs", columns_to_json(inputs)},
          {"targets", columns_to_json(targets)},
          {"target_kind", target_kind_names.at(static_cast<size_t>(target_kind))},
          {"id_columns", id_columns},
          {"missing", missing},
          {"delimiter", letter_text(delimiter)},
          {"decimal", letter_text(decimal)},
          {"text_encoding", text_encoding}};
}

TableEncoding TableEncoding::from_json(const nlohmann::json& saved) {
  using enum ColumnEncoding::Type;
  TableEncoding encoding;
  try {
    if (saved.at("format") != encoding_format) {
      throw InputError("the saved encoding of the table has format ", saved.at("format").dump(),
                       ", but this version reads format ", encoding_format);
    }
    encoding.inputs = columns_from_json(saved.at("inputs"));
    encoding.targets = columns_from_json(saved.at("targets"));
    encoding.target_kind = enum_named<TargetKind>(target_kind_names, saved.at("target_kind").get<std::string>());
    saved.at("id_columns").get_to(encoding.id_columns);
    saved.at("missing").get_to(encoding.missing);
    encoding.delimiter = saved.at("delimiter").get<std::string>()[0];
    encoding.decimal = saved.at("decimal").get<std::string>()[0];
    encoding.text_encoding = saved.value("text_encoding", "");
  } catch (const nlohmann::json::exception& error) {
    require_sound(/*holds=*/false, error.what());
  }
  const auto ids = std::ranges::count(encoding.inputs, id, &ColumnEncoding::type);
  require_sound(ids == 0 || ids == std::ssize(encoding.inputs), "it mixes ids with other inputs");
  const bool labelled = encoding.targets.size() == 1 && encoding.targets[0].type == category;
  const bool numeric = std::ranges::all_of(encoding.targets, [](const auto& each) { return each.type == number; });
  require_sound(
      labelled ? encoding.target_kind != TargetKind::numbers : numeric && encoding.target_kind != TargetKind::classes,
      "its targets are not of its target_kind");
  return encoding;
}

}  // namespace kindling
