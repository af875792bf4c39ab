#include <kindling/engine/fused/cuda/detail/recommender_step.hpp>

#include <bit>
#include <limits>

#include <kindling/engine/fused/cuda/detail/device_step.hpp>
#include <kindling/engine/fused/detail/batch_fields.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail::cuda {
namespace {

class RecommenderStep final : public DeviceStep {
 public:
  RecommenderStep(const std::vector<at::Tensor>& tables, at::Tensor mean, const LossFunction& loss, Update& update)
      : DeviceStep(tables, update,
                   c10::str("a user or an item is out of range: the recommender has ", tables[0].size(0), " users and ",
                            tables[2].size(0), " items, counted from 0")),
        mean_(std::move(mean)),
        loss_(bundled_loss(loss)),
        width_(tables[0].size(1)) {
    if (tables[0].size(0) + tables[2].size(0) >= max_int) throw NotFused("the tables have too many rows");
  }

  [[nodiscard]] bool pays_off_at(int64_t /*samples*/) const override { return true; }

  std::optional<Output> operator()(const Batch& batch) override {
    const auto fields = fields_of(batch);
    if (!fields) return std::nullopt;
    static_cast<void>(update().begin_batch(batch.size()));
    Output output = run(batch, *fields, rules(/*updates=*/true), {}).first;
    update().end_batch(/*has_stepped=*/true);
    return output;
  }

  [[nodiscard]] bool takes(const Batch& batch) const override { return fields_of(batch).has_value(); }

  Trial try_out(const Batch& batch) override {
    const auto fields = fields_of(batch);
    const at::Tensor factors = allocate({2 * batch.size(), width_}).zero_();
    const at::Tensor biases = allocate({2 * batch.size(), 1}).zero_();
    const auto [output, keys] = run(batch, *fields, rules(/*updates=*/false), {data_of(factors), data_of(biases)});
    // Each sample has one entry on each side, and the users' keys come first.
    Trial trial{output, {}};
    const std::vector<at::Tensor>& tables = parameters().tensors();
    for (size_t i = 0; i < tables.size(); ++i) {
      const int64_t first = i < 2 ? 0 : batch.size();
      const at::Tensor ids = keys.narrow(0, first, batch.size()).to(at::kLong).sub(i < 2 ? 0 : tables[0].size(0));
      trial.gradients.push_back(
          sparse_rows(ids, (i % 2 == 0 ? factors : biases).narrow(0, first, batch.size()), tables[i]));
    }
    return trial;
  }

 private:
  static constexpr int64_t max_int = std::numeric_limits<int>::max();
  static constexpr int threads = 256;

  static float* data_of(const at::Tensor& tensor) { return tensor.data_ptr<float>(); }

  // The ids and the targets.
  [[nodiscard]] std::optional<std::array<DeviceField, 2>> fields_of(const Batch& batch) const {
    if (!parameters().are_plain() || mean_.device() != parameters().device() || mean_.scalar_type() != at::kFloat ||
        2 * batch.size() * (width_ + 1) > max_int / 2) {
      return std::nullopt;
    }
    const auto input = DeviceField::of(batch, "input", parameters().device());
    const auto target = DeviceField::of(batch, "target", parameters().device());
    if (!input || !target || !fits_recommender(*input, *target)) return std::nullopt;
    return std::array{*input, *target};
  }

  [[nodiscard]] Tables tables_of(const std::vector<Trained>& trained) const {
    const std::vector<at::Tensor>& all = parameters().tensors();
    return {{trained[0], trained[2]},
            {trained[1], trained[3]},
            {static_cast<int>(all[0].size(0)), static_cast<int>(all[2].size(0))},
            static_cast<int>(width_),
            has_aligned_rows(all[0]) && has_aligned_rows(all[2])};
  }

  // Returns the output, and the sorted keys.
  [[nodiscard]] std::pair<Output, at::Tensor> run(const Batch& batch, const std::array<DeviceField, 2>& fields,
                                                  Rules own, const GradientRows& sums) const {
    const auto samples = static_cast<int>(batch.size());
    const int entries = 2 * samples;
    const int rows = entries + entries / SumEntries::chunk_size;  // The chunks' sums follow the entries.
    const Tables tables = tables_of(own.trained);
    const auto [targets, target] = fields[1].as_targets(batch);
    const at::Tensor prediction = allocate({samples, 1});
    const at::Tensor loss = allocate({});
    const at::Tensor losses = allocate({samples});
    const at::Tensor factors = allocate({rows, width_});
    const at::Tensor biases = allocate({rows});
    const at::Tensor integers = allocate({4, entries}, at::kInt);
    const auto array = [&](int64_t i) { return integers.data_ptr<int>() + i * entries; };
    const auto bits = static_cast<int>(std::bit_width(static_cast<unsigned>(tables.no_key())));
    const Sorting sorting{entries, bits, array(0), array(1), array(2), array(3)};
    const GradientRows written{data_of(factors), data_of(biases)};

    own.prepare.terms = samples;
    own.prepare.weight = 1;
    const WriteEntries write{tables,  data_of(mean_),      samples,         fields[0].view(), targets, loss_, sorting,
                             written, data_of(prediction), data_of(losses), fault()};
    launch(WithSideBlock<WriteEntries, Prepare>{write, own.prepare},
           {divide_up(samples, threads / WriteEntries::lanes) + 1, threads, threads});
    launcher()->sort(parameters().device(), sorting);
    const GradientRows chunks{written.factors + entries * width_, written.biases + entries};
    SumEntries sum{/*is_first_launch=*/true, tables, sorting, written, chunks,
                   own.prepare.scales,       sums};
    const auto blocks = [&] { return divide_up(sum.rows() * tables.threads_per_row(), threads); };
    if (blocks() > 0) launch(sum, {blocks(), threads});
    sum.is_first_launch = false;
    launch(WithSideBlock<SumEntries, MeanLoss>{sum, {data_of(losses), samples, own.prepare.scales, data_of(loss)}},
           {blocks() + 1, threads, threads});
    return {Output{{"prediction", prediction}, {"loss", loss}, {"target", target}}, integers[2]};
  }

  at::Tensor mean_;
  LossKind loss_;
  int64_t width_;
};

}  // namespace

std::unique_ptr<FusedStep> recommender_step(const std::vector<at::Tensor>& tables, const at::Tensor& mean,
                                            const LossFunction& loss, Update& update) {
  return std::make_unique<RecommenderStep>(tables, mean, loss, update);
}

}  // namespace kindling::detail::cuda
