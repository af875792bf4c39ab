#include <kindling/apps/trainer/sources/image_source.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/images/detail/image_list.hpp>
#include <kindling/engine/data/images/image_folder.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling::trainer::detail {
namespace {

class ImageReader : public InputReader {
 public:
  ImageReader(const ImageFormat& format, std::vector<std::string> classes)
      : format_(format), classes_(std::move(classes)) {
    kindling::detail::require_valid(format_);
  }

  [[nodiscard]] int64_t bits() const { return format_.bits; }

  [[nodiscard]] std::string type() const override { return "image_folder"; }
  [[nodiscard]] nlohmann::json save() const override {
    return {{"channels", format_.channels}, {"height", format_.height}, {"width", format_.width},
            {"resize", format_.resize},     {"bits", format_.bits},     {"classes", classes_}};
  }
  [[nodiscard]] std::vector<std::string> id_names(const Input& /*input*/) const override { return {"file"}; }

  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override {
    const kindling::detail::ImageList list = list_of(input);
    for (const std::string& note : list.notes) warn(note);
    const at::Tensor labels = input.with_targets ? at::tensor(list.labels(classes_), at::kLong) : at::Tensor();
    const int64_t image_bytes = format_.channels * format_.height * format_.width * (bits() == 16 ? 4 : 1);
    const int64_t step = std::max<int64_t>(1, 4 * kindling::detail::piece_bytes / image_bytes);
    for (int64_t first = 0; first < std::ssize(list.files); first += step) {
      const auto files = std::span(list.files).subspan(first, std::min(step, std::ssize(list.files) - first));
      InputChunk chunk{Dataset{kindling::detail::image_column(read_images(files, format_, Backing::memory))}};
      if (input.with_targets) chunk.rows.add({"target", labels.slice(0, first, first + step)});
      std::vector<std::string>& names = chunk.ids.emplace_back();
      names.reserve(files.size());
      for (const auto& file : files) names.push_back(file.lexically_relative(list.folder));
      take(chunk);
    }
  }

 private:
  static kindling::detail::ImageList list_of(const Input& input) {
    if (!input.target_path.empty()) throw InputError("images take their targets from their folders, not from --target");
    std::error_code ignored;
    if (std::filesystem::is_directory(input.path, ignored) || input.with_targets) {
      if (std::filesystem::is_regular_file(input.path, ignored)) {
        throw InputError(input.path.string(), ": one file has no target; give a folder that has a folder per class");
      }
      return kindling::detail::list_images(input.path, /*in_classes=*/input.with_targets);
    }
    return {input.path.parent_path(), {input.path}};
  }

  ImageFormat format_;
  std::vector<std::string> classes_;
};

// "validation" or "test".
struct HeldOutImages {
  std::optional<double> fraction{};
  std::optional<std::filesystem::path> path{};

  // What the config says goes before the split that the folder has.
  [[nodiscard]] HeldOutImages settled(const std::optional<std::filesystem::path>& split, double usual) const {
    if (fraction || path) return *this;
    return split ? HeldOutImages{.path = split} : HeldOutImages{.fraction = usual};
  }
  [[nodiscard]] double share() const { return fraction.value_or(0); }
};

HeldOutImages held_out_images(Section& section, const std::string& key, const std::string& summary) {
  HeldOutImages result;
  const auto own_keys = [&](Section& own) {
    result.path = own.required<std::filesystem::path>("path", "A folder of the same classes, or of some of them.");
  };
  result.fraction = section.fraction_or_section(key, std::nullopt, summary, own_keys);
  return result;
}

// Deals out the rows of each class, and leaves every class at least one.
class ClassDealer {
 public:
  ClassDealer(const ImageFolder& images, uint64_t seed) : left_(images.classes.size()) {
    const at::Tensor order = kindling::detail::permutation(images.data.rows(), kindling::detail::mix(seed, ~0ULL));
    const auto* labels = images.data["target"].values.const_data_ptr<int64_t>();
    for (const int64_t row : std::span(order.const_data_ptr<int64_t>(), order.numel())) {
      left_[labels[row]].push_back(row);
    }
    sizes_.reserve(left_.size());
    for (const auto& rows : left_) sizes_.push_back(std::ssize(rows));
  }

  at::Tensor take(double fraction) {
    std::vector<int64_t> taken;
    int64_t seen = 0;
    for (size_t label = 0; label < left_.size(); ++label) {
      // The running total is rounded, so that many small classes still add up to the fraction.
      const auto due = [&] { return std::llround(fraction * static_cast<double>(seen)); };
      const int64_t before = due();
      seen += sizes_[label];
      std::vector<int64_t>& rows = left_[label];
      const auto count = std::min<int64_t>(due() - before, std::ssize(rows) - 1);
      taken.insert(taken.end(), rows.end() - count, rows.end());
      rows.erase(rows.end() - count, rows.end());
    }
    if (taken.empty()) throw InputError("the classes have too few images to hold out a share of ", fraction);
    return sorted(std::move(taken));
  }

