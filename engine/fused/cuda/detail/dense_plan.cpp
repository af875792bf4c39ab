#include <kindling/engine/fused/cuda/detail/dense_plan.hpp>

#include <algorithm>
#include <span>

namespace kindling::detail::cuda {
namespace {

// Each block of a Tail loads all of its weights. Beyond this, a launch of its own for a layer costs less.
constexpr int max_tail_floats = 24 << 10;
// About one for each multiprocessor of a large GPU.
constexpr int wanted_tail_blocks = 128;
constexpr int max_samples_per_block = 32;
constexpr int row_threads = 128;

// For a product whose sums have that many terms. A thread takes four of them at a time, with 15 others.
Grid tile_grid(int blocks, int length) {
  const int threads = length > 128 ? max_threads : max_threads / 2;
  return {blocks, threads, threads * tile_size};
}

// Nothing if those layers do not fit into a block.
std::optional<Tail> tail_of(std::span<const DenseJob::Part> parts, const DenseJob& job, int max_floats) {
  if (parts.size() > max_layers || job.scoring.outputs > max_tail_outputs) return std::nullopt;
  Tail tail{};
  tail.samples = job.samples;
  tail.scoring = job.scoring;
  if (parts.size() == job.parts.size()) tail.input = job.input;
  for (const DenseJob::Part& part : parts) {
    const Layer& layer = part.layer;
    if (part.norm || int64_t{layer.input.width} * layer.output.width > max_floats) return std::nullopt;
    tail.parts.at(tail.depth) =
        tail.depth == 0 ? Tail::Part{layer, 0, 0, padded(layer.input.width)}
                        : Tail::Part{layer, tail.last().weight_end(), tail.last().output_at, tail.last().row_end()};
    ++tail.depth;
  }
  tail.row_size = padded_oddly(tail.last().row_end() + job.scoring.targets.field.width);
  const int room = (max_floats - tail.last().weight_end()) / tail.row_size;
  const int wanted = std::min(divide_up(job.samples, wanted_tail_blocks), max_samples_per_block);
  // With room for fewer, many more blocks would load the weights.
  if (room < std::min(wanted, 4)) return std::nullopt;
  tail.samples_per_block = wanted < 4 ? wanted : std::min(padded(wanted), room / 4 * 4);
  return tail;
}

std::optional<Tail> longest_tail(const DenseJob& job, int max_shared_floats) {
  std::optional<Tail> longest;
  for (size_t depth = 1; depth <= job.parts.size(); ++depth) {
    const auto tail = tail_of(std::span(job.parts).last(depth), job, max_shared_floats);
    if (!tail || tail->last().weight_end() > max_tail_floats) break;
    longest = tail;
  }
  return longest;
}

template <bool IsBackward>
void add_pass(const DenseJob::Part& part, int samples, Launches& launches) {
  if (part.norm) {
    using Norm = std::conditional_t<IsBackward, NormBackward, NormForward>;
    launches.emplace_back(Norm{part.layer, *part.norm}, Grid{samples, row_threads, 2 * row_threads});
  } else {
    const TiledLayer<IsBackward> kernel{part.layer, samples};
    launches.emplace_back(kernel,
                          tile_grid(kernel.blocks(), (IsBackward ? part.layer.output : part.layer.input).width));
  }
}

std::vector<UpdateWeights::Product> gradient_products(const DenseJob& job) {
  std::vector<UpdateWeights::Product> products;
  for (const auto& [layer, norm, weight, bias] : job.parts) {
    if (!norm) products.push_back({layer.deltas, layer.input, weight, bias, 0});
    if (norm && weight.gradient != nullptr) products.push_back({norm->normalized, {}, {}, weight, 0});
    if (norm && bias.gradient != nullptr) products.push_back({layer.deltas, {}, {}, bias, 0});
  }
  return products;
}

void add_updates(const DenseJob& job, Launches& launches) {
  const std::vector<UpdateWeights::Product> products = gradient_products(job);
  for (size_t first = 0; first < products.size(); first += max_layers) {
    UpdateWeights kernel{0, job.samples, job.accumulates, job.prepare.scales, {}};
    int blocks = 0;
    for (size_t i = first; i < std::min(first + max_layers, products.size()); ++i) {
      UpdateWeights::Product& added = kernel.products.at(kernel.count++) = products[i];
      added.first_block = std::exchange(blocks, blocks + added.blocks());
    }
    if (first > 0) {
      launches.emplace_back(kernel, tile_grid(blocks, job.samples));
    } else {
      const MeanLoss mean{job.scoring.losses, job.samples, job.prepare.scales, job.mean_loss};
      launches.emplace_back(WithSideBlock<UpdateWeights, MeanLoss>{kernel, mean}, tile_grid(blocks + 1, job.samples));
    }
  }
}

}  // namespace

Launches launches_for(const DenseJob& job, int max_shared_floats) {
  const std::optional<Tail> tail = longest_tail(job, max_shared_floats);
  const size_t before_tail = job.parts.size() - (tail ? tail->depth : 0);
  Launches launches;
  if (before_tail > 0)
    launches.emplace_back(Gather{job.input, job.parts[0].layer.input}, Grid{job.samples, max_threads});
  for (size_t i = 0; i < before_tail; ++i) add_pass<false>(job.parts[i], job.samples, launches);
  if (tail) {
    launches.emplace_back(WithSideBlock<Tail, Prepare>{*tail, job.prepare},
                          Grid{divide_up(job.samples, tail->samples_per_block) + 1, max_threads,
                               std::max(tail->shared_floats(), max_threads)});
  } else {
    launches.emplace_back(
        WithSideBlock<Score, Prepare>{{job.parts.back().layer, job.scoring, job.samples}, job.prepare},
        Grid{divide_up(job.samples, warp_size) + 1, warp_size, warp_size});
  }
  for (size_t i = before_tail; i-- > 1;) add_pass<true>(job.parts[i], job.samples, launches);
  add_updates(job, launches);
  return launches;
}

}  // namespace kindling::detail::cuda
