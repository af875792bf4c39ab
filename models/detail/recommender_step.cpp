// The tables are far larger than any cache, so the step's time is that of fetching rows. It visits each touched row
// once for its update, and asks for rows well before it needs them.
#include <kindling/models/detail/recommender_step.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include <ATen/Parallel.h>

#include <kindling/engine/fused/cpu/detail/host_access.hpp>
#include <kindling/engine/fused/detail/batch_fields.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {
namespace {

// The samples of a batch, grouped by their id, for the ids that are one worker's. Within a group they stay in order, so
// the result does not depend on the number of workers.
class IdGroups {
 public:
  struct Group {
    int64_t id;
    int32_t first;
  };
  static constexpr int32_t none = -1;

  void build(const std::vector<int64_t>& ids, int64_t worker, int64_t workers) {
    const int bits = std::bit_width(2 * ids.size());
    places_.assign(size_t{1} << bits, none);
    next_.resize(ids.size());
    groups_.clear();
    for (auto sample = static_cast<int32_t>(ids.size()); sample-- > 0;) {
      const int64_t id = ids[sample];
      // Sixteen biases share a cache line, so they share a worker.
      if (workers > 1 && std::cmp_not_equal((hash(id >> 4) >> 32) * workers >> 32, worker)) continue;
      size_t place = hash(id) >> (64 - bits);
      while (places_[place] != none && groups_[places_[place]].id != id) place = (place + 1) & (places_.size() - 1);
      if (places_[place] == none) {
        places_[place] = static_cast<int32_t>(groups_.size());
        groups_.push_back({id, none});
      }
      next_[sample] = std::exchange(groups_[places_[place]].first, sample);
    }
  }

  [[nodiscard]] int32_t after(int32_t sample) const { return next_[sample]; }

  /// Calls `work` with each group, and `prefetch` well before.
  template <class Prefetch, class Work>
  void for_each(const Prefetch& prefetch, const Work& work) const {
    constexpr size_t ahead = 16;
    for (size_t i = 0; i < groups_.size() + ahead; ++i) {
      if (i < groups_.size()) prefetch(groups_[i].id, groups_[i].first);
      if (i >= ahead) work(groups_[i - ahead].id, groups_[i - ahead].first);
    }
  }

 private:
  static uint64_t hash(int64_t id) { return static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15; }

  std::vector<Group> groups_;
  std::vector<int32_t> places_;
  std::vector<int32_t> next_;
};

// Into the second-level cache, which can have more fetches under way than the first.
void prefetch_floats(const float* first, int64_t count) {
  for (int64_t at = 0; at < count; at += simd::lanes) __builtin_prefetch(first + at, /*rw=*/0, /*locality=*/2);
}

// The factors and the bias of the users, or of the items.
struct Side {
  const HostUpdate& factors;
  const HostUpdate& bias;
  int64_t width;

  [[nodiscard]] const float* row(int64_t id) const { return factors.weights + id * width; }

  void prefetch_weights(int64_t id) const {
    prefetch_floats(row(id), width);
    prefetch_floats(bias.weights + id, 1);
  }

  void prefetch_all(int64_t id) const {
    prefetch_weights(id);
    for (size_t i = 0; i < factors.moments.size() && factors.moments[i] != nullptr; ++i) {
      prefetch_floats(factors.moments[i] + id * width, width);
      prefetch_floats(bias.moments[i] + id, 1);
    }
  }

  void update(int64_t id, const float* gradient, float bias_gradient) const {
    simd::update(factors, gradient, id * width, width);
    simd::update(bias, &bias_gradient, id, 1);
  }
};

class RecommenderStep final : public FusedStep {
 public:
  RecommenderStep(const std::vector<at::Tensor>& tables, at::Tensor mean, const LossFunction& loss, Update& update)
      : tables_(tables, update),
        mean_(std::move(mean)),
        loss_(bundled_loss(loss)),
        update_(update),
        width_(tables[0].size(1)) {}

  std::optional<Output> operator()(const Batch& batch) override {
    const auto input = HostRows::of(batch, "input");
    const auto target = HostRows::of(batch, "target");
    if (!input || !target || !tables_.are_plain() || !tables_.can_update_directly()) return std::nullopt;
    if (!fits_recommender(*input, *target)) return std::nullopt;
    const int64_t samples = batch.size();
    const at::Tensor targets = target->sample_shape().empty() ? host_tensor({samples}) : host_tensor({samples, 1});
    const int64_t workers = std::clamp<int64_t>(samples / least_samples_per_worker, 1, at::get_num_threads());
    if (samples > std::numeric_limits<int32_t>::max() ||
        !gather(*input, *target, samples, targets.data_ptr<float>(), workers))
      return std::nullopt;

    static_cast<void>(update_.begin_batch(samples));
    const std::vector<HostUpdate>& updates = tables_.begin_update();
    const Side users{updates[0], updates[1], width_};
    const Side items{updates[2], updates[3], width_};
    const at::Tensor predictions = host_tensor({samples, 1});
    deltas_.resize(samples);
    if (!old_users_.defined() || old_users_.numel() < samples * width_) old_users_ = host_tensor({samples * width_});
    workspaces_.resize(std::max<size_t>(workspaces_.size(), workers));
    on_workers(workers, [&](int64_t worker) {
      step_users(users, items, targets.data_ptr<float>(), predictions.data_ptr<float>(), worker, workers);
    });
    on_workers(workers, [&](int64_t worker) { step_items(items, worker, workers); });
    update_.end_batch(/*has_stepped=*/true);
    return Output{{"prediction", predictions}, {"loss", mean_loss(predictions, targets)}, {"target", targets}};
  }