  [[nodiscard]] at::Tensor rest() const {
    std::vector<int64_t> all;
    for (const auto& rows : left_) all.insert(all.end(), rows.begin(), rows.end());
    return sorted(std::move(all));
  }

 private:
  static at::Tensor sorted(std::vector<int64_t> rows) {
    std::ranges::sort(rows);
    return at::tensor(rows, at::kLong);
  }

  std::vector<std::vector<int64_t>> left_;
  std::vector<int64_t> sizes_;
};

struct ImageSource {
  std::filesystem::path path{};
  ImageFolderOptions options{};
  HeldOutImages validation{};
  HeldOutImages test{};

  Data operator()(const DataRequest& request) const {
    if (request.kind == TaskKind::regression) throw InputError("an image folder has classes; use cross_entropy");
    const auto* stored = dynamic_cast<const ImageReader*>(request.stored.get());
    ImageFolderOptions reading = options;
    reading.keeps_whole = request.wants_whole_pictures;
    if (stored != nullptr) reading.bits = stored->bits();
    const ImageFolder images = image_folder(path, reading);
    const HeldOutImages for_validation = validation.settled(images.validation, 0.2);
    const HeldOutImages for_test = test.settled(images.test, 0);
    const double shares = for_validation.share() + for_test.share();
    if (shares >= 1) throw InputError("validation and test leave no rows to train on");
    if (images.classes.size() < 2) {
      throw InputError(path.string(), ": it needs a folder for each of two or more classes, but has only \"",
                       images.classes.front(), '"');
    }
    Data data{.train = {images.data, path.string(), path.string()},
              .classes = std::ssize(images.classes),
              .targets = {.classes = images.classes},
              .reader = std::make_shared<ImageReader>(images.format, images.classes),
              .notes = images.notes};

    if (images.format.bits == 16) data.notes.emplace_back("the images have 16 bits, so pixels are divided by 65,535");

    ClassDealer dealer(images, request.seed);
    const auto hold_out = [&](const HeldOutImages& part, const std::optional<std::filesystem::path>& split,
                              const char* key) -> HeldOut {
      if (split) {
        data.notes.push_back(part.path == split ? c10::str("the ", key, " images are in ", split->string())
                                                : c10::str("skipped as data.", key, " is set: ", split->string()));
      }
      if (part.share() > 0) return {Table{images.data.select(dealer.take(part.share())), path.string(), path.string()}};
      if (!part.path) return {};
      const ImageFolder own = image_folder_like(images, *part.path);
      data.notes.insert(data.notes.end(), own.notes.begin(), own.notes.end());
      return {Table{own.data, part.path->string(), part.path->string()}};
    };
    data.test = hold_out(for_test, images.test, "test");
    data.validation = hold_out(for_validation, images.validation, "validation");
    if (shares > 0) data.train.rows = images.data.select(dealer.rest());
    return data;
  }
};

DataFactory read_image_folder(Section& section) {
  const Rule side{.at_least = 1, .at_most = 8192};
  ImageSource source{section.required<std::filesystem::path>(
      "path", "A folder that has a folder per class, or that has such folders as train, val and test.")};
  source.options.size = section.optional<int64_t>(
      "size",
      "The side of the square that is cut out. By default 224, or the images' own size if it is one and smaller.",
      side);
  source.options.resize =
      section.optional<int64_t>("resize", "What the short side is scaled to before that. By default, the size.", side);
  source.options.channels =
      section.get("channels", source.options.channels, "1 for grey, or 3 for RGB.", {.at_least = 1, .at_most = 3});
  source.options.split_folders =
      section.get("split_folders", source.options.split_folders,
                  "Reads a folder train, beside a val or a test, as those splits and not as classes.");
  source.validation = held_out_images(section, "validation",
                                      "The share of each class to validate on, 0 for none, or a folder of its own. By "
                                      "default the folder val, or else 0.2.");
  source.test = held_out_images(
      section, "test", "The same for data that is scored once, at the end. By default the folder test, or else none.");
  return source;
}

}  // namespace

void add_image_source(Registry& registry) {
  registry.data.add("image_folder", "JPEG, PNG and WebP images in a folder per class, as pixels from 0 to 1.",
                    read_image_folder);
  registry.readers["image_folder"] = [](const nlohmann::json& saved) {
    const auto number = [&](const char* key) { return saved.at(key).get<int64_t>(); };
    return std::make_shared<ImageReader>(ImageFormat{number("channels"), number("height"), number("width"),
                                                     number("resize"), saved.value("bits", int64_t{8})},
                                         saved.at("classes").get<std::vector<std::string>>());
  };
}

}  // namespace kindling::trainer::detail
