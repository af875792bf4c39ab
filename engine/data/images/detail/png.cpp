#include <png.h>

#include <bit>
#include <csetjmp>
#include <string>
#include <utility>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/exif.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {
namespace {

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp): an exception may not pass through libpng's frames.
class PngDecoder {
 public:
  explicit PngDecoder(std::FILE* file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, leave, [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        file_(file) {
    if (info != nullptr) return;
    png_destroy_read_struct(&png, nullptr, nullptr);
    throw Error("libpng cannot start");
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  // `work` is left by a jump on failure, so it may own nothing.
  template <class Work>
  void call(const Work& work) {
    if (setjmp(png_jmpbuf(png)) != 0) {
      throw std::feof(file_) != 0 ? InputError("the PNG is truncated") : InputError("the PNG is damaged: ", cause);
    }
    work();
  }

  std::string cause;
  png_structp png;
  png_infop info;

 private:
  static void leave(png_structp failed, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(failed))->cause = message;
    png_longjmp(failed, 1);
  }

  std::FILE* file_;
};
// NOLINTEND(modernize-avoid-setjmp-longjmp)

int png_orientation(const PngDecoder& decoder) {
  png_uint_32 size = 0;
  png_bytep data = nullptr;
  if (png_get_eXIf_1(decoder.png, decoder.info, &size, &data) == 0) return 1;
  return exif_orientation({reinterpret_cast<const char*>(data), size});
}

template <class Value>
std::vector<Value> png_pixels(PngDecoder& decoder, const Picture& picture) {
  const size_t stride = png_get_rowbytes(decoder.png, decoder.info) / sizeof(Value);
  std::vector<Value> pixels(picture.height * stride);
  std::vector<png_bytep> rows(picture.height);
  for (size_t row = 0; row < rows.size(); ++row) rows[row] = reinterpret_cast<png_bytep>(pixels.data() + row * stride);
  decoder.call([&] {
    png_read_image(decoder.png, rows.data());
    png_read_end(decoder.png, nullptr);
  });
  if (std::cmp_greater(png_get_channels(decoder.png, decoder.info), picture.channels))
    lay_over_white(pixels, picture.channels);
  return pixels;
}

}  // namespace

Picture read_png(std::FILE* file, ImagePart part) {
  PngDecoder decoder(file);
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  decoder.call([&] {
    png_init_io(png, file);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours are lower, and say what they are.
    png_read_info(png, info);
  });
  Picture picture{png_get_image_height(png, info), png_get_image_width(png, info),
                  (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1, png_orientation(decoder)};
  require_allowed_size(picture);
  if (part != ImagePart::pixels && png_get_bit_depth(png, info) == 16) picture.bits = 16;
  if (part == ImagePart::header) return picture;

  decoder.call([&] {
    png_set_expand(png);
    if (picture.bits == 8) png_set_scale_16(png);
    if (picture.bits == 16 && std::endian::native == std::endian::little) png_set_swap(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  if (picture.bits == 16) {
    picture.deep_pixels = png_pixels<uint16_t>(decoder, picture);
  } else {
    picture.pixels = png_pixels<uint8_t>(decoder, picture);
  }
  return picture;
}

}  // namespace kindling::detail
