#include <kindling/engine/data/splits.hpp>

#include <cmath>

#include <kindling/engine/data/scaler.hpp>

#include "support/common.hpp"

namespace test {
namespace {

void check_partition(const kd::RowSplit& split, int64_t rows) {
  CHECK(std::get<0>(at::cat({split.train, split.validation, split.test}).sort()).equal(at::arange(rows)));
  for (const at::Tensor& part : {split.train, split.validation, split.test})
    CHECK(std::ranges::is_sorted(numbers_in(part)));
}

}  // namespace

TEST_CASE("a scaler standardizes each column, passing over NaN", "[data]") {
  static_assert(kd::Stateful<kd::Scaler>);
  const at::Tensor values = floats({1, 7, NAN, 5, 7, NAN, NAN, 7, NAN}).view({3, 3});
  kd::Scaler scaler;
  CHECK_THROWS_WITH(scaler.transform(values), has("not been fitted"));
  scaler.fit(values);
  CHECK(scaler.counts() == Ints{2, 3, 0});
  CHECK(scaler.means() == Numbers{3, 7, 0});
  CHECK(scaler.scales() == Numbers{2, 1, 1});
  CHECK(numbers_in(scaler.transform(labels({7, 9, 4}).view({1, 3}))) == Numbers{2, 2, 4});
  CHECK(numbers_in(scaler.inverse_transform(floats({-1, 0, 1}).view({1, 3}))) == Numbers{1, 7, 1});
  CHECK_THROWS_WITH(scaler.partial_fit(floats({1, 2})), has("fitted to 3 columns"));
  CHECK_THROWS_WITH(scaler.partial_fit(floats({1, INFINITY, 1}).view({1, 3})), has("column 1"));
  CHECK(scaler.counts() == Ints{2, 3, 0});
}

TEST_CASE("a scaler fitted in pieces, and saved between them, is accurate far from zero", "[data]") {
  const at::Tensor values = at::arange(1001, at::kDouble).add(1e12);
  kd::StateDict saved = kd::Scaler().save();
  kd::Scaler scaler;
  for (const at::Tensor& piece : values.split(GENERATE(7, 400, 1001))) {
    scaler = {};
    scaler.load(saved);
    saved = scaler.partial_fit(piece).save();
  }
  CHECK(scaler.means()[0] - 1e12 == Approx(500));
  CHECK(scaler.scales()[0] == Approx(std::sqrt((1001.0 * 1001 - 1) / 12)).epsilon(1e-6));
}

TEST_CASE("a random split has the sizes asked for, and depends on the seed alone", "[data]") {
  const kd::RowSplit split = kd::random_split(100, {.test = 0.1, .seed = 1});
  check_partition(split, 100);
  CHECK(split.validation.numel() == 20);
  CHECK(split.test.numel() == 10);
  CHECK(split.test.equal(kd::random_split(100, {.test = 0.1, .seed = 1}).test));
  CHECK(!split.test.equal(kd::random_split(100, {.test = 0.1, .seed = 2}).test));
  CHECK(kd::random_split(3, {.validation = 0.01, .test = 0.9}).train.numel() == 1);
  CHECK_THROWS_WITH(kd::random_split(1), has("too few rows"));
  CHECK_THROWS_WITH(kd::random_split(9, {.validation = 0.5, .test = 0.5}), has("leave rows to train on"));
}

TEST_CASE("a stratified split holds out each label's share, but never its only row", "[data]") {
  const at::Tensor classes = at::cat({at::full({80}, -5), at::full({20}, 900), at::full({1}, 3)});
  const kd::RowSplit split = kd::stratified_split(classes, {.test = 0.1, .seed = GENERATE(0U, 1U, 2U)});
  check_partition(split, 101);
  const auto count = [&](const at::Tensor& rows, int64_t label) {
    return classes.index_select(0, rows).eq(label).sum().item<int64_t>();
  };
  CHECK(Ints{count(split.validation, -5), count(split.validation, 900)} == Ints{16, 4});
  CHECK(Ints{count(split.test, -5), count(split.test, 900), count(split.train, 3)} == Ints{8, 2, 1});
}

TEST_CASE("a split by group parts no group", "[data]") {
  const kd::RowSplit split =
      kd::group_split(at::arange(100).remainder(10), {.test = 0.1, .seed = GENERATE(0U, 1U, 2U)});
  check_partition(split, 100);
  const auto groups = [](const at::Tensor& rows) { return rows.remainder(10).bincount().count_nonzero().item<int>(); };
  CHECK(Ints{groups(split.train), groups(split.validation), groups(split.test)} == Ints{7, 2, 1});
  CHECK_THROWS_WITH(kd::group_split(labels({4, 4, 4})), has("at least 2 different groups"));
}

TEST_CASE("a split by time holds out the latest rows, and keeps equal times together", "[data]") {
  const at::Tensor times = labels({9, 1, 7, 2, 7, 3, 7, 4, 5, 6}).add(int64_t{1} << 60);
  const kd::RowSplit split = kd::time_split(times, {.test = 0.1});
  check_partition(split, 10);
  CHECK(numbers_in(split.test) == Numbers{0});
  CHECK(numbers_in(split.validation) == Numbers{2, 4, 6});
}

}  // namespace test
