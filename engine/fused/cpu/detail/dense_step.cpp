// Shares a batch among threads, tile by tile, and brings their gradients together. Which thread adds what, and in which
// order, follows from the shapes and the thread count alone, so a step is repeatable.
#include <algorithm>
#include <deque>
#include <numeric>

#include <ATen/Parallel.h>

#include <kindling/engine/fused/cpu/detail/dense_tile.hpp>
#include <kindling/engine/fused/detail/batch_fields.hpp>
#include <kindling/engine/fused/detail/dense_steps.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling {
namespace {

using detail::HostRows;
using detail::HostUpdate;
using detail::LayerView;
using detail::LossKind;
namespace simd = detail::simd;

// Up to this many weights, each thread keeps a whole gradient of its own in its cache.
constexpr int64_t most_private_weights = 1 << 16;
// Beyond this, the weights are far from any cache and a BLAS, which packs them, may well win.
constexpr int64_t most_automatic_weights = 1 << 22;
// With less work than this, a thread costs more in moving the weights between caches than it saves.
constexpr int64_t least_products_per_worker = 600'000;
constexpr int64_t tiles_per_worker_and_round = 4;
// The weights of this many outputs are updated at a time, while their gradient is still in the cache.
constexpr int64_t outputs_per_chunk = 48;

// The part of `count` items that is this worker's, cut at multiples of `unit`.
std::pair<int64_t, int64_t> share_of(int64_t count, int64_t unit, int64_t worker, int64_t workers) {
  const auto cut = [&](int64_t i) { return std::min(count, (count * i / workers + unit - 1) / unit * unit); };
  return {cut(worker), cut(worker + 1)};
}

class DenseStep final : public FusedStep {
 public:
  DenseStep(DenseStack stack, const LossFunction& loss, Update& update)
      : stack_(std::move(stack)),
        parameters_(detail::parameters_of(stack_), update),
        loss_(detail::bundled_loss(loss)),
        update_(update) {
    for (const DenseLayer& layer : stack_.layers) layers_.push_back(view_of(layer));
    flat_.push_back(detail::host_tensor({weights_}).zero_());
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const at::Tensor& parameter = parameters_.tensors()[i];
      gradients_.push_back(flat_[0].narrow(0, offsets_[i], parameter.numel()).view(parameter.sizes()).variable_data());
    }
  }

  [[nodiscard]] bool pays_off() const override { return weights_ <= most_automatic_weights; }

  std::optional<Output> operator()(const Batch& batch) override {
    const auto input = HostRows::of(batch, "input");
    const auto target = HostRows::of(batch, "target");
    if (!input || !target || !detail::fits_dense_stack(stack_, loss_, *input, *target) || !parameters_.are_plain())
      return std::nullopt;
    const int64_t samples = batch.size();
    const at::Tensor targets = gather_targets(batch, *target);
    if (!targets.defined()) return std::nullopt;

    const Update::Share share = update_.begin_batch(samples);
    const int64_t terms = samples * (loss_ == LossKind::cross_entropy ? 1 : outputs());
    const at::Tensor predictions = detail::host_tensor({samples, outputs()});
    const bool updates_directly = parameters_.can_update_directly();
    hand_over_gradients(share.is_first);
    for (LayerView& layer : layers_) {
      for (detail::StageView& stage : layer.stages) stage.begin_batch(samples, layer.outputs);
    }
    const Job job{
        *input,
        samples,
        predictions.data_ptr<float>(),
        static_cast<float>(share.weight / static_cast<double>(terms)),
        !share.is_first,
        updates_directly ? &parameters_.begin_update() : nullptr,
        std::clamp<int64_t>(weights_ * simd::padded(samples) / least_products_per_worker, 1, at::get_num_threads())};
    losses_.assign(job.workers, 0);
    weights_ <= most_private_weights ? run_with_private_gradients(job) : run_in_rounds(job);
    update_.end_batch(/*has_stepped=*/updates_directly);

    const at::Tensor loss = detail::host_tensor({});
    *loss.data_ptr<float>() =
        static_cast<float>(std::accumulate(losses_.begin(), losses_.end(), 0.0) / static_cast<double>(terms));
    return Output{{"prediction", predictions}, {"loss", loss}, {"target", targets}};
  }

