#include <kindling/engine/data/images/images.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <mutex>

#include <ATen/Parallel.h>
#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling {
namespace {

// BT.601's luma, in 16-bit fixed point.
template <class Value>
void make_grey(std::vector<Value>& pixels) {
  for (size_t i = 0; i < pixels.size() / 3; ++i) {
    pixels[i] = (19595U * pixels[3 * i] + 38470U * pixels[3 * i + 1] + 7471U * pixels[3 * i + 2] + 32768) >> 16;
  }
}

// [height, width, channels]: bytes that are the picture's own memory, or for 16 bits floats, which can be resized.
at::Tensor stored_pixels(detail::Picture& picture, const ImageFormat& format) {
  const bool is_deep = picture.bits == 16;
  if (picture.channels > format.channels) {
    is_deep ? make_grey(picture.deep_pixels) : make_grey(picture.pixels);
    picture.channels = 1;
  }
  const std::array shape{picture.height, picture.width, picture.channels};
  if (is_deep) return at::from_blob(picture.deep_pixels.data(), shape, at::kUInt16).to(at::kFloat);
  const at::Tensor bytes = at::from_blob(picture.pixels.data(), shape, at::kByte);
  return format.bits == 16 ? bytes.to(at::kFloat).mul_(65535 / 255) : bytes;
}

// Takes and returns [height, width, channels].
at::Tensor turned_upright(const at::Tensor& stored, int orientation) {
  at::Tensor pixels = orientation >= 5 ? stored.transpose(0, 1) : stored;
  const int mirrors = (orientation - 1) % 4;
  if (mirrors == 0) return pixels;
  return mirrors == 2 ? pixels.flip({0, 1}) : pixels.flip(mirrors == 1 ? 1 : 0);
}

// Rounds as torchvision's Resize and CenterCrop do, so that published weights see what they were evaluated on.
void read_image_into(const at::Tensor& result, const std::filesystem::path& file, const ImageFormat& format) {
  detail::Picture picture =
      detail::read_picture(file, format.bits == 16 ? detail::ImagePart::deep_pixels : detail::ImagePart::pixels);
  const at::Tensor stored = stored_pixels(picture, format);
  at::Tensor image = turned_upright(stored, picture.orientation).contiguous().unsqueeze(0).permute({0, 3, 1, 2});

  int64_t height = image.size(2);
  int64_t width = image.size(3);
  const auto scale = [&](int64_t to, int64_t from) {
    height = image.size(2) * to / from;
    width = image.size(3) * to / from;
  };
  scale(format.resize, std::min(height, width));
  if (height < format.height) scale(format.height, image.size(2));
  if (width < format.width) scale(format.width, image.size(3));
  if (height * width > detail::most_image_pixels) {
    throw InputError(file.string(), ": the image is too narrow: resized it would be ", width, " x ", height);
  }
  if (height != image.size(2) || width != image.size(3)) {
    image = at::_upsample_bicubic2d_aa(image, {height, width}, /*align_corners=*/false, std::nullopt, std::nullopt);
    if (format.bits == 16) image.round_().clamp_(0, 65535);
  }
  const auto margin = [](int64_t spare) { return std::llrint(static_cast<double>(spare) / 2); };
  result.copy_(image[0]
                   .narrow(1, margin(height - format.height), format.height)
                   .narrow(2, margin(width - format.width), format.width));
}

}  // namespace

void detail::require_valid(const ImageFormat& format) {
  constexpr int64_t most = 8192;
  if (format.channels != 1 && format.channels != 3) {
    throw InputError("images have 1 or 3 channels, not ", format.channels);
  }
  if (format.bits != 8 && format.bits != 16) throw InputError("images have 8 or 16 bits, not ", format.bits);
  const int64_t short_side = std::min(format.height, format.width);
  if (short_side < 1 || std::max({format.height, format.width, format.resize}) > most) {
    throw InputError("the images' size and resize must be between 1 and ", most);
  }
  if (format.resize != 0 && format.resize < short_side) {
    throw InputError("resize is ", format.resize, ", but must be at least the size that is cut out, ", short_side);
  }
}

Column detail::image_column(const at::Tensor& pixels) {
  return {"input", pixels, at::kFloat, pixels.scalar_type() == at::kByte ? 255.0 : 65535.0};
}

at::Tensor read_images(std::span<const std::filesystem::path> files, const ImageFormat& format, Backing backing) {
  detail::require_valid(format);
  const int64_t count = std::ssize(files);
  const c10::InferenceMode as_on_the_other_threads(false);
  at::Tensor images = detail::allocate({count, format.channels, format.height, format.width},
                                       format.bits == 16 ? at::kInt : at::kByte, backing);
  // Files are taken in order, so all before a broken one are tried, and the same one is named every time.
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t first_broken = count;
  std::exception_ptr failure;
  at::parallel_for(0, std::min<int64_t>(count, at::get_num_threads()), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t index = next++; index < count; index = next++) {
      try {
        read_image_into(images[index], files[index], format);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < first_broken) failure = std::current_exception();
        first_broken = std::min(first_broken, index);
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
  return images;
}

}  // namespace kindling
