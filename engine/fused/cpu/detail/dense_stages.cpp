#include <kindling/engine/fused/cpu/detail/dense_stages.hpp>

namespace kindling::detail {

void StageView::begin_batch(int64_t samples, int64_t width) {
  const auto* dropout = std::get_if<DenseDropout>(&stage);
  const double probability = dropout != nullptr ? dropout->probability() : 0;
  mask.reset();
  if (probability == 0) return;
  mask = host_tensor({samples, width});
  probability == 1 ? mask.zero_() : mask.bernoulli_(1 - probability);
  kept_scale = probability == 1 ? 0 : 1 / static_cast<float>(1 - probability);
}

TileStage::TileStage(const StageView& view, int64_t rows)
    : view_(view),
      rows_(rows),
      kept_(host_tensor({rows + 1, simd::tile_width}).zero_()),
      weight_gradient_(rows),
      bias_gradient_(rows) {}

simd::TileNorm TileStage::tile_norm(const DenseNorm& norm) const {
  auto* kept = kept_.data_ptr<float>();
  return {.rows = rows_,
          .samples = columns_,
          .weight = norm.weight.defined() ? norm.weight.const_data_ptr<float>() : nullptr,
          .bias = norm.bias.defined() ? norm.bias.const_data_ptr<float>() : nullptr,
          .epsilon = static_cast<float>(norm.epsilon),
          .normalized = kept,
          .inverse_deviation = kept + rows_ * simd::tile_width};
}

void TileStage::forward(float* tile, int64_t first, int64_t samples) {
  columns_ = simd::padded(samples);
  auto* slopes = kept_.data_ptr<float>();
  if (const auto* activation = std::get_if<Activation>(&view_.stage)) {
    simd::activate(*activation, tile, slopes, rows_, columns_);
  } else if (const auto* norm = std::get_if<DenseNorm>(&view_.stage)) {
    simd::normalize_tile(tile_norm(*norm), tile);
  } else if (view_.mask.defined()) {
    const float* mask = view_.mask.const_data_ptr<float>() + first * rows_;
    const float scale = view_.kept_scale;
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t sample = 0; sample < samples; ++sample)
        slopes[row * simd::tile_width + sample] = mask[sample * rows_ + row] * scale;
    }
    simd::multiply_tiles(tile, slopes, rows_, columns_);
  }
}

void TileStage::backward(float* delta) {
  if (const auto* norm = std::get_if<DenseNorm>(&view_.stage)) {
    simd::normalize_tile_backward(tile_norm(*norm), delta, weight_gradient_.data(), bias_gradient_.data());
  } else if (std::holds_alternative<Activation>(view_.stage) || view_.mask.defined()) {
    simd::multiply_tiles(delta, kept_.const_data_ptr<float>(), rows_, columns_);
  }
}

void TileStage::gradients(int64_t first, int64_t count, float* flat, bool accumulate) const {
  const auto* norm = std::get_if<DenseNorm>(&view_.stage);
  if (norm == nullptr) return;
  const auto hand_over = accumulate ? simd::add_scaled : simd::scale;
  if (norm->weight.defined()) hand_over(&weight_gradient_[first], flat + view_.weight_offset + first, count, 1);
  if (norm->bias.defined()) hand_over(&bias_gradient_[first], flat + view_.bias_offset + first, count, 1);
}

}  // namespace kindling::detail
