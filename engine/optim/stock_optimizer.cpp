// Presents a torch::optim optimizer as one of ours. Its own serialization is a TorchScript archive, and loading one
// can run code, so the state is taken field by field instead.
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/lbfgs.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/optim/optimizer.hpp>

namespace kindling {
namespace {

namespace optim = torch::optim;

template <class State, class Visit>
void visit_fields(State& state, const Visit& visit) {
  if constexpr (requires { state.step(); }) visit("step", state.step());
  if constexpr (requires { state.momentum_buffer(); }) visit("momentum_buffer", state.momentum_buffer());
  if constexpr (requires { state.sum(); }) visit("sum", state.sum());
  if constexpr (requires { state.square_avg(); }) {
    visit("square_avg", state.square_avg());
    visit("grad_avg", state.grad_avg());
  }
  if constexpr (requires { state.exp_avg(); }) {
    visit("exp_avg", state.exp_avg());
    visit("exp_avg_sq", state.exp_avg_sq());
    visit("max_exp_avg_sq", state.max_exp_avg_sq());
  }
}

[[noreturn]] void refuse_to_save(const optim::Optimizer& optimizer) {
  throw InputError("a checkpoint cannot save the state of the optimizer ", c10::demangle(typeid(optimizer).name()),
                   "; of the stock optimizers, SGD, Adam, AdamW, Adagrad and RMSprop can be saved, and for L-BFGS "
                   "there is kindling::Lbfgs");
}

// Calls `work` with the type of this optimizer's state per parameter.
template <class Work>
void with_state_type(const optim::Optimizer& optimizer, const Work& work) {
  if (dynamic_cast<const optim::SGD*>(&optimizer)) return work(optim::SGDParamState());
  if (dynamic_cast<const optim::Adam*>(&optimizer)) return work(optim::AdamParamState());
  if (dynamic_cast<const optim::AdamW*>(&optimizer)) return work(optim::AdamWParamState());
  if (dynamic_cast<const optim::Adagrad*>(&optimizer)) return work(optim::AdagradParamState());
  if (dynamic_cast<const optim::RMSprop*>(&optimizer)) return work(optim::RMSpropParamState());
  if (!optimizer.state().empty()) refuse_to_save(optimizer);
}

class StockOptimizer final : public Optimizer {
 public:
  explicit StockOptimizer(std::shared_ptr<optim::Optimizer> stock) : stock_(std::move(stock)) {}

  void step() override { stock_->step(); }
  void step_unless(const at::Tensor& /*skip*/) override {
    throw InputError("a stock optimizer cannot skip a step without waiting for the device, so it does not go with ",
                     "loss scaling; use one of Kindling's own, such as kindling::Adam");
  }

  [[nodiscard]] const NamedTensors& parameters() const override {
    size_t count = 0;  // The user may add a group at any time.
    for (const auto& group : stock_->param_groups()) count += group.params().size();
    if (parameters_.size() == count) return parameters_;
    parameters_ = {};
    for (const auto& group : stock_->param_groups()) {
      for (const at::Tensor& parameter : group.params()) parameters_.add(std::to_string(parameters_.size()), parameter);
    }
    return parameters_;
  }
  [[nodiscard]] size_t groups() const override { return stock_->param_groups().size(); }
  [[nodiscard]] const void* identity() const override { return stock_.get(); }

  // Whether an optimizer of the user's own has any state shows only after its first step.
  void require_savable() const {
    if (dynamic_cast<const optim::LBFGS*>(stock_.get()) != nullptr) refuse_to_save(*stock_);
    with_state_type(*stock_, [](const auto& /*type*/) {});
  }

  [[nodiscard]] StateDict save() const override {
    StateDict saved;
    saved.set("fields", field_names());
    saved.set("parameters", static_cast<int64_t>(parameters().size()));
    for (size_t group = 0; group < groups(); ++group) saved.set(c10::str("lr/", group), lr(group));
    with_state_type(*stock_, [&]<class State>(const State& /*type*/) {
      for (const auto& item : parameters()) {
        const auto found = stock_->state().find(item.tensor.unsafeGetTensorImpl());
        if (found == stock_->state().end()) continue;
        visit_fields(static_cast<State&>(*found->second), [&]<class T>(const char* field, const T& value) {
          if constexpr (std::same_as<T, at::Tensor>) {
            if (!value.defined()) return;
          }
          saved.set(c10::str("state/", item.name, '/', field), value);
        });
      }
    });
    return saved;
  }

  void load(const StateDict& saved) override {
    if (saved.integer("parameters") != std::ssize(parameters())) {
      throw InputError("it has ", parameters().size(), " parameters, but was saved with ", saved.integer("parameters"));
    }
    if (saved.text("fields") != field_names())
      throw InputError("it keeps [", field_names(), "], but was saved by another optimizer, with [",
                       saved.text("fields"), ']');
    std::remove_reference_t<decltype(stock_->state())> loaded;
    with_state_type(*stock_, [&]<class State>(const State& /*type*/) {
      for (const auto& item : parameters()) {
        const StateDict fields = saved.child("state/" + item.name);
        if (fields.empty()) continue;
        auto state = std::make_unique<State>();
        visit_fields(*state, [&](const char* field, auto& value) { load_field(fields, field, item, value); });
        loaded[item.tensor.unsafeGetTensorImpl()] = std::move(state);
      }
    });
    for (size_t group = 0; group < groups(); ++group) set_lr(saved.number(c10::str("lr/", group)), group);
    stock_->state() = std::move(loaded);
  }

 private:
  [[nodiscard]] std::string field_names() const {
    std::vector<std::string> names;
    with_state_type(*stock_, [&]<class State>(const State& /*type*/) {
      State blank;
      visit_fields(blank, [&](const char* field, const auto& /*value*/) { names.emplace_back(field); });
    });
    return detail::join(names);
  }
  static void load_field(const StateDict& fields, const char* field, const NamedTensor& /*parameter*/, int64_t& value) {
    value = fields.integer(field);
  }
  static void load_field(const StateDict& fields, const char* field, const NamedTensor& parameter, at::Tensor& value) {
    if (!fields.contains(field)) return;
    value = at::empty_like(parameter.tensor);
    const std::string name = parameter.name + '/' + field;
    NamedTensors{{name, value}}.copy_from({{name, fields.tensor(field)}});
  }

  [[nodiscard]] double group_lr(size_t group) const override {
    return stock_->param_groups().at(group).options().get_lr();
  }
  void set_group_lr(size_t group, double lr) override { stock_->param_groups().at(group).options().set_lr(lr); }

  std::shared_ptr<optim::Optimizer> stock_;
  mutable NamedTensors parameters_;
};

}  // namespace

void detail::require_savable(const Optimizer& optimizer) {
  if (const auto* stock = dynamic_cast<const StockOptimizer*>(&optimizer)) stock->require_savable();
}

std::shared_ptr<Optimizer> OptimizerRef::adapt(std::shared_ptr<torch::optim::Optimizer> optimizer) {
  return std::make_shared<StockOptimizer>(std::move(optimizer));
}

OptimizerRef::OptimizerRef(torch::optim::Optimizer& optimizer) : Ref(adapt({std::shared_ptr<void>(), &optimizer})) {}

}  // namespace kindling
