#include <kindling/models/recommender.hpp>

#include <torch/nn/modules/embedding.h>

#include <kindling/engine/fused/cuda/detail/recommender_step.hpp>
#include <kindling/engine/fused/detail/trained_parameters.hpp>
#include <kindling/models/detail/recommender_step.hpp>
#include <kindling/models/embedding.hpp>

namespace kindling {
namespace {

class Recommender : public torch::nn::Module, public OffersFusedStep, public detail::FixedForward {
 public:
  explicit Recommender(const RecommenderOptions& options)
      : Module("kindling::Recommender"),
        user_factors_(
            register_module("user_factors", sparse_embedding(options.users, options.factors, options.deviation))),
        item_factors_(
            register_module("item_factors", sparse_embedding(options.items, options.factors, options.deviation))),
        user_bias_(register_module("user_bias", sparse_embedding(options.users, 1, 0))),
        item_bias_(register_module("item_bias", sparse_embedding(options.items, 1, 0))),
        mean_(register_buffer("mean", at::full({}, options.mean, at::kFloat))) {}

  at::Tensor forward(const at::Tensor& pairs) {
    if (pairs.dim() != 2 || pairs.size(1) != 2 || pairs.is_floating_point()) {
      throw InputError("the recommender takes two integers per row, but its input is ", pairs.scalar_type(),
                       " of shape ", pairs.sizes());
    }
    const at::Tensor ids = pairs.t().to(at::kLong).contiguous();
    const at::Tensor users = ids[0];
    const at::Tensor items = ids[1];
    try {
      return user_factors_(users)
          .mul(item_factors_(items))
          .sum(1, /*keepdim=*/true)
          .add(user_bias_(users))
          .add(item_bias_(items))
          .add(mean_);
    } catch (const c10::IndexError&) {
      throw InputError("a user or an item is out of range: the recommender has ", user_bias_->weight.size(0),
                       " users and ", item_bias_->weight.size(0), " items, counted from 0");
    }
  }

  std::unique_ptr<FusedStep> fused_step(const LossFunction& loss, Update& update) override {
    const std::vector tables{user_factors_->weight, user_bias_->weight, item_factors_->weight, item_bias_->weight};
    const detail::TrainedParameters trained(tables, update);
    if (tables[0].size(0) != tables[1].numel() || tables[2].size(0) != tables[3].numel() ||
        tables[2].size(1) != tables[0].size(1)) {
      throw NotFused("the tables' sizes do not fit together");
    }
    if (const auto kind = detail::bundled_loss(loss); kind != detail::LossKind::mse && kind != detail::LossKind::l1)
      throw NotFused("the recommender's fused step supports only the losses mse and l1");
    if (!trained.can_update_directly())
      throw NotFused(
          "the recommender's fused step needs SGD, Adam, AdamW or Adagrad, on one rank, with no clipping or "
          "accumulation");
    const auto make = trained.device().is_cpu() ? detail::recommender_step : detail::cuda::recommender_step;
    return make(tables, mean_, loss, update);
  }

 private:
  torch::nn::Embedding user_factors_;
  torch::nn::Embedding item_factors_;
  torch::nn::Embedding user_bias_;
  torch::nn::Embedding item_bias_;
  at::Tensor mean_;
};

}  // namespace

Model recommender(const RecommenderOptions& options) { return std::make_shared<Recommender>(options); }

}  // namespace kindling
