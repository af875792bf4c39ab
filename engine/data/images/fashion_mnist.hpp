#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <kindling/engine/data/dataset.hpp>

namespace kindling {

struct FashionMnistOptions {
  /// A folder that holds the four IDX files, gzipped or not. If it is given, no other place is tried.
  std::filesystem::path folder{};
  /// Where Debian's package dataset-fashion-mnist puts them.
  std::filesystem::path system_folder = "/usr/share/datasets/fashion-mnist";
  /// Where downloads are kept. By default `fashion-mnist` in $KINDLING_CACHE, $XDG_CACHE_HOME/kindling or
  /// ~/.cache/kindling.
  std::filesystem::path cache{};
  std::string url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/";
  /// Called with a download's progress. `total` is 0 while it is unknown.
  std::function<void(const std::string& file, int64_t received, int64_t total)> progress{};
};

struct FashionMnist {
  Dataset train;
  Dataset test;
};

/// Zalando Research's Fashion-MNIST: "input" `[N, 1, 28, 28]`, delivered as pixels / 255, and "target" in ten classes.
/// It is read from the given folder, or the system's, or the cache, into which it is downloaded and verified if need
/// be.
[[nodiscard]] FashionMnist fashion_mnist(const FashionMnistOptions& options = {});

}  // namespace kindling
