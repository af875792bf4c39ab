// The members share nothing that is learnt. So a thread takes a member from its weights to their update, and the result
// does not depend on the number of threads.
#include <kindling/models/detail/tabular_step.hpp>

#include <algorithm>
#include <deque>
#include <numeric>

#include <kindling/engine/fused/cpu/detail/host_access.hpp>
#include <kindling/engine/update/update.hpp>
#include <kindling/models/detail/tabular_member.hpp>

namespace kindling::detail {
namespace {

std::vector<at::Tensor> parameters_in(const TabularParts& parts) {
  std::vector<at::Tensor> all;
  for_each_weight_in(parts, [&](const GainedWeight& weight) {
    if (weight.stored.defined()) all.push_back(weight.stored);
  });
  return all;
}

class TabularStep final : public FusedStep {
 public:
  TabularStep(TabularParts parts, std::function<std::optional<TabularNoise>(int64_t)> draw, const LossFunction& loss,
              Update& update)
      : parts_(std::move(parts)),
        draw_(std::move(draw)),
        parameters_(parameters_in(parts_), update),
        loss_(bundled_loss(loss)),
        update_(update),
        members_(parts_.paces.numel()),
        outputs_(parts_.biases.back().stored.size(2)),
        losses_(members_) {
    for (const at::Tensor& parameter : parameters_.tensors()) gradients_.push_back(host_tensor(parameter.sizes()));
  }

  std::optional<Output> operator()(const Batch& batch) override {
    const auto input = HostRows::of(batch, "input");
    const auto target = HostRows::of(batch, "target");
    const int64_t samples = batch.size();
    if (!input || !target || !parameters_.are_plain() || !read(*input, *target, samples)) return std::nullopt;
    const std::optional<TabularNoise> noise = draw_(samples);
    if (!noise) return std::nullopt;
    const int64_t tiles = simd::pieces_of(samples, simd::tile_width);
    while (std::ssize(tiles_) < tiles) tiles_.emplace_back(parts_, /*trains=*/true);
    for (int64_t tile = 0; tile < tiles; ++tile) fill(tiles_[tile], tile * simd::tile_width, samples, *noise);

    const Update::Share share = update_.begin_batch(samples);
    for (size_t i = 0; i < gradients_.size(); ++i) parameters_.hand_over_gradient(i, gradients_[i], share.is_first);
    const auto* updates = parameters_.can_update_directly() ? &parameters_.begin_update() : nullptr;
    const auto terms = static_cast<double>(members_ * std::ssize(targets_));
    const at::Tensor predictions = host_tensor({members_, outputs_, samples});
    const int64_t workers = std::min(members_, free_threads());
    while (std::ssize(workers_) < workers) workers_.emplace_back(parts_, /*trains=*/true);
    on_workers(workers, [&](int64_t worker) {
      for (int64_t member = members_ * worker / workers; member < members_ * (worker + 1) / workers; ++member) {
        workers_[worker].become(member);
        workers_[worker].begin_gradients(!share.is_first);
        losses_[member] = train(workers_[worker], samples, static_cast<float>(share.weight / terms),
                                floats_of(predictions) + member * outputs_ * samples);
        workers_[worker].end_gradients();
        for (size_t i = 0; updates != nullptr && i < gradients_.size(); ++i) {
          const int64_t size = gradients_[i].numel() / members_;
          simd::update((*updates)[i], floats_of(gradients_[i]) + member * size, member * size, size);
        }
      }
    });
    update_.end_batch(/*has_stepped=*/updates != nullptr);

    const at::Tensor loss = host_tensor({});
    *floats_of(loss) = static_cast<float>(std::accumulate(losses_.begin(), losses_.end(), 0.0) / terms);
    return Output{{"prediction", predictions.mean(0).t().contiguous()}, {"loss", loss}, {"target", batch["target"]}};
  }

 private:
  // Fills `inputs_` and `targets_`. It is false for whatever autograd would treat in a special way, or refuse.
  bool read(const HostRows& input, const HostRows& target, int64_t samples) {
    const bool has_labels = loss_ == LossKind::cross_entropy;
    if (input.dtype() != at::kFloat || input.width() != parts_.inputs() || target.sample_shape().size() > 1 ||
        target.width() != (has_labels ? 1 : outputs_) || (has_labels && at::isFloatingType(target.dtype())))
      return false;
    inputs_.resize(samples * input.width());
    targets_.resize(samples * target.width());
    input.read(0, samples, inputs_.data(), input.width());
    target.read(0, samples, targets_.data(), target.width());
    return !has_labels || std::ranges::all_of(targets_, [&](float label) {
      return label >= 0 && label < static_cast<float>(outputs_);
    });
  }

  void fill(TabularTile& tile, int64_t first, int64_t samples, const TabularNoise& noise) const {
    tile.fill(parts_, &inputs_[first * parts_.inputs()], std::min(simd::tile_width, samples - first));
    for (int64_t row = 0, width = std::ssize(targets_) / samples; row < width; ++row)
      tile.copy_column(&targets_[first * width + row], width, tile.targets + row * simd::tile_width);

    for (int64_t row = 0; row * simd::tile_width < std::ssize(tile.ids); ++row) {
      const float* hiding = floats_of(noise.hiding) + row * samples + first;
      const float* chances = floats_of(parts_.chances);
      for (int64_t i = 0; i < tile.samples; ++i) {
        int64_t& id = tile.ids[row * simd::tile_width + i];
        id = hiding[i] < chances[id] ? id : -1;
      }
    }
    tile.drops = !noise.dropout.empty();
    for (size_t layer = 0; layer < noise.dropout.size(); ++layer) {
      const float* factors = floats_of(noise.dropout[layer]) + first;
      for (int64_t unit = 0, units = noise.dropout[layer].size(0); unit < units; ++unit)
        std::copy_n(factors + unit * samples, tile.samples, tile.dropout[layer] + unit * simd::tile_width);
    }
  }

  // Returns the summed loss, and writes a row of `predictions` for each output.
  double train(TabularMember& member, int64_t samples, float scale, float* predictions) const {
    double loss = 0;
    for (int64_t first = 0; first < samples; first += simd::tile_width) {
      const TabularTile& tile = tiles_[first / simd::tile_width];
      const float* outputs = member.forward(tile);
      for (int64_t row = 0; row < outputs_; ++row)
        std::copy_n(outputs + row * simd::tile_width, tile.samples, predictions + row * samples + first);
      loss += member.backward(tile, loss_, scale);
    }
    return loss;
  }

  TabularParts parts_;
  std::function<std::optional<TabularNoise>(int64_t)> draw_;
  TrainedParameters parameters_;
  LossKind loss_;
  Update& update_;
  int64_t members_;
  int64_t outputs_;
  std::vector<at::Tensor> gradients_;
  std::vector<float> inputs_;
  std::vector<float> targets_;
  std::vector<TabularTile> tiles_;
  std::deque<TabularMember> workers_;
  std::vector<double> losses_;
};

}  // namespace

std::unique_ptr<FusedStep> tabular_step(TabularParts parts, std::function<std::optional<TabularNoise>(int64_t)> draw,
                                        const LossFunction& loss, Update& update) {
  return std::make_unique<TabularStep>(std::move(parts), std::move(draw), loss, update);
}

}  // namespace kindling::detail
