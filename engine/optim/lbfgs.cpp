#include <kindling/engine/optim/lbfgs.hpp>

#include <set>

#include <torch/optim/lbfgs.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling {
namespace {

using LbfgsState = torch::optim::LBFGSParamState;

// Tied weights come once.
std::vector<at::Tensor> distinct_tensors(const NamedTensors& parameters) {
  std::set<const void*> seen;
  std::vector<at::Tensor> tensors;
  for (const NamedTensor& each : parameters) {
    if (seen.insert(each.tensor.unsafeGetTensorImpl()).second) tensors.push_back(each.tensor);
  }
  return tensors;
}

// LibTorch keeps the whole state under the first parameter.
void* state_key(const NamedTensors& parameters) { return parameters.begin()->tensor.unsafeGetTensorImpl(); }

void visit_tensors(LbfgsState& state, const std::function<void(const std::string&, at::Tensor&)>& visit) {
  visit("d", state.d());
  visit("h_diag", state.H_diag());
  visit("prev_flat_grad", state.prev_flat_grad());
  for (size_t i = 0; i < state.ro().size(); ++i) {
    visit(c10::str("old_dirs/", i), state.old_dirs()[i]);
    visit(c10::str("old_stps/", i), state.old_stps()[i]);
    visit(c10::str("ro/", i), state.ro()[i]);
  }
}

int64_t count_elements(const std::vector<at::Tensor>& tensors) {
  int64_t count = 0;
  for (const at::Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

}  // namespace

Lbfgs::Lbfgs(NamedTensors parameters, const LbfgsOptions& options) : parameters_(std::move(parameters)) {
  if (parameters_.empty()) throw InputError("the optimizer was given no parameters");
  detail::require_not_negative("lr", options.lr);
  detail::require_at_least("max_iter", options.max_iter, 1);
  detail::require_at_least("history_size", options.history_size, 1);
  auto stock = torch::optim::LBFGSOptions(options.lr).max_iter(options.max_iter).history_size(options.history_size);
  stock.tolerance_grad(options.tolerance_grad).tolerance_change(options.tolerance_change);
  if (options.line_search) stock.line_search_fn("strong_wolfe");
  stock_ = std::make_shared<torch::optim::LBFGS>(distinct_tensors(parameters_), stock);
}

at::Tensor Lbfgs::step(const std::function<at::Tensor()>& loss) {
  const AllowSync deliberate;
  const auto evaluate = [&] {
    zero_grad();
    const at::Tensor value = loss();
    value.backward();
    // LibTorch flattens each gradient with a view.
    for (const NamedTensor& each : parameters_) {
      if (at::Tensor& gradient = each.tensor.mutable_grad(); gradient.defined())
        gradient = gradient.to_dense().contiguous();
    }
    return value.detach();
  };
  return stock_->step(evaluate);
}

void Lbfgs::step() {
  throw InputError("L-BFGS computes the loss several times in a step, so it cannot go with an Update or with ",
                   "supervised_step; call its step() with a function that returns the loss");
}

double Lbfgs::group_lr(size_t group) const { return stock_->param_groups().at(group).options().get_lr(); }

void Lbfgs::set_group_lr(size_t group, double lr) { stock_->param_groups().at(group).options().set_lr(lr); }

StateDict Lbfgs::save() const {
  StateDict saved;
  saved.set("lr", lr());
  saved.set("lbfgs_elements", count_elements(distinct_tensors(parameters_)));
  const auto found = stock_->state().find(state_key(parameters_));
  if (found == stock_->state().end()) return saved;
  auto& state = static_cast<LbfgsState&>(*found->second);
  saved.set("n_iter", state.n_iter());
  saved.set("func_evals", state.func_evals());
  saved.set("t", state.t());
  saved.set("prev_loss", state.prev_loss());
  saved.set("history", std::ssize(state.ro()));
  visit_tensors(state, [&](const std::string& name, const at::Tensor& tensor) {
    if (tensor.defined()) saved.set(name, tensor);
  });
  return saved;
}

void Lbfgs::load(const StateDict& saved) {
  if (!saved.contains("lbfgs_elements")) throw InputError("it is L-BFGS, but the state was saved by another optimizer");
  if (const int64_t own = count_elements(distinct_tensors(parameters_)); own != saved.integer("lbfgs_elements"))
    throw InputError("it has ", own, " weights, but was saved with ", saved.integer("lbfgs_elements"));
  auto state = std::make_unique<LbfgsState>();
  if (saved.contains("n_iter")) {
    state->n_iter(saved.integer("n_iter")).func_evals(saved.integer("func_evals"));
    state->t(saved.number("t")).prev_loss(saved.number("prev_loss"));
    for (auto* history : {&state->old_dirs(), &state->old_stps(), &state->ro()})
      history->resize(saved.integer("history"));
    visit_tensors(*state, [&](const std::string& name, at::Tensor& tensor) {
      if (!saved.contains(name)) return;
      const at::Tensor& stored = saved.tensor(name);
      // Until there is a history, LibTorch keeps h_diag on the host.
      tensor =
          stored.to(name == "h_diag" && state->ro().empty() ? at::kCPU : parameters_.begin()->tensor.device()).clone();
    });
  }
  set_lr(saved.number("lr"));
  stock_->state()[state_key(parameters_)] = std::move(state);
}

}  // namespace kindling