 private:
  struct Job {
    const HostRows& input;
    int64_t samples;
    float* predictions;
    float scale;
    /// Whether the gradients of earlier batches are to be kept.
    bool accumulates;
    /// Null if the optimizer's step is left to the Update.
    const std::vector<HostUpdate>* updates;
    int64_t workers;
  };

  [[nodiscard]] int64_t outputs() const { return layers_.back().outputs; }

  int64_t reserve(const at::Tensor& parameter) {
    return offsets_.emplace_back(std::exchange(weights_, weights_ + simd::padded(parameter.numel())));
  }

  // Also reserves room for the layer's gradients, in the order of `parameters_of`.
  LayerView view_of(const DenseLayer& layer) {
    LayerView view{.inputs = layer.weight.size(1), .outputs = layer.weight.size(0), .first_parameter = offsets_.size()};
    const auto reserve_per_output = [&](const at::Tensor& parameter) -> int64_t {
      return parameter.defined() ? reserve(parameter) : 0;
    };
    view.weight_offset = reserve(layer.weight);
    view.bias_offset = reserve_per_output(layer.bias);
    if (layer.stages.empty()) view.activation = layer.activation;
    if (!layer.stages.empty() && layer.activation) view.stages.push_back({*layer.activation});
    for (const auto& stage : layer.stages) {
      detail::StageView& added = view.stages.emplace_back(detail::StageView{stage});
      const auto* norm = std::get_if<DenseNorm>(&stage);
      if (norm == nullptr) continue;
      added.weight_offset = reserve_per_output(norm->weight);
      added.bias_offset = reserve_per_output(norm->bias);
    }
    view.end_parameter = offsets_.size();
    return view;
  }

  // Fills `targets_`, and returns the batch's "target". That is undefined if a label is no class.
  at::Tensor gather_targets(const Batch& batch, const HostRows& target) {
    const int64_t samples = batch.size();
    targets_.resize(samples * target.width());
    target.read(0, samples, targets_.data(), target.width());
    const auto is_class = [&](float label) { return label >= 0 && label < static_cast<float>(outputs()); };
    if (loss_ == LossKind::cross_entropy && !std::ranges::all_of(targets_, is_class)) return {};

    // Only these two come through float32 unharmed.
    const bool is_labels = target.dtype() == at::kLong && loss_ == LossKind::cross_entropy;
    if (!is_labels && target.dtype() != at::kFloat) return batch["target"];
    const std::array shape{samples, target.width()};
    at::Tensor gathered = detail::host_tensor({shape.data(), 1 + target.sample_shape().size()}, target.dtype());
    const auto fill = [&]<class T>(T* to) {
      std::ranges::transform(targets_, to, [](float value) { return static_cast<T>(value); });
    };
    is_labels ? fill(gathered.data_ptr<int64_t>()) : fill(gathered.data_ptr<float>());
    return gathered;
  }

