#include <ATen/ATen.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/utils/clip_grad.h>

#include <kindling/engine/replay/detail/op_trace.hpp>
#include <kindling/engine/replay/detail/static_batch.hpp>

#include "support/all_handlers.hpp"

namespace test {
namespace {

using Planted = std::vector<std::pair<std::string, std::function<void()>>>;

std::vector<kd::Stall> stalls_in(const std::function<void()>& work) {
  kd::SyncGuard guard({.device = at::kCPU});
  work();
  return guard.take();
}

}  // namespace

TEST_CASE("without a GPU, the guard catches what would stall one", "[device]") {
  const at::Tensor x = floats({1, -2, 3, 0});
  const at::Tensor mask = x.gt(0);
  const at::Tensor ids = labels({0, 2, 2, 1});
  const at::Tensor w = at::ones({4, 4}).requires_grad_();
  w.sum().backward();
  torch::nn::MultiheadAttention attention(4, 2);
  torch::nn::BatchNorm1d norm(torch::nn::BatchNorm1dOptions(4).momentum(std::nullopt));
  const at::Tensor sparse = at::_sparse_coo_tensor_unsafe(ids.unsqueeze(0), x, {4});
  // NOLINTBEGIN(bugprone-unused-return-value)
  const Planted planted{
      {"aten::item", [&] { x.sum().item<double>(); }},
      {"aten::is_nonzero", [&] { x.sum().is_nonzero(); }},
      {"aten::equal", [&] { x.equal(x); }},
      {"aten::allclose", [&] { x.allclose(x); }},
      {"aten::bincount", [&] { ids.bincount({}, 8); }},
      {"aten::histc", [&] { x.histc(); }},
      {"aten::nonzero", [&] { x.nonzero(); }},
      {"aten::masked_select", [&] { x.masked_select(mask); }},
      {"aten::index (through aten::nonzero)", [&] { x.index({mask}); }},
      {"aten::where", [&] { at::where(mask); }},
      {"aten::_unique2", [&] { at::_unique2(ids); }},
      {"aten::unique_consecutive", [&] { at::unique_consecutive(ids); }},
      {"aten::mode", [&] { ids.mode(); }},
      {"aten::coalesce", [&] { sparse.coalesce(); }},
      {"aten::embedding_backward",
       [&] { at::embedding(w.detach().requires_grad_(), ids, 0, false, /*sparse=*/true).sum().backward(); }},
      {"aten::one_hot", [&] { at::one_hot(ids); }},
      {"aten::repeat_interleave", [&] { x.repeat_interleave(ids); }},
      {"aten::item", [&] { x.index({ids[0]}); }},
      {"aten::masked_fill_", [&] { x.clone().masked_fill_(mask, x[0]); }},
      {"aten::item", [&] { torch::nn::utils::clip_grad_norm_(w, 1); }},
      {"aten::equal", [&] { attention(w.unsqueeze(0), w.unsqueeze(0), w.unsqueeze(0)); }},
      {"aten::cross_entropy_loss", [&] { at::cross_entropy_loss(w, ids, x.abs(), at::Reduction::Mean, -100, 0.1); }},
      {"aten::item", [&] { norm(w); }},
  };
  // NOLINTEND(bugprone-unused-return-value)
  for (const auto& [op, work] : planted) {
    CAPTURE(op);
    const auto stalls = stalls_in(work);
    REQUIRE_FALSE(stalls.empty());
    CHECK(stalls.front().op.starts_with(op));
  }
}

TEST_CASE("the guard is silent on the remedies, and on what reads only on the CPU", "[device]") {
  const at::Tensor x = floats({1, -2, 3, 0});
  const at::Tensor ids = labels({0, 2, 2, 1});
  const at::Tensor w = at::ones({1, 1, 4, 4}).requires_grad_();
  const auto stalls = stalls_in([&] {
    at::one_hot(ids, 3);
    x.std();
    x.histc(4, -3, 3);
    x.repeat_interleave(ids, 0, 5);
    x.repeat_interleave(2);
    at::where(x.gt(0), x, 0);
    x.clone().index_add_(0, ids, x).index_fill_(0, ids, 1).masked_fill_(x.gt(0), 2).sort();
    at::scaled_dot_product_attention(w, w, w).sum().backward();
    kd::clip_norm({w.grad()}, 1);
  });
  for (const kd::Stall& stall : stalls) CHECK(stall.op.empty());
  CHECK(stalls.empty());
}

TEST_CASE("the guard flags the forward and backward passes that wait on an H100, and no others", "[device]") {
  const at::Tensor a = at::randn({3, 3}, seeded(0)).add(at::eye(3), 4).requires_grad_();
  const at::Tensor fixed = a.detach();
  const auto lu = at::linalg_lu_factor(fixed);
  const auto ldl = at::linalg_ldl_factor(fixed.mm(fixed.t()));
  const at::Tensor classes = labels({0, 1, -1}).expand({3, 3});
  struct Row {
    const char* name;
    std::function<at::Tensor()> call;
    bool forward_waits;
    bool backward_waits;
  };
  const std::vector<Row> rows{
      {"ctc_loss", [&] { return at::ctc_loss(a.log_softmax(1).unsqueeze(1), labels({1}).view({1, 1}), {3}, {1}); },
       true, true},
      {"linalg_lu", [&] { return std::get<2>(at::linalg_lu(a)); }, true, false},
      {"linalg_lu_factor_ex", [&] { return std::get<0>(at::linalg_lu_factor_ex(a)); }, true, false},
      {"_lu_with_info", [&] { return std::get<0>(at::_lu_with_info(a)); }, true, false},
      {"linalg_ldl_factor_ex", [&] { return std::get<0>(at::linalg_ldl_factor_ex(fixed)); }, true, false},
      {"linalg_ldl_solve", [&] { return at::linalg_ldl_solve(std::get<0>(ldl), std::get<1>(ldl), fixed); }, true,
       false},
      {"linalg_solve", [&] { return at::linalg_solve(a, fixed); }, true, false},
      {"linalg_tensorsolve", [&] { return at::linalg_tensorsolve(a, fixed[0]); }, true, false},
      {"linalg_inv", [&] { return at::linalg_inv(a); }, true, false},
      {"linalg_det", [&] { return at::linalg_det(a); }, false, false},
      {"linalg_slogdet", [&] { return std::get<1>(at::linalg_slogdet(a)); }, false, false},
      {"logdet", [&] { return at::logdet(a); }, false, false},
      {"linalg_inv_ex", [&] { return std::get<0>(at::linalg_inv_ex(a)); }, false, false},
      {"linalg_solve_ex", [&] { return std::get<0>(at::linalg_solve_ex(a, fixed)); }, false, false},
      {"linalg_lu_solve", [&] { return at::linalg_lu_solve(std::get<0>(lu), std::get<1>(lu), a); }, false, false},
      {"lu_solve", [&] { return at::lu_solve(a, std::get<0>(lu), std::get<1>(lu)); }, false, false},
      {"max", [&] { return a.max(); }, false, false},
      {"min", [&] { return a.min(); }, false, false},
      {"median", [&] { return a.median(); }, false, false},
      {"nanmedian", [&] { return a.nanmedian(); }, false, false},
      {"quantile", [&] { return a.quantile(0.3); }, false, false},
      {"nanquantile", [&] { return a.nanquantile(floats({0.3, 0.6})); }, false, false},
      {"multilabel_margin_loss", [&] { return at::multilabel_margin_loss(a, classes); }, false, false},
      {"rrelu", [&] { return at::rrelu(a, 0.1, 0.3, /*training=*/true).add(at::rrelu(a)); }, false, false},
  };
  for (const Row& row : rows) {
    CAPTURE(row.name);
    at::Tensor result;
    CHECK(stalls_in([&] { result = row.call(); }).empty() != row.forward_waits);
    if (result.requires_grad()) CHECK(stalls_in([&] { result.sum().backward(); }).empty() != row.backward_waits);
  }
}

TEST_CASE("a guard warns or throws at its end, and counts deliberate reads apart", "[device]") {
  const at::Tensor x = floats({1});
  const auto read_under = [&](kd::OnStall on_stall) {
    const kd::SyncGuard guard({on_stall, at::kCPU});
    x.item<double>();
  };
  CHECK_THROWS_WITH(read_under(kd::OnStall::raise), has("aten::item would stall a GPU") && has("0-dim tensor"));
  const CapturedWarnings warnings;
  read_under(kd::OnStall::warn);
  CHECK_THAT(warnings.text, has("aten::item"));

  const kd::SyncGuard guard({kd::OnStall::raise, at::kCPU});
  kd::MeanAbsoluteError metric;
  metric.update(x, x);
  CHECK(metric.compute().number() == metric.compute().number());
  {
    const kd::AllowSync deliberate;
    CHECK(x.item<double>() == 1);
  }
  CHECK(guard.counts().requested == 2);
  CHECK(guard.counts().unexpected == 0);
}

TEST_CASE("an engine's guard names the step or the handler, and the iteration", "[device]") {
  const at::Tensor x = floats({1});
  const auto step = [&](kd::Engine& e) { return e.iteration() >= 3 ? x.item<double>() : 0; };
  kd::Engine strict(step, {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, at::kCPU}});
  CHECK_THROWS_WITH(strict.run({.iterations = 5}), has("aten::item would stall a GPU in the step, at iteration 3"));

