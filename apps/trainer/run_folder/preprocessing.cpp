#include <kindling/apps/trainer/run_folder/preprocessing.hpp>

#include <nlohmann/json.hpp>

#include <kindling/engine/version.hpp>

namespace kindling::trainer {

// NOLINTBEGIN: the library's macros.
NLOHMANN_JSON_SERIALIZE_ENUM(TaskKind, {{TaskKind::regression, "regression"},
                                        {TaskKind::multiclass, "multiclass"},
                                        {TaskKind::binary, "binary"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TargetMeaning, names, classes, offsets, scales)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Task, kind, input_shape, inputs, outputs, id_counts, target_mean, targets,
                                   zero_is_unknown, positive_class, threshold, class_weights)
// NOLINTEND

namespace detail {
namespace {

constexpr int preprocessing_format = 1;

// Those of a task that older files lack.
void for_each_optional_key(auto& task, const auto& visit) {
  visit("label_shape", task.label_shape);
  visit("has_targets", task.has_targets);
  visit("is_next_token", task.targets.is_next_token);
  visit("mask", task.mask);
  visit("cuts_padding", task.cuts_padding);
  visit("category_rows", task.category_rows);
  visit("class_outputs", task.class_outputs);
}

std::string as_saved(const nlohmann::json& content) {
  return content.dump(1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string Preprocessing::text() const {
  nlohmann::json content{{"format", preprocessing_format},
                         {"kindling", build_info().version},
                         {"data", data.sampled},
                         {"data_rest", data.rest},
                         {"task", task},
                         {"reader", reader->type()}};
  content["fitted"] = reader->save();
  for_each_optional_key(task, [&](const char* key, const auto& value) { content["task"][key] = value; });
  return as_saved(content) + '\n';
}

Preprocessing Preprocessing::parse(const std::string& text, const Registry& registry) {
  try {
    const auto content = nlohmann::json::parse(text);
    if (content.at("format") != preprocessing_format)
      throw InputError("it has format ", content["format"].dump(), ", which needs a newer Kindling");
    const auto make = registry.readers.find(content.at("reader").get<std::string>());
    if (make == registry.readers.end())
      throw InputError("this program has no reader ", content["reader"].dump(), "; use the one that trained the run");
    Preprocessing result{{}, make->second(content.at("fitted")), {content.at("data"), content.value("data_rest", "")}};
    content.at("task").get_to(result.task);
    for_each_optional_key(result.task,
                          [&](const char* key, auto& value) { value = content["task"].value(key, value); });
    return result;
  } catch (const nlohmann::json::exception& error) {
    throw InputError("it is damaged: ", error.what());
  }
}

bool Preprocessing::describes(const Splits& splits) const {
  const bool has_labels = reader->type() == "csv" || reader->type() == "image_folder";
  const auto without_encoding = [](const InputReader& any) {
    nlohmann::json saved = any.save();
    saved.erase("text_encoding");
    return as_saved(saved);
  };
  return !has_labels || without_encoding(*reader) == without_encoding(*splits.reader);
}

}  // namespace detail
}  // namespace kindling::trainer
