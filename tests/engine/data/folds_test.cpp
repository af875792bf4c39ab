#include <kindling/engine/data/detail/folds.hpp>

#include <random>
#include <set>

#include "support/common.hpp"

namespace test {

using kd::detail::Folds;
using kd::detail::SplitKeys;

TEST_CASE("folds hold each row but the test's out once, and keep to the kind of split", "[data]") {
  using enum SplitKeys::Kind;
  const auto kind = GENERATE(random, stratified, group, time);
  const uint64_t seed = GENERATE(range(0, 8));
  std::mt19937_64 draw(seed);
  const int64_t count = 2 + static_cast<int64_t>(draw() % 4);
  SplitKeys keys{kind, 200 + draw() % 100};
  std::vector<int32_t> values(keys.rows);
  for (int32_t& value : values) value = static_cast<int32_t>(draw() % (kind == stratified ? 3 : 40));
  if (kind == time) keys.times.assign(values.begin(), values.end());
  if (kind == stratified || kind == group) keys.keys.assign(values.begin(), values.end());
  const double test = seed % 2 == 0 ? 0 : 0.2;
  const Folds folds(keys, count, test, seed);
  const auto ordinary = keys.parts({0.3, test, seed});

  std::vector<int> times_held_out(keys.rows);
  for (int64_t fold = 1; fold <= count; ++fold) {
    const auto parts = folds.parts(fold, seed < 4 ? 0 : 0.15);
    std::array<std::multiset<int32_t>, 4> in_part;
    for (size_t row = 0; row < keys.rows; ++row) {
      in_part.at(parts[row]).insert(values[row]);
      times_held_out[row] += parts[row] == kd::detail::test_part ? 1 : 0;
      REQUIRE((parts[row] == kd::detail::test_part) == (folds.fold_of(row) == fold));
      if (ordinary[row] == kd::detail::test_part) REQUIRE(parts[row] == kd::detail::unused_part);
    }
    const auto& [train, validation, held_out, unused] = in_part;
    REQUIRE_FALSE(held_out.empty());
    CHECK(validation.empty() == (seed < 4));
    if (kind == time) {
      CHECK(*train.rbegin() < *held_out.begin());
      CHECK((validation.empty() || *validation.rbegin() < *held_out.begin()));
    } else if (kind == group) {
      for (const int32_t key : held_out) CHECK(train.count(key) + validation.count(key) == 0);
    } else if (kind == stratified) {
      for (const int32_t label : {0, 1, 2}) {
        const size_t all = train.count(label) + validation.count(label) + held_out.count(label);
        CHECK(held_out.count(label) - all / count <= 1);
      }
    } else {
      CHECK(held_out.size() - (keys.rows - unused.size()) / count <= 1);
    }
  }
  for (size_t row = 0; row < keys.rows && kind != time; ++row)
    REQUIRE(times_held_out[row] == (ordinary[row] == kd::detail::test_part ? 0 : 1));
}

TEST_CASE("time is cut into one block more than there are folds, and none is empty", "[data]") {
  const auto folds_of = [](const std::vector<double>& times) {
    const Folds folds({SplitKeys::Kind::time, times.size(), {}, {times.begin(), times.end()}}, 2, 0, 0);
    std::vector<int> numbers(times.size());
    for (size_t row = 0; row < times.size(); ++row) numbers[row] = folds.fold_of(row);
    return numbers;
  };
  CHECK(folds_of({6, 5, 4, 3, 2, 1}) == std::vector{2, 2, 1, 1, 0, 0});
  CHECK(folds_of({1, 1, 1, 1, 2, 3}) == std::vector{0, 0, 0, 0, 1, 2});
  CHECK(folds_of({1, 2, 3, 3, 3, 3}) == std::vector{0, 1, 2, 2, 2, 2});
  CHECK_THROWS_WITH(folds_of({1, 1, 2, 2}), has("2 folds need at least 3 different times"));
}

}  // namespace test
