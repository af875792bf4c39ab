#include <kindling/apps/trainer/detail/preprocessing.hpp>

#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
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

}  // namespace

std::string Preprocessing::text() const {
  nlohmann::json content{{"format", preprocessing_format},
                         {"kindling", build_info().version},
                         {"data", data},
                         {"task", task},
                         {"reader", reader->type()}};
  content["fitted"] = reader->save();
  return content.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

Preprocessing Preprocessing::read(const std::filesystem::path& folder, const Registry& registry) {
  kindling::detail::InputFile source(folder / run_file::preprocessing);
  try {
    const auto content = nlohmann::json::parse(source.read_rest(size_t{1} << 32));
    if (content.at("format") != preprocessing_format)
      source.fail("it has format ", content["format"].dump(), ", which needs a newer Kindling");
    const auto make = registry.readers.find(content.at("reader").get<std::string>());
    if (make == registry.readers.end())
      source.fail("this program has no reader ", content["reader"].dump(), "; use the one that trained the run");
    Preprocessing result{{}, make->second(content.at("fitted")), content.at("data")};
    content.at("task").get_to(result.task);
    return result;
  } catch (const nlohmann::json::exception& error) {
    source.fail("it is damaged: ", error.what());
  }
}

}  // namespace detail
}  // namespace kindling::trainer
