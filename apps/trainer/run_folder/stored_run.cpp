#include <kindling/apps/trainer/run_folder/stored_run.hpp>

#include <algorithm>
#include <optional>

#include <kindling/apps/trainer/run_folder/preprocessing.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/data/table/table.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::trainer::detail {
namespace {

bool is_left_open(const Json& value) { return value.is_null() || value == "auto"; }

// What the older releases guessed of the training file. Nothing if that is gone.
std::optional<std::string> guessed_encoding(const Document& config) {
  const Json name = config.value("data.path");
  const auto path = name.is_string() ? config.resolve("data.path", name) : std::filesystem::path();
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  kindling::detail::InputFile file(path);
  kindling::detail::TextDecoder decoder;
  std::string bytes(size_t{1} << 20, '\0');
  for (bool is_first = true, is_last = false; !is_last; is_first = false) {
    const size_t count = file.read_some(bytes.data(), bytes.size());
    is_last = count < bytes.size();
    if (is_first && bytes.starts_with("PAR1")) break;
    if (is_first && (bytes[0] == 0) != (bytes[1] == 0)) return bytes[0] == 0 ? "utf-16be" : "utf-16le";
    if (std::string text; !decoder.decode({bytes.data(), count}, is_last, text)) return "windows-1252";
  }
  return "auto";
}

// Release 0.1.0 read some bytes of a Windows-1252 file as one character of UTF-8. Other text stays as it is.
std::string respelt_text(const std::string& stored) {
  std::string bytes;
  for (std::string_view rest = stored; !rest.empty();) {
    bytes += kindling::detail::convert_text(rest, "UTF-8", "WINDOWS-1252");
    if (rest.empty()) break;
    bytes += rest.front();
    rest.remove_prefix(1);
  }
  std::string_view rest = bytes;
  const std::string text = kindling::detail::convert_text(rest, "WINDOWS-1252");
  return rest.empty() ? text : stored;
}

Json respelt(Json value) {
  if (value.is_string()) return respelt_text(value);
  if (value.is_array()) std::ranges::transform(value, value.begin(), respelt);
  if (!value.is_object()) return value;
  Json object = Json::object();
  for (const auto& [key, member] : value.items()) object[respelt_text(key)] = key == "path" ? member : respelt(member);
  return object;
}

void migrate_run(StoredRun& run, const Document& given) {
  Document& config = run.config;
  const bool is_guessed = is_left_open(config.value("data.encoding"));
  take_older_defaults(config, given);
  Json saved = Json::parse(run.preprocessing, nullptr, /*allow_exceptions=*/false);
  if (!saved.is_object() || !saved["fitted"].is_object()) return;  // Whoever reads it says that it is damaged.
  const Json encoding = config.value("data.encoding");
  if (is_guessed && !is_left_open(encoding))
    saved["fitted"][saved["reader"] == "csv" ? "text_encoding" : "encoding"] = encoding;
  if (config.value("data.quotes_span_lines") == true) saved["fitted"]["quotes_span_lines"] = true;
  if (saved["reader"] == "csv") {
    config.assign("data.date_order", saved["fitted"].value("date_order", "auto"));
    // If the data is gone, only the user can tell that a run of 0.1.0 has read Windows-1252.
    const bool is_told = !saved["fitted"].contains("text_encoding") && !guessed_encoding(config) &&
                         plain_text(given.value("data.encoding")).ends_with("1252");
    if ((is_guessed && encoding == "windows-1252") || is_told) {
      saved = respelt(std::move(saved));
      for (const char* key : {"data", "classes"}) config.assign(key, respelt(config.value(key)));
    }
  }
  run.preprocessing = to_text(saved);
}

}  // namespace

StoredRun StoredRun::open(const std::filesystem::path& folder, const char* preprocessing, const Document& given) {
  StoredRun run;
  if (std::filesystem::exists(folder / preprocessing))
    run.preprocessing = kindling::detail::InputFile(folder / preprocessing).read_rest(Preprocessing::most_bytes);
  if (!std::filesystem::exists(folder / run_file::config)) return run;
  run.config = Document(folder / run_file::config);
  keep_arithmetic(run.config, run.config.root());
  if (has_older_defaults(run.config.root())) migrate_run(run, given);
  return run;
}

bool has_older_defaults(const Json& resolved) { return !resolved.contains(Json::json_pointer("/train/refit")); }

void keep_arithmetic(Document& config, const Json& resolved) {
  const Document stored(resolved, {});
  const auto keep = [&](const std::string& key, const Json& before_the_key) {
    if (config.value(key).is_null())
      config.assign(key, stored.value(key).is_null() ? before_the_key : stored.value(key));
  };
  keep("train.exact_replay", true);
  keep("train.shuffle_blocks", false);
  // A sweep has stored only its first trial, which may have another model. The two keys came together.
  const bool is_tabular = config.value("model") == "tabular" || config.value("model.type") == "tabular";
  if (is_tabular && stored.value("train.shuffle_blocks").is_null()) keep("model.version", 1);
}

void take_older_defaults(Document& config, const Document& moved) {
  const auto meant = [&](const char* key, const Json& value) {
    if (is_left_open(config.value(key))) config.assign(key, value);
  };
  meant("train.refit", false);
  const Json model = config.value("model.type");
  if (model == "exported") meant("model.id2label", false);
  if (model == "exported" || model == "torchscript") {
    meant("model.widen", false);
    meant("model.allow_one_mode", true);
  }
  const Json type = config.value("data.type");
  if (type == "image_folder") {
    meant("data.split_folders", false);
    meant("data.validation", config.root()["data"].contains("validation") ? 0 : 0.2);
    meant("data.test", 0);
  }
  if (type != "csv" && type != "parquet" && type != "text") return;
  meant("data.label_case", "keep");
  meant("data.missing", type == "text" ? std::vector<std::string>() : TableOptions().missing);
  if (type != "text") meant("data.split", "shuffled");
  if (type == "parquet") return;
  meant("data.quotes_span_lines", true);
  if (!is_left_open(config.value("data.encoding"))) return;
  const auto guessed = guessed_encoding(config);
  meant("data.encoding", guessed ? *guessed : guessed_encoding(moved).value_or("auto"));
}

Document with_stored_values(Document given, Json stored, const std::filesystem::path& folder) {
  const Document before(stored, {});
  for (const char* key : {"data.date_order", "data.encoding", "data.label_case", "data.missing", "data.split",
                          "train.refit", "train.select"}) {
    const bool is_same_type = given.value("data.type") == before.value("data.type") || key[0] == 't';
    if (is_same_type && is_left_open(given.value(key)) && !before.value(key).is_null())
      given.assign(key, before.value(key));
  }
  // A checkpoint takes the place of the weights that the run began with.
  if (const Json weights = before.value("model.weights");
      weights.is_string() && !std::filesystem::exists(weights.get<std::string>()))
    stored["model"].erase("weights");
  // Native code runs only if the user's own config names it.
  if (const Json file = before.value("train.compiled"); file.is_string()) {
    stored["train"].erase("compiled");
    if (!given.root().contains(Json::json_pointer("/train/compiled")))
      warn("the run goes on without its compiled step, and so with other rounding; to keep it, set train.compiled to " +
           to_text(file));
  }
  given.fill_in(stored);
  const Json source = given.value("model.path");
  if (source.is_string() && !std::filesystem::exists(given.resolve("model.path", source)) &&
      std::filesystem::exists(folder / run_file::model_source))
    given.assign("model.path", std::filesystem::absolute(folder / run_file::model_source).string());
  return given;
}

}  // namespace kindling::trainer::detail
