#include <kindling/engine/data/images/fashion_mnist.hpp>

#include <algorithm>
#include <array>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/idx.hpp>
#include <kindling/engine/io/detail/cache_folder.hpp>
#include <kindling/engine/io/detail/download.hpp>

namespace kindling {
namespace {

struct FashionFile {
  std::string name;
  const char* sha256;
};

const std::array<FashionFile, 4>& fashion_files() {
  static const std::array<FashionFile, 4> files{{
      {"train-images-idx3-ubyte", "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
      {"train-labels-idx1-ubyte", "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
      {"t10k-images-idx3-ubyte", "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
      {"t10k-labels-idx1-ubyte", "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
  }};
  return files;
}

// Empty if it is not there. torchvision keeps the files a level or two down.
std::filesystem::path locate(const std::filesystem::path& folder, const FashionFile& file) {
  std::error_code ignored;
  for (const auto& place : {folder, folder / "raw", folder / "FashionMNIST" / "raw"}) {
    for (const char* ending : {"", ".gz"}) {
      if (std::filesystem::is_regular_file(place / (file.name + ending), ignored)) return place / (file.name + ending);
    }
  }
  return {};
}

void download_into(const std::filesystem::path& cache, const FashionFile& file, const FashionMnistOptions& options) {
  const std::string name = file.name + ".gz";
  try {
    std::filesystem::create_directories(cache);
    detail::download({.url = options.url + (options.url.ends_with('/') ? "" : "/") + name,
                      .target = cache / name,
                      .sha256 = file.sha256,
                      .most_bytes = 50'000'000,
                      .progress = [&](int64_t received, int64_t total) {
                        if (options.progress) options.progress(name, received, total);
                      }});
  } catch (const std::exception& error) {
    throw InputError(error.what(), ". Install Debian's package dataset-fashion-mnist, or get ",
                     detail::join(detail::names_of(fashion_files()), ".gz, "),
                     ".gz from https://github.com/zalandoresearch/fashion-mnist and put them in ", cache.string());
  }
}

std::filesystem::path fashion_folder(const FashionMnistOptions& options) {
  if (!options.folder.empty()) return options.folder;
  const auto in_system = [&](const FashionFile& file) { return !locate(options.system_folder, file).empty(); };
  if (!options.system_folder.empty() && std::ranges::all_of(fashion_files(), in_system)) return options.system_folder;
  auto cache =
      options.cache.empty() ? detail::cache_folder("to download Fashion-MNIST to") / "fashion-mnist" : options.cache;
  for (const FashionFile& file : fashion_files()) {
    if (locate(cache, file).empty()) download_into(cache, file, options);
  }
  return cache;
}

}  // namespace

FashionMnist fashion_mnist(const FashionMnistOptions& options) {
  const auto folder = fashion_folder(options);
  std::vector<std::filesystem::path> paths;
  for (const FashionFile& file : fashion_files()) {
    if (paths.emplace_back(locate(folder, file)).empty()) {
      throw InputError(folder.string(), " has neither ", file.name, " nor ", file.name, ".gz");
    }
  }
  return {idx_dataset(paths[0], paths[1]), idx_dataset(paths[2], paths[3])};
}

}  // namespace kindling
