#include "support/common.hpp"

namespace test {
namespace {

kd::Dataset counting(int64_t rows, int64_t from = 0) { return {{"input", at::arange(from, from + rows)}}; }

std::vector<Numbers> one_pass(kd::Source& source, const std::string& field = "input") {
  std::vector<Numbers> batches;
  for (const kd::Batch& batch : source) batches.push_back(numbers_in(batch[field]));
  return batches;
}

Numbers joined(const std::vector<Numbers>& batches) {
  Numbers all;
  for (const Numbers& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

}  // namespace

TEST_CASE("a loader gives every row once, and drop_last leaves out a short batch", "[data]") {
  kd::Loader all(counting(5), {.batch_size = 2});
  CHECK(all.size() == 3);
  CHECK(one_pass(all) == std::vector<Numbers>{{0, 1}, {2, 3}, {4}});
  kd::Loader full(counting(5), {.batch_size = 2, .drop_last = true});
  CHECK(full.size() == 2);
  CHECK(one_pass(full) == std::vector<Numbers>{{0, 1}, {2, 3}});
}

TEST_CASE("a shuffle depends on the seed and the pass, and not on the batch size", "[data]") {
  const uint64_t seed = GENERATE(0, 1, 2);
  kd::Loader loader(counting(50), {.batch_size = 7, .shuffle = true, .seed = seed});
  Numbers first = joined(one_pass(loader));
  const Numbers second = joined(one_pass(loader));
  CHECK(first != second);

  kd::Loader same(counting(50), {.batch_size = 11, .shuffle = true, .seed = seed});
  same.seek({.pass = 1});
  CHECK(joined(one_pass(same)) == second);
  kd::Loader other(counting(50), {.shuffle = true, .seed = seed + 1});
  CHECK(joined(one_pass(other)) != first);

  std::ranges::sort(first);
  CHECK(first == numbers_in(at::arange(50)));
}

TEST_CASE("a restarted trainer gets a new shuffle, and an evaluator the same one", "[data]") {
  const kd::Role role = GENERATE(kd::Role::trainer, kd::Role::evaluator);
  kd::Loader loader(counting(50), {.shuffle = true});
  kd::Engine engine([](const kd::Batch& batch) { return batch["input"]; }, {.role = role});
  const Numbers first = numbers_in(engine.run(loader).output["value"]);
  engine.restart({});
  CHECK((numbers_in(engine.run(loader).output["value"]) == first) == (role == kd::Role::evaluator));
}

TEST_CASE("every order is about as likely as any other", "[data]") {
  kd::Loader loader(counting(3), {.shuffle = true});
  std::map<Numbers, int> counts;
  for (int pass = 0; pass < 3000; ++pass) ++counts[one_pass(loader).front()];
  CHECK(counts.size() == 6);
  for (const auto& each : counts) CHECK(each.second == Approx(500).margin(82));  // Four deviations of the binomial.
}

TEST_CASE("a loader's position can be saved", "[data]") {
  const kd::LoaderOptions options{.batch_size = 3, .shuffle = true};
  kd::Loader first(counting(10), options);
  one_pass(first);
  CHECK((*first.begin()).size() == 3);
  kd::Loader second(counting(10), options);
  second.load(first.save());
  const auto rest = one_pass(second);
  CHECK(rest.size() == 3);
  CHECK(rest == one_pass(first));
}

TEST_CASE("a column stays compact, and is gathered only when it is asked for", "[data]") {
  const at::Tensor pixels = labels({0, 51, 255}).to(at::kByte);
  kd::Loader loader({{"input", pixels, at::kFloat, 255}, {"target", labels({1, 2, 3})}});
  CHECK(loader.data().bytes() == 3 + 24);
  const kd::Batch batch = *loader.begin();
  pixels[0] = 102;
  CHECK(all_near(numbers_in(batch["input"]), {0.4, 0.2, 1}));
  pixels[0] = 0;
  CHECK(all_near(numbers_in(batch["input"]), {0.4, 0.2, 1}));
  batch["target"].zero_();
  CHECK(one_pass(loader, "target") == std::vector<Numbers>{{1, 2, 3}});
}

TEST_CASE("rows are drawn in proportion to their weights", "[data]") {
  const at::Tensor weights = at::cat({at::full({1000}, 3.0), at::zeros({2000}), at::ones({1000})});
  kd::Loader loader(counting(4000), {.weights = weights});
  const Numbers drawn = joined(one_pass(loader));
  CHECK(drawn.size() == 4000);
  CHECK(std::ranges::count_if(drawn, [](double row) { return row < 1000; }) == Approx(3000).margin(110));
  CHECK(std::ranges::none_of(drawn, [](double row) { return row >= 1000 && row < 3000; }));
}

TEST_CASE("a transform's random numbers depend on the sample and the pass alone", "[data]") {
  const auto draws = [](int64_t batch_size, bool shuffle, int64_t pass) {
    const auto add_noise = [](kd::Batch& batch, const kd::Randomness& random) {
      batch.set({"noise", at::cat({random.uniform(), random.uniform()}, 1)});
    };
    kd::Loader loader(counting(2000), {.batch_size = batch_size, .shuffle = shuffle, .transform = add_noise});
    loader.seek({.pass = pass});
    at::Tensor by_row = at::zeros({2000, 2});
    for (const kd::Batch& batch : loader) by_row.index_copy_(0, batch.indices(), batch["noise"]);
    return by_row;
  };
  const at::Tensor noise = draws(64, false, 0);
  CHECK(noise.equal(draws(100, true, 0)));
  CHECK_FALSE(noise.equal(draws(64, false, 1)));
  CHECK(noise.min().item<double>() >= 0);
  CHECK(noise.max().item<double>() < 1);
  CHECK(noise.mean().item<double>() == Approx(0.5).margin(0.02));
  CHECK(noise.prod(1).mean().item<double>() == Approx(0.25).margin(0.02));  // Two calls are independent.
}

TEST_CASE("refilled data is used from the next pass on", "[data]") {
  kd::Loader loader(counting(4), {.batch_size = 2});
  Numbers seen;
  kd::Engine engine([&](const kd::Batch& batch) { seen.push_back(numbers_in(batch["input"]).front()); });
  engine.on(kd::iteration_started.once(1), [&] { loader.refill(counting(6, 10)); });
  engine.on(kd::epoch_started.once(3), [&] { loader.refill(counting(1, 20)); });
  engine.run(loader, {.epochs = 3});
  CHECK(seen == Numbers{0, 2, 10, 12, 14, 20});
}

TEST_CASE("data that cannot be batched is refused", "[data]") {
  CHECK_THROWS_WITH((kd::Dataset{{"input", at::zeros({3})}, {"target", at::zeros({2})}}),
                    has("\"target\" has 2 rows") && has("has 3"));
  CHECK_THROWS_WITH(kd::Loader(counting(0)), has("no rows"));
  CHECK_THROWS_WITH(kd::Loader(counting(3), {.batch_size = 0}), has("at least 1"));
  CHECK_THROWS_WITH(kd::Loader(counting(3), {.batch_size = 4, .drop_last = true}), has("leaves no batch"));
  CHECK_THROWS_WITH(kd::Loader(counting(2), {.weights = floats({1})}), has("2 rows"));
  CHECK_THROWS_WITH(kd::Loader(counting(2), {.weights = floats({2, -1})}), has("not negative"));
}

TEST_CASE("prefetched data comes in order, resumes exactly, and passes on its thread's exception", "[data]") {
  kd::Loader plain(counting(20), {.batch_size = 3, .shuffle = true});
  kd::Prefetch ahead(kd::Loader(plain.data(), plain.options()), {});
  CHECK(ahead.size() == 7);
  CHECK(one_pass(ahead) == one_pass(plain));
  for (kd::Source* source : std::vector<kd::Source*>{&plain, &ahead}) source->seek({.pass = 4, .batch = 2});
  CHECK(one_pass(ahead) == one_pass(plain));

  Recorder recorder;
  auto fails_at_3 = [next = 0]() mutable { return ++next == 3 ? throw std::runtime_error("unreadable") : next; };
  CHECK_THROWS_WITH(recorder.engine.run(kd::Prefetch(fails_at_3, {}), {.iterations = 9}), "unreadable");
  CHECK(recorder.seen == Ints{1, 2});
}

TEST_CASE("a split holds out its share, and loses no row", "[data]") {
  const auto [rest, held] = counting(100).split(0.2, 5);
  CHECK(held.rows() == 20);
  Numbers all = joined({numbers_in(rest["input"].values), numbers_in(held["input"].values)});
  CHECK_FALSE(std::ranges::is_sorted(all));
  std::ranges::sort(all);
  CHECK(all == numbers_in(at::arange(100)));
}

TEST_CASE("synthetic targets follow the documented function", "[data]") {
  const kd::Dataset data = kd::synthetic({.rows = 4, .features = 2});
  const Numbers x = numbers_in(data["input"].values[3]);
  CHECK(data["target"].values[3].item<double>() ==
        Approx((std::sin(x[0]) + std::sin(2 * x[1]) + x[0] * x[1]) / std::sqrt(2)));
  const at::Tensor counts = kd::synthetic({.rows = 4000, .classes = 4})["target"].values.bincount();
  CHECK(counts.size(0) == 4);
  CHECK(counts.min().item<int64_t>() > 800);
}

TEST_CASE("a batch size that changes from pass to pass resumes at any batch", "[data]") {
  const auto sizes_with_stop_at = [](int64_t stop) {
    Ints sizes;
    kd::StateDict saved;
    for (const bool resumes : {false, true}) {
      kd::Engine engine([&](const kd::Batch& batch) { sizes.push_back(batch.size()); });
      engine.on(kd::iteration_completed.once(stop), [](kd::Engine& e) { e.interrupt(); });
      if (resumes) engine.load(saved);
      engine.run(kd::Loader({{"input", at::zeros({5})}}, {.batch_size = 4, .first_batch_sizes = {2, 5, 3}}),
                 {.epochs = 5});
      saved = engine.save();
    }
    return sizes;
  };
  for (int64_t stop = 1; stop < 10; ++stop) CHECK(sizes_with_stop_at(stop) == Ints{2, 2, 1, 5, 3, 2, 4, 1, 4, 1});
}

}  // namespace test
