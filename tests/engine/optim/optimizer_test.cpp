#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

#include "support/common.hpp"
#include "support/rms_prop.hpp"

namespace test {
namespace {

void step_with(kd::Optimizer& optimizer, const kd::NamedTensors& gradients) {
  optimizer.zero_grad();
  for (const auto& [name, gradient] : gradients) optimizer.parameters()[name].mutable_grad() = gradient.clone();
  optimizer.step();
}

}  // namespace

TEST_CASE("the first steps follow hand arithmetic", "[optim]") {
  const at::Tensor w = parameter({1});
  const auto after_two_steps = [&](kd::Optimizer&& optimizer) {
    for (const double gradient : {3, 4}) step_with(optimizer, {{"w", floats({gradient})}});
    return w.item<double>();
  };
  SECTION("momentum") {
    CHECK(after_two_steps(kd::Sgd({{"w", w}}, {.lr = 0.1, .momentum = 0.5})) == Approx(1 - 0.3 - 0.55));
  }
  SECTION("Adagrad") { CHECK(after_two_steps(kd::Adagrad({{"w", w}}, {.lr = 0.1})) == Approx(1 - 0.1 - 0.1 * 4 / 5)); }
  SECTION("Adam") {
    // The moments are 2.75 and 10.25, and both corrections 0.75.
    CHECK(after_two_steps(kd::Adam({{"w", w}}, {.lr = 0.1, .betas = {0.5, 0.5}})) ==
          Approx(1 - 0.1 - 0.1 * (2.75 / 0.75) / std::sqrt(10.25 / 0.75)));
  }
}

TEST_CASE("a group's explicit weight decay of 0 stays 0", "[optim]") {
  const kd::NamedTensors parameters{{"0.weight", parameter({1})}, {"0.bias", parameter({1})}};
  kd::AdamW optimizer(parameters, {.lr = 1, .weight_decay = 0.05, .groups = {{.match = "*.bias", .weight_decay = 0}}});
  step_with(optimizer, {{"0.weight", floats({0})}, {"0.bias", floats({0})}});
  CHECK(parameters["0.weight"].item<double>() == Approx(0.95));
  CHECK(parameters["0.bias"].item<double>() == 1);
  CHECK_THROWS_WITH(kd::Sgd(parameters, {.groups = {{"*.bais"}}}), has("no parameter matches"));
}

TEST_CASE("a group takes the patterns of freeze, and a tied weight under any of its names", "[optim]") {
  const auto [pattern, expected] = GENERATE(table<std::string, std::vector<double>>({{"head.*", {0, -1, 0}},
                                                                                     {"head", {0, -1, 0}},
                                                                                     {"body.1", {-1, 0, -1}},
                                                                                     {"*.1", {-1, 0, -1}},
                                                                                     {"backbone", {0, 0, -1}}}));
  const at::Tensor tied = parameter({0});
  const kd::NamedTensors all{
      {"body.0.weight", tied}, {"body.1.weight", parameter({0})}, {"head.weight", tied}, {"head.bias", parameter({0})}};
  kd::Sgd optimizer(all, {.lr = 1, .groups = {{pattern, 0}}});
  optimizer.load(optimizer.save());
  step_with(optimizer, {{"body.0.weight", floats({1})}, {"body.1.weight", floats({1})}, {"head.bias", floats({1})}});
  CHECK(std::vector{tied.item<double>(), all["body.1.weight"].item<double>(), all["head.bias"].item<double>()} ==
        expected);
}

TEST_CASE("a parameter with no gradient keeps its value and its step count, and a tied one steps once", "[optim]") {
  const at::Tensor a = parameter({0});
  const at::Tensor b = parameter({0});
  kd::Adam optimizer({{"a", a}, {"b", b}, {"tied", a}}, {.lr = 1});
  step_with(optimizer, {{"a", floats({5})}});
  CHECK(b.item<double>() == 0);
  step_with(optimizer, {{"a", floats({5})}, {"b", floats({5})}});
  CHECK(all_near({a.item<double>(), b.item<double>()}, {-2, -1}));
  CHECK(optimizer.save().tensor("step/b").item<int64_t>() == 1);
}

TEST_CASE("a gradient in another layout, or a change of layout or dtype, gives the same update", "[optim]") {
  const at::Tensor plain = at::randn({2, 3, 2, 2}, seeded(0)).requires_grad_();
  const at::Tensor moved = plain.detach().clone().requires_grad_();
  kd::Adam reference({{"w", plain}});
  kd::Adam optimizer({{"w", moved}});
  for (int step = 0; step < 6; ++step) {
    if (step == 2) moved.set_data(moved.detach().contiguous(at::MemoryFormat::ChannelsLast));
    if (step == 4) moved.set_data(moved.detach().to(at::kDouble));
    const at::Tensor gradient = at::randn({2, 3, 2, 2}, seeded(step + 1));
    step_with(reference, {{"w", gradient}});
    step_with(optimizer, {{"w", gradient.to(moved.scalar_type())}});
  }
  CHECK(moved.to(at::kFloat).allclose(plain, 0, 1e-6));
}

TEST_CASE("state is restored by name, and only if it all fits", "[optim]") {
  const kd::NamedTensors first{{"a", parameter({1})}, {"b", parameter({2})}};
  kd::Adam original(first, {.lr = 0.1});
  step_with(original, {{"a", floats({1})}, {"b", floats({-100})}});

  const kd::NamedTensors reordered{{"b", parameter({0})}, {"a", parameter({0})}};
  reordered.copy_from(first);
  kd::Adam restored(reordered);
  restored.load(original.save());
  for (kd::Adam* optimizer : {&original, &restored}) step_with(*optimizer, {{"a", floats({2})}, {"b", floats({3})}});
  CHECK(identical(first, reordered));

  kd::Adam wider({{"a", parameter({0})}, {"b", parameter({0, 0})}}, {.lr = 7});
  CHECK_THROWS_WITH(wider.load(original.save()), has("exp_avg/b") && has("[2]") && has("[1]"));
  CHECK(wider.lr() == 7);
  CHECK(wider.save().tensor("step/a").item<int64_t>() == 0);
  CHECK_THROWS_AS(kd::Adagrad(first).load(original.save()), kd::InputError);
}

TEST_CASE("the step count goes on past 2^24", "[optim]") {
  kd::Adam optimizer({{"w", parameter({1})}});
  step_with(optimizer, {{"w", floats({1})}});
  const kd::StateDict state = optimizer.save();
  state.tensor("step/w").fill_(16'777'216);
  optimizer.load(state);
  step_with(optimizer, {{"w", floats({1})}});
  CHECK(optimizer.save().tensor("step/w").item<int64_t>() == 16'777'217);
}

TEST_CASE("settings that make no sense are refused, and so is an optimizer that is gone", "[optim]") {
  const kd::NamedTensors w{{"w", parameter({1})}};
  CHECK_THROWS_WITH(kd::Adam(w, {.lr = -1}), has("lr must be"));
  CHECK_THROWS_WITH(kd::Adam(w, {.betas = {0.9, 1}}), has("betas"));
  CHECK_THROWS_WITH(kd::Sgd(w, {.nesterov = true}), has("momentum"));
  CHECK_THROWS_WITH(kd::Sgd(kd::NamedTensors()), has("no parameters"));

  auto optimizer = std::make_unique<kd::Sgd>(w);
  kd::Update update(*optimizer);
  optimizer.reset();
  CHECK_THROWS_WITH(update(w["w"].sum()), has("the optimizer was destroyed"));
}

TEST_CASE("an optimizer that is only a rule has groups, skips steps and resumes", "[optim]") {
  const kd::NamedTensors weights{{"w", parameter({1})}, {"b", parameter({1})}};
  const RmsProp::Options options{.lr = 0.5, .groups = {{"b", 1}}};
  RmsProp first(weights, options);
  step_with(first, {{"w", floats({7})}, {"b", floats({7})}});  // The mean square is (1 + 49) / 2.
  first.step_unless(at::ones({}));
  RmsProp second(weights, options);
  second.load(first.save());
  step_with(second, {{"w", floats({5})}, {"b", floats({5})}});  // It stays 25.
  CHECK(weights["w"].item<double>() == Approx(1 - 0.5 * (1.4 + 1)));
  CHECK(weights["b"].item<double>() == Approx(1 - (1.4 + 1)));
}

TEST_CASE("a rule steps a large tensor as it steps each of its rows", "[optim]") {
  const at::Tensor gradient = at::randn({301, 2000}, seeded(0));
  const at::Tensor whole = at::ones({301, 2000}).requires_grad_();
  const at::Tensor some = at::ones({101, 2000}).requires_grad_();
  kd::RAdam optimizer({{"whole", whole}, {"some", some}}, {.lr = 0.1, .betas = {0.5, 0.9}, .weight_decay = 0.1});
  for (int step = 0; step < 8; ++step)
    step_with(optimizer, {{"whole", gradient}, {"some", gradient.slice(0, 0, 301, 3)}});
  CHECK(whole.slice(0, 0, 301, 3).allclose(some, 1e-5, 1e-6));
  CHECK(whole.ne(1).all().item<bool>());
}

TEST_CASE("the optimizers' kernel for float32 takes the steps that LibTorch takes in float64", "[optim]") {
  using Make = std::function<std::unique_ptr<kd::Optimizer>(const kd::NamedTensors&)>;
  const auto maker = []<class Type>(std::type_identity<Type>, auto options) -> Make {
    options.lr = 0.01;
    options.weight_decay = 0.1;
    return [=](const kd::NamedTensors& weights) { return std::make_unique<Type>(weights, options); };
  };
  const std::type_identity<kd::RmsProp> rms_prop;
  const std::type_identity<kd::RAdam> radam;
  const std::type_identity<kd::Sgd> sgd;
  const std::type_identity<kd::Adam> adam;
  const std::vector makers{maker(rms_prop, kd::RmsPropOptions{.eps = 1e-2}),
                           maker(rms_prop, kd::RmsPropOptions{.eps = 1e-2, .momentum = 0.5}),
                           maker(rms_prop, kd::RmsPropOptions{.eps = 1e-2, .centered = true}),
                           maker(rms_prop, kd::RmsPropOptions{.eps = 1e-2, .momentum = 0.5, .centered = true}),
                           maker(radam, kd::RAdamOptions{.betas = {0.5, 0.9}, .eps = 1e-2}),
                           maker(radam, kd::RAdamOptions{.betas = {0.5, 0.9}, .decoupled_weight_decay = true}),
                           maker(std::type_identity<kd::Lion>(), kd::LionOptions{.betas = {0.5, 0.75}}),
                           maker(sgd, kd::SgdOptions{}),
                           maker(sgd, kd::SgdOptions{.momentum = 0.5, .nesterov = true}),
                           maker(adam, kd::AdamOptions{.eps = 1e-2}),
                           maker(adam, kd::AdamOptions{.betas = {0.5, 0.5}, .eps = 1e-2, .amsgrad = true}),
                           maker(std::type_identity<kd::AdamW>(), kd::AdamOptions{}),
                           maker(std::type_identity<kd::Adagrad>(), kd::AdagradOptions{.lr_decay = 0.1, .eps = 1e-2})};
  const Make& make = makers[GENERATE(range(0, 13))];
  const kd::detail::OwnKernels as_in_a_step(true);
  const auto trained = [&](at::ScalarType dtype) {
    const at::Generator generator = seeded(0);
    // Such gradients keep Lion's moments exact, so that no sign depends on rounding.
    const auto drawn = [&](at::IntArrayRef shape) {
      return at::randint(-3, 4, shape, generator, at::kFloat).to(dtype);
    };
    const kd::NamedTensors weights{{"one", drawn({1})},
                                   {"shared by the threads", drawn({301, 200})},
                                   {"channels-last", drawn({4, 3, 5, 5}).contiguous(at::MemoryFormat::ChannelsLast)},
                                   {"late", drawn({33})}};
    for (const kd::NamedTensor& each : weights) each.tensor.requires_grad_();
    const auto optimizer = make(weights);
    for (int step = 0; step < 10; ++step) {
      for (const auto& [name, weight] : weights) {
        if (name != "late" || step >= 3) weight.mutable_grad() = drawn(weight.sizes());
      }
      optimizer->step_unless(at::full({}, step == 2 ? 1 : 0, at::kFloat));
    }
    return weights;
  };
  const kd::NamedTensors expected = trained(at::kDouble);
  for (const auto& [name, weight] : trained(at::kFloat)) {
    CAPTURE(name);
    CHECK(weight.to(at::kDouble).allclose(expected[name], 1e-5, 1e-5));
  }
}

}  // namespace test
