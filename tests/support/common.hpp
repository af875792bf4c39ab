#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <kindling/kindling.hpp>

namespace kd = kindling;

namespace test {

using Catch::Approx;
using Ints = std::vector<int64_t>;
using Numbers = std::vector<double>;
using Strings = std::vector<std::string>;

inline auto has(const std::string& part) { return Catch::Matchers::ContainsSubstring(part); }

inline at::Tensor floats(const Numbers& values) { return at::tensor(values, at::kFloat); }
inline at::Tensor labels(const Ints& values) { return at::tensor(values, at::kLong); }
inline at::Tensor parameter(const Numbers& values) { return floats(values).requires_grad_(); }
inline at::Generator seeded(uint64_t seed) { return at::detail::createCPUGenerator(seed); }

inline Numbers numbers_in(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.detach().to(at::kCPU, at::kDouble).contiguous();
  return {flat.const_data_ptr<double>(), flat.const_data_ptr<double>() + flat.numel()};
}

/// For `CHECK(numbers == near({...}))`.
inline std::vector<Approx> near(const Numbers& values) {
  std::vector<Approx> result;
  result.reserve(values.size());
  for (const double value : values) result.push_back(Approx(value).margin(1e-9));
  return result;
}

inline bool all_near(const Numbers& actual, const Numbers& expected) {
  UNSCOPED_INFO(Catch::Detail::stringify(actual) << " should be " << Catch::Detail::stringify(expected));
  return std::ranges::equal(actual, near(expected), [](double a, const Approx& b) { return a == b; });
}

inline bool identical(const kd::NamedTensors& a, const kd::NamedTensors& b) {
  return a.size() == b.size() && std::ranges::all_of(a, [&](const auto& each) {
           return b.contains(each.name) && each.tensor.cpu().equal(b[each.name].cpu());
         });
}

/// An engine whose step notes each batch's number, and returns it.
struct Recorder {
  Ints seen;
  kd::Engine engine{[this](const kd::Batch& batch) {
    seen.push_back(static_cast<int64_t>(batch.number()));
    return batch.number();
  }};
};

/// Notes the names of the events that fire.
inline void record_events(kd::Engine& engine, Strings& names) {
  for (const auto name : kd::detail::BuiltInEvents::names) {
    engine.on(kd::Event(name), [&names, name] { names.emplace_back(name); });
  }
}

/// Data that does not tell its length: each pass has the next of these lists, and the last one repeats.
inline auto unsized(std::vector<Ints> passes) {
  return [all = std::move(passes), pass = size_t{0}, at = size_t{0}]() mutable -> std::optional<int64_t> {
    if (at < all[pass].size()) return all[pass][at++];
    pass = std::min(pass + 1, all.size() - 1);
    at = 0;
    return std::nullopt;
  };
}

class CapturedWarnings {
 public:
  CapturedWarnings() : outer_(kd::set_warning_sink([this](const std::string& message) { text += message + '\n'; })) {}
  CapturedWarnings(const CapturedWarnings&) = delete;
  CapturedWarnings& operator=(const CapturedWarnings&) = delete;
  ~CapturedWarnings() { kd::set_warning_sink(outer_); }

  std::string text;

 private:
  kd::WarningSink outer_;
};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "kindling-test-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path = std::filesystem::canonical(name);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path / name; }

  // NOLINTNEXTLINE(modernize-use-nodiscard): the path is a convenience.
  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }

  [[nodiscard]] Strings list(const std::string& below = "") const {
    Strings names;
    for (const auto& entry : std::filesystem::directory_iterator(path / below))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  std::filesystem::path path;
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

}  // namespace test