  void hand_over_gradients(bool is_first) {
    for (size_t i = 0; i < gradients_.size(); ++i) parameters_.hand_over_gradient(i, gradients_[i], is_first);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const DenseLayer& layer = stack_.layers[i];
      layers_[i].weight = layer.weight.const_data_ptr<float>();
      layers_[i].bias = layer.bias.defined() ? layer.bias.const_data_ptr<float>() : nullptr;
    }
  }

  void forward_and_score(const Job& job, detail::DenseTile& tile, int64_t first, int64_t count, double& loss) const {
    tile.forward(job.input, first, count, job.predictions);
    // Short rows are a cache miss each, so the next tile's are asked for while this one goes backward.
    const int64_t next_end = job.input.width() < simd::lanes ? std::min(first + 2 * count, job.samples) : 0;
    for (int64_t sample = first + count; sample < next_end; ++sample) job.input.prefetch(sample);
    loss += tile.score(loss_, &targets_[first * (std::ssize(targets_) / job.samples)], job.scale);
  }

  // For a small model: each worker takes its samples from start to end, and the gradients are summed afterwards.
  void run_with_private_gradients(const Job& job) {
    while (std::ssize(tiles_) < job.workers) tiles_.emplace_back(layers_, /*keeps_all_layers=*/false);
    while (std::ssize(flat_) < job.workers) flat_.push_back(detail::host_tensor({weights_}).zero_());
    detail::on_workers(job.workers, [&](int64_t worker) {
      const auto [begin, end] = share_of(job.samples, simd::lanes, worker, job.workers);
      auto* flat = flat_[worker].data_ptr<float>();
      if (begin == end) std::fill_n(flat, weights_, 0.0F);
      double loss = 0;
      for (int64_t first = begin; first < end; first += simd::tile_width) {
        forward_and_score(job, tiles_[worker], first, std::min(simd::tile_width, end - first), loss);
        for (size_t layer = layers_.size(); layer-- > 0;) {
          tiles_[worker].backward(layer);
          tiles_[worker].gradients(layer, 0, layers_[layer].outputs, flat,
                                   first > begin || (worker == 0 && job.accumulates));
        }
      }
      losses_[worker] = loss;
    });
    detail::on_workers(job.workers, [&](int64_t worker) {
      for (size_t i = 0; i < gradients_.size(); ++i) {
        const auto [begin, end] = share_of(gradients_[i].numel(), simd::lanes, worker, job.workers);
        float* sum = flat_[0].data_ptr<float>() + offsets_[i] + begin;
        for (int64_t other = 1; other < job.workers; ++other)
          simd::add_scaled(flat_[other].data_ptr<float>() + offsets_[i] + begin, sum, end - begin, 1);
        if (job.updates != nullptr) simd::update((*job.updates)[i], sum, begin, end - begin);
      }
    });
  }

  // For a large one: the workers share some tiles by samples, and then those tiles' gradients by rows of the weights.
  void run_in_rounds(const Job& job) {
    const int64_t per_round = job.workers * tiles_per_worker_and_round * simd::tile_width;
    for (int64_t begin = 0; begin < job.samples; begin += per_round) {
      const int64_t samples = std::min(per_round, job.samples - begin);
      const int64_t per_tile = std::min(simd::tile_width, simd::padded((samples + job.workers - 1) / job.workers));
      const int64_t tiles = (samples + per_tile - 1) / per_tile;
      while (std::ssize(tiles_) < tiles) tiles_.emplace_back(layers_, /*keeps_all_layers=*/true);
      detail::on_workers(job.workers, [&](int64_t worker) {
        for (int64_t tile = worker; tile < tiles; tile += job.workers) {
          forward_and_score(job, tiles_[tile], begin + tile * per_tile, std::min(per_tile, samples - tile * per_tile),
                            losses_[worker]);
          for (size_t layer = layers_.size(); layer-- > 0;) tiles_[tile].backward(layer);
        }
      });
      detail::on_workers(job.workers, [&](int64_t worker) {
        add_gradients(job, worker, tiles, job.accumulates || begin > 0,
                      begin + samples == job.samples ? job.updates : nullptr);
      });
    }
  }

  void add_gradients(const Job& job, int64_t worker, int64_t tiles, bool accumulates,
                     const std::vector<HostUpdate>* updates) const {
    auto* flat = flat_[0].data_ptr<float>();
    for (size_t layer = 0; layer < layers_.size(); ++layer) {
      const LayerView& view = layers_[layer];
      const auto [begin, end] = share_of(view.outputs, 2, worker, job.workers);
      for (int64_t first = begin; first < end; first += outputs_per_chunk) {
        const int64_t count = std::min(outputs_per_chunk, end - first);
        for (int64_t tile = 0; tile < tiles; ++tile)
          tiles_[tile].gradients(layer, first, count, flat, accumulates || tile > 0);
        if (updates == nullptr) continue;
        for (size_t i = view.first_parameter; i < view.end_parameter; ++i) {
          const int64_t per_output = i == view.first_parameter ? view.inputs : 1;
          simd::update((*updates)[i], flat + offsets_[i] + first * per_output, first * per_output, count * per_output);
        }
      }
    }
  }

  DenseStack stack_;
  detail::TrainedParameters parameters_;
  LossKind loss_;
  Update& update_;
  std::vector<LayerView> layers_;
  /// The length of a flat array of all gradients, and where each parameter's begins in it.
  int64_t weights_ = 0;
  std::vector<int64_t> offsets_;
  /// One such array per worker. `gradients_` are views of the first.
  std::vector<at::Tensor> flat_;
  std::vector<at::Tensor> gradients_;
  std::deque<detail::DenseTile> tiles_;
  std::vector<float> targets_;
  std::vector<double> losses_;
};

}  // namespace

std::unique_ptr<FusedStep> detail::cpu_dense_step(DenseStack stack, const LossFunction& loss, Update& update) {
  return std::make_unique<DenseStep>(std::move(stack), loss, update);
}

}  // namespace kindling
