#include <algorithm>
#include <array>
#include <set>
#include <span>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/dates.hpp>
#include <kindling/engine/data/table/detail/labels.hpp>
#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling {
namespace {

constexpr int64_t newest_format = 2;
constexpr std::array<std::string_view, 6> column_type_names{"number",        "category", "id",
                                                            "robust_number", "date",     "category_id"};
constexpr std::array<std::string_view, 3> target_kind_names{"numbers", "classes", "binary"};
constexpr std::array<std::string_view, 4> cycle_names{"day", "week", "month", "year"};

bool is_rich(const ColumnEncoding& column) {
  return column.type == ColumnEncoding::Type::robust_number || column.type == ColumnEncoding::Type::date;
}

void require_sound(bool holds, const std::string& fault) {
  if (!holds) throw InputError("the saved encoding of the table is damaged: ", fault);
}

template <class Enum>
Enum enum_named(std::span<const std::string_view> names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  require_sound(found != names.end(), "it has the unknown type \"" + name + '"');
  return static_cast<Enum>(found - names.begin());
}

std::string letter_text(char letter) { return letter == 0 ? std::string() : std::string(1, letter); }

nlohmann::json columns_to_json(const std::vector<ColumnEncoding>& columns) {
  auto list = nlohmann::json::array();
  for (const ColumnEncoding& column : columns) {
    nlohmann::json saved{{"name", column.name}, {"type", column_type_names.at(static_cast<size_t>(column.type))}};
    if (column.type == ColumnEncoding::Type::number || is_rich(column)) {
      saved["offset"] = column.offset;
      saved["scale"] = column.scale;
      if (column.range) saved["range"] = *column.range;
    } else {
      saved["labels"] = column.labels;
    }
    if (is_rich(column)) {
      saved["quantiles"] = column.quantiles;
      saved["cycles"] = nlohmann::json::array();
      for (const Cycle cycle : column.cycles) saved["cycles"].push_back(cycle_names.at(static_cast<size_t>(cycle)));
      saved["flags_missing"] = column.flags_missing;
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
    if (column.type == ColumnEncoding::Type::number || is_rich(column)) {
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
    if (!is_rich(column)) continue;
    saved.at("quantiles").get_to(column.quantiles);
    require_sound(column.quantiles.size() != 1 && std::ranges::is_sorted(column.quantiles),
                  "the quantiles of \"" + column.name + "\" do not ascend");
    for (const nlohmann::json& cycle : saved.at("cycles"))
      column.cycles.push_back(enum_named<Cycle>(cycle_names, cycle.get<std::string>()));
    require_sound(column.cycles.empty() || column.type == ColumnEncoding::Type::date,
                  '"' + column.name + "\" has cycles, but is no date");
    saved.at("flags_missing").get_to(column.flags_missing);
  }
  return columns;
}

}  // namespace

nlohmann::json TableEncoding::to_json() const {
  return {{"format", newest_format},
          {"inputs", columns_to_json(inputs)},
          {"targets", columns_to_json(targets)},
          {"target_kind", target_kind_names.at(static_cast<size_t>(target_kind))},
          {"id_columns", id_columns},
          {"missing", missing},
          {"delimiter", letter_text(delimiter)},
          {"decimal", letter_text(decimal)},
          {"text_encoding", text_encoding},
          {"columns", columns},
          {"date_order", detail::date_order_names.at(static_cast<size_t>(date_order))},
          {"label_case", detail::label_case_names.at(static_cast<size_t>(label_case))},
          {"missing_is_certain", missing_is_certain},
          {"quotes_span_lines", quotes_span_lines}};
}

TableEncoding TableEncoding::from_json(const nlohmann::json& saved) {
  using enum ColumnEncoding::Type;
  TableEncoding encoding;
  try {
    if (saved.at("format") != 1 && saved.at("format") != newest_format) {
      throw InputError("the saved encoding of the table has format ", saved.at("format").dump(),
                       ", but this version reads formats up to ", newest_format);
    }
    encoding.inputs = columns_from_json(saved.at("inputs"));
    encoding.targets = columns_from_json(saved.at("targets"));
    encoding.target_kind = enum_named<TargetKind>(target_kind_names, saved.at("target_kind").get<std::string>());
    saved.at("id_columns").get_to(encoding.id_columns);
    saved.at("missing").get_to(encoding.missing);
    encoding.delimiter = saved.at("delimiter").get<std::string>()[0];
    encoding.decimal = saved.at("decimal").get<std::string>()[0];
    encoding.text_encoding = saved.value("text_encoding", "");
    encoding.columns = saved.value("columns", encoding.columns);
    encoding.date_order = enum_named<DateOrder>(detail::date_order_names, saved.value("date_order", "auto"));
    encoding.label_case = enum_named<LabelCase>(detail::label_case_names, saved.value("label_case", "keep"));
    encoding.missing_is_certain = saved.value("missing_is_certain", true);
    encoding.quotes_span_lines = saved.value("quotes_span_lines", false);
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
