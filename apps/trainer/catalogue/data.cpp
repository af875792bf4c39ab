#include <iostream>

#include <unistd.h>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/sources/array_reader.hpp>
#include <kindling/apps/trainer/sources/array_source.hpp>
#include <kindling/engine/data/idx.hpp>
#include <kindling/engine/data/images/fashion_mnist.hpp>
#include <kindling/engine/data/synthetic.hpp>

namespace kindling::trainer::detail {
namespace {

using Path = std::filesystem::path;

TableFactory idx_keys(Section& section) {
  const auto input = section.required<Shards>("input", "The file or shards of inputs, with a row per sample.");
  const auto target = section.required<Shards>("target", "The file or shards of targets or labels.");
  return [=](uint64_t /*seed*/) {
    return Table{idx_dataset(input, target), origin_of_array(input), origin_of_array(target)};
  };
}

DataFactory read_synthetic(Section& section) {
  SyntheticOptions options;
  options.features = section.get("features", options.features, "The inputs per row.", {.at_least = 1});
  const auto classes =
      section.optional<int64_t>("classes", "Makes it classification, into that many bands of the function.",
                                {.at_least = 2, .at_most = 1'000'000});
  options.classes = classes.value_or(0);
  options.noise =
      section.get("noise", options.noise, "The standard deviation of noise added to the function.", {.at_least = 0});
  const auto table_keys = [&](Section& table) {
    return [own = options, rows = table.get("rows", options.rows, "How many rows to generate.", {.at_least = 1})](
               uint64_t seed) { return Table{synthetic({rows, own.features, own.classes, own.noise, seed})}; };
  };
  return [tables = with_held_out(section, table_keys), classes](const DataRequest& request) {
    Data data = tables(request);
    data.classes = classes;
    return data;
  };
}

// A line that is redrawn on a terminal, and otherwise one line per file.
auto download_progress() {
  return [shown = std::string()](const std::string& file, int64_t received, int64_t total) mutable {
    const bool redraw = isatty(STDERR_FILENO) == 1;
    std::string line = "downloading " + file;
    if (total > 0)
      line += c10::str(" (", (total + 999) / 1000, " kB)", redraw ? c10::str(' ', 100 * received / total, '%') : "");
    if (line == std::exchange(shown, line)) return;
    std::cerr << (redraw ? '\r' + line + "\x1b[K" : line) << (!redraw || received == total ? "\n" : "");
  };
}

DataFactory read_fashion_mnist(Section& section) {
  FashionMnistOptions options;
  options.folder =
      section.optional<Path>("path", "A folder with the four IDX files. By default Debian's copy, or else a download.")
          .value_or("");
  const auto url = section.optional<std::string>(
      "url", "A mirror to download from, instead of using Debian's copy or the makers' server.");
  if (url) {
    options.url = *url;
    options.system_folder.clear();
  }
  const auto validation = held_out_key(
      section, "validation", std::nullopt,
      "A share of the training images, 0 for none, or IDX files. By default, the 10,000 test images.", idx_keys);
  const auto test = held_out_key(
      section, "test", 0, "The same for data that is scored once, at the end; null for the test images.", idx_keys);
  return [=](const DataRequest& request) {
    const uint64_t seed = request.seed;
    FashionMnistOptions own = options;
    if (request.is_verbose) own.progress = download_progress();
    const FashionMnist sets = fashion_mnist(own);
    const HeldOut test_images{Table{sets.test, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"}};
    return Data{{sets.train, "train-images-idx3-ubyte", "train-labels-idx1-ubyte"},
                validation(seed).value_or(test_images),
                test(seed).value_or(test_images),
                10};
  };
}

}  // namespace

void add_data_sources(Catalogue<DataFactory>& data) {
  data.add("synthetic", "Generated rows of a smooth function, with inputs uniform in [-1, 1].", read_synthetic);
  data.add("fashion_mnist", "Fashion-MNIST: 60,000 images of 28x28 in ten classes, as pixels / 255.",
           read_fashion_mnist);
  data.add("idx", "Two IDX files, gzipped or not. Inputs of bytes are divided by 255.",
           [](Section& section) { return with_classes_key(section, with_held_out(section, idx_keys)); });
}

}  // namespace kindling::trainer::detail
