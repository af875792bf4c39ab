#include <kindling/engine/kernels/cpu/detail/images.hpp>

#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/packing.hpp>

namespace kindling::detail::kernels {
namespace {

at::Tensor with_rows(const at::Tensor& images) { return images.dim() == 3 ? images.unsqueeze(2) : images; }

at::Tensor channels_last_like(const at::Tensor& images) {
  return at::detail::empty_cpu(images.sizes(), images.scalar_type(), /*pin_memory=*/false, channels_last);
}

}  // namespace

std::optional<Slides> slides_of(at::IntArrayRef images, at::IntArrayRef taps, at::IntArrayRef stride,
                                at::IntArrayRef padding, at::IntArrayRef dilation) {
  const size_t dimensions = images.size() - 2;
  for (const at::IntArrayRef each : {taps, stride, padding, dilation}) {
    if (each.size() != 1 && each.size() != dimensions) return std::nullopt;
  }
  Slides slides{Slide{1, 1}, Slide{1, 1}};
  for (size_t dim = 0; dim < dimensions; ++dim) {
    const auto own = [&](at::IntArrayRef values) { return values[dim % values.size()]; };
    if (std::min({own(taps), own(stride), own(dilation), own(padding) + 1}) < 1) return std::nullopt;
    Slide& slide =
        slides.at(2 - dimensions + dim) = {images[2 + dim], own(taps), own(stride), own(padding), own(dilation)};
    if (slide.outputs < 1) return std::nullopt;
  }
  return slides;
}

void transpose_each(simd::Values from, simd::Values to, int64_t matrices, int64_t rows, int64_t columns) {
  const int64_t band = columns > 256 ? simd::lanes : 16 * simd::lanes;
  const int64_t bands = simd::pieces_of(rows, band);
  in_parallel(matrices * bands, 2 * std::min(band, rows) * columns, [&](int64_t first, int64_t end) {
    for (int64_t item = first; item < end; ++item) {
      const int64_t start = item / bands * rows * columns;
      const int64_t row = item % bands * band;
      simd::copy_transposed(from + (start + row * columns), to + (start + row), rows, std::min(band, rows - row),
                            columns);
    }
  });
}

at::Tensor as_channels_last(const at::Tensor& images) {
  const at::Tensor given = with_rows(images);
  if (given.is_contiguous(channels_last) || !given.is_contiguous()) return given.contiguous(channels_last);
  const at::Tensor copy = channels_last_like(given);
  transpose_each(values_of(given), values_of(copy), given.size(0), given.size(1), given.size(2) * given.size(3));
  return copy;
}

void write_channels_last(const at::Tensor& images, c10::function_ref<void(const at::Tensor&)> write) {
  const at::Tensor given = with_rows(images);
  if (given.is_contiguous(channels_last)) return write(given);
  const at::Tensor written = channels_last_like(given);
  write(written);
  transpose_each(values_of(written), values_of(given), given.size(0), given.size(2) * given.size(3), given.size(1));
}

simd::Values image_of(const at::Tensor& images, int64_t index) {
  return images.defined() ? values_of(images) + index * (images.numel() / images.size(0)) : simd::Values();
}

}  // namespace kindling::detail::kernels
