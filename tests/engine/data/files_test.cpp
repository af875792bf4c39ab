#include <random>

#include "support/files.hpp"

namespace test {

using namespace std::string_literals;

TEST_CASE("IDX files are big-endian, and may be gzipped under any name", "[data]") {
  const TemporaryFolder folder;
  const std::string shorts = idx_file(0x0b, {2, 1}, "\x01\x02\xff\xfe");
  const at::Tensor tensor = kd::read_idx(folder.write("file", GENERATE_REF(shorts, gzipped(shorts))));
  CHECK(tensor.sizes() == Ints{2, 1});
  CHECK(numbers_in(tensor) == Numbers{258, -2});
  CHECK(numbers_in(kd::read_idx(folder.write("float", idx_file(0x0d, {1}, "\x3f\xc0\0\0"s)))) == Numbers{1.5});
}

TEST_CASE("a broken IDX file is named, with the cause", "[data]") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& bytes) { return kd::read_idx(folder.write("data.idx", bytes)); };
  const std::string whole = idx_file(0x08, {4}, "abcd");
  CHECK_THROWS_WITH(kd::read_idx(folder / "absent"), has("absent") && has("No such file"));
  CHECK_THROWS_WITH(kd::read_idx(folder.path), has("is a folder"));
  CHECK_THROWS_WITH(read(""), has("data.idx") && has("empty"));
  CHECK_THROWS_WITH(read("<html>"), has("not an IDX file"));
  CHECK_THROWS_WITH(read(whole.substr(0, 6)), has("truncated in its header"));
  CHECK_THROWS_WITH(read(whole.substr(0, 10)), has("needs 4 bytes") && has("has 2"));
  CHECK_THROWS_WITH(read(whole + 'e'), has("more data"));
  CHECK_THROWS_WITH(read(gzipped(whole).substr(0, 18)), has("truncated"));
  CHECK_THROWS_WITH(read(gzipped(idx_file(0x08, {1 << 30, 64}, ""))), has("too short to unpack"));
  CHECK_THROWS_WITH(read(idx_file(0x0e, Ints(8, 0xffffffff), "")), has("past the limit"));
}

TEST_CASE("npy headers are read as Python wrote them", "[data]") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& header, const std::string& data) {
    return kd::read_npy(folder.write("a.npy", npy_file(header, data)));
  };
  const at::Tensor fortran = read(R"({"shape": (2L, 3L), "fortran_order": True, "descr": "|u1"})", "\1\2\3\4\5\6");
  CHECK(fortran.sizes() == Ints{2, 3});
  CHECK(numbers_in(fortran) == Numbers{1, 3, 5, 2, 4, 6});
  CHECK(read("{'descr': '>f4', 'fortran_order': False, 'shape': (), }", "\xc0\x20\0\0"s).item<double>() == -2.5);
  CHECK(numbers_in(read("{'descr': '|b1', 'fortran_order': False, 'shape': (2,), }", "\0\7"s)) == Numbers{0, 1});
  CHECK(numbers_in(read("{'descr': '<u2', 'fortran_order': False, 'shape': (1,), }", "\xff\xff")) == Numbers{65535});

  CHECK_THROWS_WITH(read("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", "x"),
                    has("'|O' is not supported"));
  CHECK_THROWS_WITH(read("{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': (1,), }", "abcd"),
                    has("structured"));
  CHECK_THROWS_WITH(read("{'descr': '|u1', 'fortran_order': False, 'shape': (-1,), }", ""), has("no valid 'shape'"));
  CHECK_THROWS_WITH(read("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", "abcd"),
                    has("a.npy") && has("truncated"));
  CHECK_THROWS_WITH(kd::read_npy(folder.write("a.npz", "PK\3\4 and more")), has(".npz archive"));
}

TEST_CASE("a damaged file is read or refused, and nothing worse", "[data]") {
  const TemporaryFolder folder;
  const at::Tensor tensor = at::arange(6, at::kFloat).view({2, 3});
  const std::vector<std::pair<std::string, std::function<void(const std::filesystem::path&)>>> formats{
      {npy_file(tensor), [](const auto& path) { static_cast<void>(kd::read_npy(path)); }},
      {idx_file(0x0d, {2, 3}, bytes_of(tensor)), [](const auto& path) { static_cast<void>(kd::read_idx(path)); }},
      {kd::encode_safetensors({{{"a", tensor}}}),
       [](const auto& path) { static_cast<void>(kd::read_safetensors(path)); }}};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases every time.
  for (const auto& [whole, read] : formats) {
    int refused = 0;
    for (int round = 0; round < 300; ++round) {
      std::string bytes = whole;
      bytes[random() % bytes.size()] = static_cast<char>(random());
      if (round % 3 == 0) bytes.resize(random() % bytes.size());
      try {
        read(folder.write("file", bytes));
      } catch (const kd::InputError&) {
        ++refused;
      }
    }
    CHECK(refused >= 100);  // At least the truncated ones.
  }
}

TEST_CASE("Fashion-MNIST comes from the given folder, the system's, or the cache", "[data]") {
  const TemporaryFolder folder;
  for (const std::string set : {"train", "t10k"}) {
    folder.write("files/" + set + "-images-idx3-ubyte.gz", gzipped(idx_file(0x08, {1, 1, 2}, "\x33\xff")));
    folder.write("files/" + set + "-labels-idx1-ubyte", idx_file(0x08, {1}, set == "train" ? "\3" : "\4"));
  }
  kd::FashionMnistOptions options{.system_folder = folder / "none", .cache = folder / "none", .url = "unused://"};
  options.*GENERATE(&kd::FashionMnistOptions::folder, &kd::FashionMnistOptions::system_folder,
                    &kd::FashionMnistOptions::cache) = folder / "files";
  const auto [train, test] = kd::fashion_mnist(options);
  const kd::Batch batch = *kd::Loader(train).begin();
  CHECK(batch["input"].sizes() == Ints{1, 1, 1, 2});
  CHECK(all_near(numbers_in(batch["input"]), {0.2, 1}));
  CHECK(batch["target"].equal(labels({3})));
  CHECK(numbers_in(test["target"].values) == Numbers{4});

  options.folder = folder.path;
  CHECK_THROWS_WITH(kd::fashion_mnist(options), has("has neither train-images-idx3-ubyte"));
}

}  // namespace test
