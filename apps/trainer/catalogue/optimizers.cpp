#include <kindling/engine/optim/optimizers.hpp>

#include <kindling/apps/trainer/catalogue/built_in.hpp>

namespace kindling::trainer::detail {
namespace {

// Reads the keys that all optimizers have, after their own.
template <class Optimizer, class Options>
OptimizerFactory with_common_keys(Section& section, Options options, double weight_decay = 0) {
  options.lr = section.get("lr", options.lr, "The learning rate.", not_negative());
  options.weight_decay = section.get("weight_decay", weight_decay, "The weight decay.", not_negative());
  section.sections("groups", "Other settings for some parameters. The first group that matches applies.",
                   [&](Section& group) {
                     options.groups.push_back(
                         {group.required<std::string>("match", "A pattern, as for model.freeze, such as \"*.bias\"."),
                          group.optional<double>("lr", "Their learning rate.", not_negative()),
                          group.optional<double>("weight_decay", "Their weight decay.", not_negative())});
                   });
  return [options](const NamedTensors& parameters) { return std::make_shared<Optimizer>(parameters, options); };
}

OptimizerFactory read_sgd(Section& section) {
  SgdOptions options;
  options.momentum = section.get("momentum", options.momentum, "The momentum.", not_negative());
  options.nesterov = section.get("nesterov", options.nesterov, "Whether the momentum is Nesterov's.");
  return with_common_keys<Sgd>(section, options);
}

void read_betas(Section& section, std::array<double, 2>& betas, const char* summary) {
  const auto given =
      section.get("betas", std::vector(betas.begin(), betas.end()), summary, {.at_least = 0, .below = 1, .length = 2});
  betas = {given[0], given[1]};
}

AdamOptions adam_keys(Section& section) {
  AdamOptions options;
  read_betas(section, options.betas, "The decay rates of the two moments.");
  options.eps = section.get("eps", options.eps, "Added to the denominator.", not_negative());
  options.amsgrad = section.get("amsgrad", options.amsgrad, "Whether to use the AMSGrad variant.");
  return options;
}

OptimizerFactory read_adagrad(Section& section) {
  AdagradOptions options;
  options.lr_decay = section.get("lr_decay", options.lr_decay, "The rate is divided by 1 + this times the steps made.",
                                 not_negative());
  options.initial_accumulator_value = section.get("initial_accumulator_value", options.initial_accumulator_value,
                                                  "Where the sums of squares start.", not_negative());
  options.eps = section.get("eps", options.eps, "Added to the denominator.", not_negative());
  return with_common_keys<Adagrad>(section, options);
}

OptimizerFactory read_rms_prop(Section& section) {
  RmsPropOptions options;
  options.alpha = section.get("alpha", options.alpha, "The decay rate of the gradient's mean square.", fraction());
  options.eps = section.get("eps", options.eps, "Added to the denominator.", not_negative());
  options.momentum = section.get("momentum", options.momentum, "The momentum.", not_negative());
  options.centered =
      section.get("centered", options.centered, "Whether to divide by the gradient's standard deviation.");
  return with_common_keys<RmsProp>(section, options);
}

OptimizerFactory read_radam(Section& section) {
  RAdamOptions options;
  read_betas(section, options.betas, "The decay rates of the two moments.");
  options.eps = section.get("eps", options.eps, "Added to the denominator.", not_negative());
  options.decoupled_weight_decay = section.get("decoupled_weight_decay", options.decoupled_weight_decay,
                                               "Whether the weights decay as under adamw.");
  return with_common_keys<RAdam>(section, options);
}

OptimizerFactory read_lion(Section& section) {
  LionOptions options;
  read_betas(section, options.betas, "The momentum's share in the direction, and its decay rate.");
  return with_common_keys<Lion>(section, options);
}

OptimizerFactory read_muon(Section& section) {
  MuonOptions options;
  options.momentum = section.get("momentum", options.momentum, "The momentum of the matrices.", fraction());
  options.nesterov = section.get("nesterov", options.nesterov, "Whether the momentum is Nesterov's.");
  options.ns_steps =
      section.get("ns_steps", options.ns_steps, "The Newton-Schulz iterations.", {.at_least = 1, .at_most = 99});
  options.match_rms_adamw = section.get("match_rms_adamw", options.match_rms_adamw,
                                        "Whether a matrix's step is scaled to the size of AdamW's.");
  read_betas(section, options.betas, "AdamW's decay rates, for the parameters that are not matrices.");
  return with_common_keys<Muon>(section, options, options.weight_decay);
}

OptimizerFactory read_lbfgs(Section& section) {
  LbfgsOptions options;
  options.max_iter =
      section.get("max_iter", options.max_iter, "The most iterations on one batch.", {.at_least = 1, .at_most = 1e9});
  options.history_size =
      section.get("history_size", options.history_size, "How many earlier iterations estimate the curvature.",
                  {.at_least = 1, .at_most = 1e4});
  options.line_search =
      section.get("line_search", options.line_search, "Whether each iteration searches for its step length.");
  options.tolerance_grad = section.get("tolerance_grad", options.tolerance_grad,
                                       "A step ends once no element of the gradient is larger.", not_negative());
  options.tolerance_change = section.get("tolerance_change", options.tolerance_change,
                                         "A step ends once the loss or the weights change by less.", not_negative());
  options.lr = section.get("lr", options.lr, "The learning rate.", not_negative());
  return [options](const NamedTensors& parameters) { return std::make_shared<Lbfgs>(parameters, options); };
}

}  // namespace

void add_optimizers(Catalogue<OptimizerFactory>& optimizers) {
  optimizers.add("adam", "Adam.", [](Section& s) { return with_common_keys<Adam>(s, adam_keys(s)); });
  optimizers.add("adamw", "Adam with decoupled weight decay.",
                 [](Section& s) { return with_common_keys<AdamW>(s, adam_keys(s), 0.01); });
  optimizers.add("sgd", "Stochastic gradient descent.", read_sgd);
  optimizers.add("adagrad", "Adagrad.", read_adagrad);
  optimizers.add("rmsprop", "RMSprop.", read_rms_prop);
  optimizers.add("radam", "Rectified Adam, which needs no warm-up.", read_radam);
  optimizers.add("lion", "Lion, which steps by the sign of its momentum.", read_lion);
  optimizers.add("muon", "Muon for the matrices, and AdamW for the other parameters.", read_muon);
  optimizers.add("lbfgs", "L-BFGS, for a smooth loss. Set train.batch_size to the number of rows.", read_lbfgs);
}

}  // namespace kindling::trainer::detail
