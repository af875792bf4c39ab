#include <set>

#include "support/common.hpp"

namespace test {
namespace {

// The row r has the value r + 1 up to its length, and then zeros.
kd::Dataset padded_rows(const at::Tensor& lengths, int64_t width) {
  const at::Tensor mask = at::arange(width).lt(lengths.unsqueeze(1));
  const at::Tensor numbers = at::arange(lengths.size(0));
  return {{"input", mask.mul(numbers.add(1).unsqueeze(1))}, {"mask", mask}, {"target", numbers}};
}

std::vector<Numbers> rows_of_batches(kd::Loader& loader) {
  std::vector<Numbers> batches;
  for (const kd::Batch& batch : loader) batches.push_back(numbers_in(batch["target"]));
  return batches;
}

}  // namespace

TEST_CASE("rows of like length share a batch, which is cut to their size", "[data]") {
  const kd::Dataset data = padded_rows(labels({30, 3, 17, 9, 2, 20}), 30);
  const auto widths = [&](int64_t max_lengths) {
    kd::Loader loader(data, {.batch_size = 2, .mask = "mask", .max_lengths = max_lengths});
    CHECK(rows_of_batches(loader) == std::vector<Numbers>{{4, 1}, {3, 2}, {5, 0}});
    Ints result;
    for (const kd::Batch& batch : loader) result.push_back(batch["input"].size(1));
    return result;
  };
  CHECK(widths(0) == Ints{8, 17, 30});
  CHECK(widths(8) == Ints{8, 24, 30});
  CHECK(widths(2) == Ints{8, 30, 30});
  CHECK(widths(1) == Ints{30, 30, 30});
  CHECK_THROWS_WITH(kd::Loader(data, {.mask = "target"}), has("must be [rows, length]"));
  CHECK_THROWS_WITH(kd::Loader(data, {.mask = "masks"}), has("no column \"masks\""));
}

TEST_CASE("grouping by length loses no row and no position, from any place and on any rank", "[data]") {
  const uint64_t seed = GENERATE(range(0, 12));
  const int64_t rows = 20 + static_cast<int64_t>(seed) * 17;
  const at::Tensor lengths = at::randint(0, 201, {rows}, seeded(seed), at::kLong);
  const kd::Dataset data = padded_rows(lengths, 200);
  const kd::LoaderOptions options{.batch_size = 1 + static_cast<int64_t>(seed) * 2,
                                  .shuffle = seed % 4 > 0,
                                  .seed = seed,
                                  .placement = seed % 2 == 0 ? kd::Placement::automatic : kd::Placement::streamed,
                                  .mask = "mask"};
  kd::Loader loader(data, options);
  std::set<int64_t> widths;
  std::vector<at::Tensor> seen;
  for (const kd::Batch& batch : loader) {
    const at::Tensor& own = seen.emplace_back(batch["target"]);
    widths.insert(batch["input"].size(1));
    CHECK(batch["input"].sum(1).equal(lengths.index_select(0, own).mul(own.add(1))));
    CHECK(batch["mask"].sizes() == batch["input"].sizes());
  }
  CHECK(widths.size() <= 8);
  CHECK(std::get<0>(at::cat(seen).sort()).equal(at::arange(rows)));

  const auto second_pass = rows_of_batches(loader);
  kd::Loader resumed(data, options);
  resumed.seek({1, 3});
  CHECK(rows_of_batches(resumed) == std::vector(second_pass.begin() + 3, second_pass.end()));

  std::vector<Numbers> joined(second_pass.size());
  for (int rank = 0; rank < 2; ++rank) {
    kd::Loader share(data, options);
    share.shard(rank, 2);
    share.seek({1, 0});
    const auto batches = rows_of_batches(share);
    for (size_t i = 0; i < batches.size(); ++i) joined[i].insert(joined[i].end(), batches[i].begin(), batches[i].end());
  }
  CHECK(joined == second_pass);
}

TEST_CASE("drop_last does not always drop the longest rows", "[data]") {
  kd::Loader loader(padded_rows(at::arange(1, 8), 7),
                    {.batch_size = 4, .shuffle = true, .drop_last = true, .mask = "mask"});
  std::set<double> seen;
  for (int pass = 0; pass < 20; ++pass) {
    for (const Numbers& batch : rows_of_batches(loader)) seen.insert(batch.begin(), batch.end());
  }
  CHECK(seen.size() == 7);
}

}  // namespace test
