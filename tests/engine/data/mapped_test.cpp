#include <kindling/engine/data/detail/mapped.hpp>

#include <cstdlib>

#include "support/files.hpp"
#include "support/limits.hpp"

namespace test {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs.
class OwnCache {
 public:
  OwnCache() {
    if (const char* before = std::getenv("KINDLING_CACHE")) before_ = before;
    setenv("KINDLING_CACHE", folder.path.c_str(), 1);
  }
  OwnCache(const OwnCache&) = delete;
  OwnCache& operator=(const OwnCache&) = delete;
  ~OwnCache() {
    static_cast<void>(before_ ? setenv("KINDLING_CACHE", before_->c_str(), 1) : unsetenv("KINDLING_CACHE"));
  }

  TemporaryFolder folder;

 private:
  std::optional<std::string> before_;
};
// NOLINTEND(concurrency-mt-unsafe)

// Padded as NumPy pads it, so that the data is aligned.
std::string aligned_npy(const std::string& descr, bool fortran, const std::string& shape, const std::string& data) {
  std::string header =
      c10::str("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False", ", 'shape': ", shape, '}');
  header.resize(118, ' ');
  return npy_file(header, data);
}

kd::Dataset npy_from(const TemporaryFolder& folder, const std::string& bytes, int64_t rows,
                     kd::Backing backing = kd::Backing::mapped) {
  return kd::npy_dataset(folder.write("x.npy", bytes), folder.write("y.npy", npy_file(at::arange(rows, at::kLong))),
                         backing);
}

}  // namespace

TEST_CASE("an npy file is mapped whatever its layout, and leaves nothing in the cache", "[data]") {
  using namespace std::string_literals;
  const at::Tensor six = at::arange(1, 7, at::kFloat);
  const std::string plain = aligned_npy("<f4", false, "(2, 3)", bytes_of(six));
  const std::string bytes =
      GENERATE_REF(plain, gzipped(plain), aligned_npy("<f8", false, "(2, 3)", bytes_of(six.to(at::kDouble))),
                   aligned_npy(">u2", false, "(2, 3)", "\0\1\0\2\0\3\0\4\0\5\0\6"s),
                   aligned_npy("|u1", true, "(2, 3)", "\1\4\2\5\3\6"),
                   aligned_npy(">i2", true, "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\0\6"s),
                   npy_file("{'descr':'<f4','fortran_order':False,'shape':(2,3)}", bytes_of(six)));
  const OwnCache cache;
  const TemporaryFolder folder;
  const at::Tensor values = npy_from(folder, bytes, 2)["input"].values;
  CHECK(kd::detail::is_mapped(values));
  CHECK(values.sizes() == Ints{2, 3});
  CHECK(numbers_in(values) == Numbers{1, 2, 3, 4, 5, 6});
  CHECK(cache.folder.list().empty());
  values.zero_();
  CHECK(read_file(folder / "x.npy") == bytes);
}

TEST_CASE("an array of several pieces is converted whole", "[data]") {
  const OwnCache cache;
  const TemporaryFolder folder;
  const at::Tensor values = at::arange(5'000'000, at::kDouble).view({1000, 5000});
  const auto data = npy_from(folder, aligned_npy("<f8", true, "(1000, 5000)", bytes_of(values.t())), 1000);
  CHECK(data["input"].values.equal(values.to(at::kFloat)));
}

TEST_CASE("a file to be mapped is refused for a wrong length, or a full disk", "[data]") {
  const OwnCache cache;
  const TemporaryFolder folder;
  const std::string whole = aligned_npy("|u1", false, "(9000,)", std::string(9000, 'a'));
  for (const auto& pack : {+[](const std::string& bytes) { return bytes; }, gzipped}) {
    CHECK_THROWS_WITH(npy_from(folder, pack(whole.substr(0, 200)), 9000), has("x.npy") && has("truncated"));
    CHECK_THROWS_WITH(npy_from(folder, pack(whole + 'a'), 9000), has("x.npy") && has("more data"));
  }
  const auto packed = folder.write("x.gz", gzipped(whole));
  CHECK_THROWS_WITH((FullDisk(100), kd::npy_dataset(packed, packed, kd::Backing::mapped)),
                    has("cannot keep 9,000 bytes") && has("KINDLING_CACHE"));
}

TEST_CASE("splits of a mapped file are views, whose batches are those of copies", "[data]") {
  const TemporaryFolder folder;
  const std::string bytes = aligned_npy("<f4", false, "(50, 2)", bytes_of(at::arange(100, at::kFloat)));
  const kd::Dataset copy = npy_from(folder, bytes, 50, kd::Backing::memory).split(0.2, 1).first.split(0.5, 2).second;
  const kd::Dataset whole = npy_from(folder, bytes, 50);
  const kd::Dataset view = whole.split(0.2, 1).first.split(0.5, 2).second;
  CHECK(view["input"].values.is_alias_of(whole["input"].values));
  CHECK(view.rows() == 20);
  CHECK(view.bytes() == 20 * (2 * 4 + 8));
  CHECK_THROWS(view.select(labels({20})));

  const auto seen = [](const kd::Dataset& data) {
    std::vector<at::Tensor> parts;
    kd::Loader loader(data, {.batch_size = 7, .shuffle = true});
    for (const kd::Batch& batch : loader) {
      CHECK(batch["input"].select(1, 0).equal(batch["target"].mul(2).to(at::kFloat)));
      parts.insert(parts.end(), {batch["target"], batch.indices()});
    }
    return numbers_in(at::cat(parts));
  };
  CHECK(seen(view) == seen(copy));
}

TEST_CASE("the fused step trains on a view as on a copy", "[data]") {
  const at::Tensor inputs = at::randn({8, 3}, seeded(1));
  const at::Tensor rows = labels({6, 1, 4});
  const at::Tensor targets = at::ones({3, 1});
  const auto trained = [&](const kd::Column& input) {
    const kd::Model model = kd::mlp({3, {4}, 1});
    for (const auto& each : model.parameters()) each.tensor.detach().fill_(0.25);
    kd::Sgd optimizer(model.parameters(), {.lr = 0.1});
    kd::Engine engine(kd::supervised_step(model, optimizer, kd::loss::mse));
    kd::Loader loader(kd::Dataset{input, {"target", targets}});
    engine.run(loader);
    return numbers_in(model.parameters().begin()->tensor);
  };
  CHECK(all_near(trained({.name = "input", .values = inputs, .subset = rows}),
                 trained({"input", inputs.index_select(0, rows)})));
}

TEST_CASE("shuffling in blocks gives each row once, and a window has only whole blocks", "[data]") {
  const int64_t rows = GENERATE(1, 40, 41, 997, 1000);
  const at::Tensor order = kd::detail::permutation_of_blocks(rows, 10, 4, /*key=*/rows);
  CHECK(std::get<0>(order.sort()).equal(at::arange(rows)));
  CHECK(order.equal(kd::detail::permutation(rows, rows)) == (rows <= 40));
  if (rows != 1000) return;
  const at::Tensor blocks = order.view({25, 40}).div(10, "floor");
  const at::Tensor sorted = std::get<0>(blocks.sort()).view({100, 10});
  CHECK(sorted.amin(1).equal(sorted.amax(1)));
  CHECK(blocks.diff().ne(0).sum().item<int64_t>() > 600);  // Three neighbours in four differ.
  CHECK(blocks[0].max().item<int64_t>() > 3);
}

}  // namespace test