 private:
  static constexpr int64_t least_samples_per_worker = 128;

  struct alignas(64) Workspace {
    IdGroups groups;
    std::vector<float> gradient;
  };

  // Returns false if an id is out of range.
  bool gather(const HostRows& input, const HostRows& target, int64_t samples, float* targets, int64_t workers) {
    user_ids_.resize(samples);
    item_ids_.resize(samples);
    on_workers(workers, [&](int64_t worker) {
      const int64_t begin = samples * worker / workers;
      const int64_t end = samples * (worker + 1) / workers;
      target.read(begin, end - begin, targets + begin, 1);
      for (int64_t sample = begin; sample < end; ++sample) {
        input.prefetch(std::min(sample + 16, end - 1));
        user_ids_[sample] = input.integer(sample, 0);
        item_ids_[sample] = input.integer(sample, 1);
      }
    });
    const auto are_rows_of = [](const std::vector<int64_t>& ids, const at::Tensor& table) {
      return std::ranges::all_of(ids, [rows = table.size(0)](int64_t id) { return id >= 0 && id < rows; });
    };
    return are_rows_of(user_ids_, tables_.tensors()[0]) && are_rows_of(item_ids_, tables_.tensors()[2]);
  }

  // Predicts, and updates the users. The items' gradients need the users' old factors, so those are set aside.
  void step_users(const Side& users, const Side& items, const float* targets, float* predictions, int64_t worker,
                  int64_t workers) {
    IdGroups& by_user = workspaces_[worker].groups;
    std::vector<float>& gradient = workspaces_[worker].gradient;
    by_user.build(user_ids_, worker, workers);
    const float mean = *mean_.const_data_ptr<float>();
    const float scale = 1 / static_cast<float>(user_ids_.size());
    auto* old_users = old_users_.data_ptr<float>();
    const auto prefetch = [&](int64_t user, int32_t first) {
      users.prefetch_all(user);
      items.prefetch_weights(item_ids_[first]);
    };
    by_user.for_each(prefetch, [&](int64_t user, int32_t first) {
      gradient.assign(width_, 0);
      float bias_gradient = 0;
      for (int32_t sample = first; sample != IdGroups::none; sample = by_user.after(sample)) {
        const int64_t item = item_ids_[sample];
        predictions[sample] = simd::dot(users.row(user), items.row(item), width_) + users.bias.weights[user] +
                              items.bias.weights[item] + mean;
        const float error = predictions[sample] - targets[sample];
        const float slope = loss_ == LossKind::mse ? 2 * error : (std::abs(error) > 0 ? std::copysign(1.0F, error) : 0);
        bias_gradient += deltas_[sample] = slope * scale;
        simd::add_scaled(items.row(item), gradient.data(), width_, slope * scale);
        simd::scale(users.row(user), old_users + sample * width_, width_, slope * scale);
      }
      users.update(user, gradient.data(), bias_gradient);
    });
  }

  void step_items(const Side& items, int64_t worker, int64_t workers) {
    IdGroups& by_item = workspaces_[worker].groups;
    std::vector<float>& gradient = workspaces_[worker].gradient;
    by_item.build(item_ids_, worker, workers);
    const auto* old_users = old_users_.const_data_ptr<float>();
    const auto prefetch = [&](int64_t item, int32_t first) {
      items.prefetch_all(item);
      prefetch_floats(old_users + first * width_, width_);
    };
    by_item.for_each(prefetch, [&](int64_t item, int32_t first) {
      gradient.assign(width_, 0);
      float bias_gradient = 0;
      for (int32_t sample = first; sample != IdGroups::none; sample = by_item.after(sample)) {
        bias_gradient += deltas_[sample];
        simd::add_scaled(old_users + sample * width_, gradient.data(), width_, 1);
      }
      items.update(item, gradient.data(), bias_gradient);
    });
  }

  [[nodiscard]] at::Tensor mean_loss(const at::Tensor& predictions, const at::Tensor& targets) const {
    const auto* first = predictions.const_data_ptr<float>();
    const double sum = std::inner_product(
        first, first + predictions.numel(), targets.const_data_ptr<float>(), 0.0, std::plus(),
        [&](double a, double b) { return loss_ == LossKind::mse ? (a - b) * (a - b) : std::abs(a - b); });
    at::Tensor loss = host_tensor({});
    *loss.data_ptr<float>() = static_cast<float>(sum / static_cast<double>(predictions.numel()));
    return loss;
  }

  TrainedParameters tables_;
  at::Tensor mean_;
  LossKind loss_;
  Update& update_;
  int64_t width_;
  std::vector<int64_t> user_ids_;
  std::vector<int64_t> item_ids_;
  /// For each sample: the loss's derivative, and that times its user's factors before their update.
  std::vector<float> deltas_;
  at::Tensor old_users_;
  std::vector<Workspace> workspaces_;
};

}  // namespace

std::unique_ptr<FusedStep> recommender_step(const std::vector<at::Tensor>& tables, const at::Tensor& mean,
                                            const LossFunction& loss, Update& update) {
  return std::make_unique<RecommenderStep>(tables, mean, loss, update);
}

}  // namespace kindling::detail
