#include <kindling/engine/step/sync_batch_norm.hpp>

#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <kindling/engine/device/detail/interception.hpp>
#include <kindling/engine/distributed/process_group.hpp>

namespace kindling {
namespace {

// LibTorch's modules cannot be replaced within a model, and an exported one has none. So the operator is replaced.
using detail::interception_key;

struct SyncedRanks : torch::CustomClassHolder {
  SyncedRanks(ProcessGroup& all, const Update& own) : group(all), update(own) {}

  ProcessGroup& group;
  const Update& update;
};

thread_local c10::intrusive_ptr<SyncedRanks> synced_ranks;

struct SumOverRanks : torch::autograd::Function<SumOverRanks> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& own) {
    context->saved_data["ranks"] = c10::IValue::make_capsule(synced_ranks);
    at::Tensor sum = own.clone();
    synced_ranks->group.sum(sum);
    return sum;
  }

  // The ranks' gradients are later averaged by their weights, so what passes from rank to rank is converted by them.
  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          const std::vector<at::Tensor>& gradients) {
    const auto ranks = c10::static_intrusive_pointer_cast<SyncedRanks>(context->saved_data["ranks"].toCapsule());
    const int64_t weight = std::max<int64_t>(detail::weight_among_ranks(ranks->update), 1);
    const at::Tensor sum = gradients[0].mul(weight);
    ranks->group.sum(sum);
    return {sum.div(weight)};
  }
};

using OptionalTensor = std::optional<at::Tensor>;

bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

// The mean, the variance and the number of values of each channel, in float64.
std::array<at::Tensor, 3> statistics_over_ranks(const at::Tensor& input) {
  std::vector<int64_t> dimensions{0};
  for (int64_t dimension = 2; dimension < input.dim(); ++dimension) dimensions.push_back(dimension);
  const auto [own_variance, own_mean] = at::var_mean(input, dimensions, /*unbiased=*/false);
  const at::Tensor mean = own_mean.to(at::kDouble);
  const at::Tensor moments = at::stack({at::ones_like(mean), mean, mean.square().add(own_variance)});
  const at::Tensor sums = SumOverRanks::apply(moments.mul(input.numel() / input.size(1)));
  const at::Tensor whole_mean = sums[1].div(sums[0]);
  return {whole_mean, sums[2].div(sums[0]).sub(whole_mean.square()).clamp_min(0), sums[0]};
}

at::Tensor synced_batch_norm(const at::Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                             const OptionalTensor& running_mean, const OptionalTensor& running_var, bool training,
                             double momentum, double eps, bool cudnn_enabled) {
  const c10::impl::ExcludeDispatchKeyGuard below(interception_key);
  if (!training || !synced_ranks)
    return at::batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, cudnn_enabled);
  const at::Tensor wide = input.to(c10::promoteTypes(input.scalar_type(), at::kFloat));
  const auto [mean, variance, count] = statistics_over_ranks(wide);
  if (is_given(running_mean) && is_given(running_var)) {
    const at::NoGradGuard no_grad;
    running_mean->lerp_(mean.to(running_mean->scalar_type()), momentum);
    running_var->lerp_(variance.mul(count).div(count.sub(1)).to(running_var->scalar_type()), momentum);
  }
  std::vector<int64_t> per_channel(input.dim() - 1, 1);
  per_channel[0] = input.size(1);
  const auto shaped = [&](const at::Tensor& values) { return values.to(wide.scalar_type()).view(per_channel); };
  const at::Tensor scale = variance.add(eps).rsqrt();
  const at::Tensor scaled = wide.sub(shaped(mean)).mul(shaped(is_given(weight) ? scale.mul(*weight) : scale));
  return (is_given(bias) ? scaled.add(shaped(*bias)) : scaled).to(input.scalar_type());
}

// It calls batch_norm, but its statistics are each sample's own.
void own_instance_norm(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard below(interception_key);
  op.callBoxed(stack);
}

struct SyncKernels {
  SyncKernels() {
    detail::prepare_interception();
    aten.impl("batch_norm", synced_batch_norm);
    aten.impl("instance_norm", torch::CppFunction::makeFromBoxedFunction<own_instance_norm>());
  }

  torch::Library aten{torch::Library::IMPL, "aten", interception_key, __FILE__, __LINE__};
};

}  // namespace

SyncBatchNorm::SyncBatchNorm(ProcessGroup& group, const Update& update) {
  if (group.size() == 1 || synced_ranks) return;
  static const SyncKernels registered;
  // A rank with no sample skips the forward pass. This makes that an error, where the others would wait for it.
  static_cast<void>(group.gather("synchronize BatchNorm, for which every rank needs a sample of the batch", {}));
  synced_ranks = c10::make_intrusive<SyncedRanks>(group, update);
  intercepts_.emplace(interception_key);
}

SyncBatchNorm::~SyncBatchNorm() {
  if (intercepts_) synced_ranks.reset();
}

}  // namespace kindling