  kd::Engine lenient(step, {.check_sync = kd::SyncCheckOptions{.device = at::kCPU}});
  lenient.on(kd::iteration_completed.once(2), [&] { x.nonzero(); }, {.name = "peek"});
  lenient.on(kd::completed, [&] { CHECK_FALSE(lenient.save().empty()); });
  const CapturedWarnings warnings;
  lenient.run({.iterations = 5});
  CHECK_THAT(warnings.text,
             has("aten::nonzero would stall a GPU in handler \"peek\" of iteration_completed, at iteration 2"));
  CHECK(std::ranges::count(warnings.text, '\n') == 2);
  CHECK(lenient.syncs().unexpected == 4);
  CHECK(lenient.syncs().requested == 1);
}

TEST_CASE("the step has the same operators, scalars and lasting addresses every time, so it is safe to capture",
          "[device]") {
  const auto precision = GENERATE(kd::Precision::float32, kd::Precision::float16);
  const int kind = GENERATE(0, 1, 2);
  const kd::Model model = FullRun::make_model({.dropout = 0.1});
  const std::array<kd::OptimizerRef, 3> optimizers{
      std::make_shared<kd::AdamW>(model.parameters()), std::make_shared<kd::Adagrad>(model.parameters()),
      std::make_shared<kd::Sgd>(model.parameters(), kd::SgdOptions{.momentum = 0.9})};
  auto step = kd::supervised_step(model, optimizers.at(kind), kd::loss::cross_entropy,
                                  {.clip_norm = 1, .precision = precision, .path = kd::StepPath::eager});
  kd::Schedule schedule(optimizers.at(kind), kd::schedule::Cosine(), {.length = 10});
  kd::Accuracy accuracy;
  kd::Engine engine([] {});
  std::optional<kd::detail::StaticBatch> fixed;
  std::vector<kd::detail::OpTrace> traces;
  for (const kd::Batch& batch : kd::Loader(FullRun::make_data(96), {.batch_size = 16, .shuffle = true})) {
    if (!fixed) fixed.emplace(batch);
    fixed->assign(batch);
    traces.push_back(
        kd::detail::OpTrace::of(at::kCPU, [&] { accuracy.update(step(engine, kd::Batch(fixed->view()))); }));
    schedule.step();
  }
  CHECK(traces[1].calls.size() > 30);
  CHECK(traces[0].difference(traces[1]).has_value());  // The first step creates the optimizer's state.
  for (size_t i = 2; i < traces.size(); ++i) CHECK_THAT(traces[1].difference(traces[i]).value_or("same"), has("same"));
}

TEST_CASE("autocast narrows products, nests, and sees updated weights", "[device]") {
  const at::Tensor w = at::ones({1, 1}).requires_grad_();
  const auto product = [&] {
    const kd::Autocast autocast(at::kCPU, kd::Precision::bfloat16);
    {
      const kd::Autocast inner(at::kCPU, kd::Precision::float16);
      CHECK(w.mm(w).scalar_type() == at::kHalf);
    }
    return w.mm(w);
  };
  CHECK(product().scalar_type() == at::kBFloat16);
  w.detach().fill_(3);
  CHECK(product().item<double>() == 9);
  CHECK(w.mm(w).scalar_type() == at::kFloat);
}

}  // namespace test
