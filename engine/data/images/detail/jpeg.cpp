#include <array>
#include <csetjmp>
#include <cstdio>

#include <jpeglib.h>
// It needs jpeglib.h first.
#include <jerror.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/exif.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {
namespace {

// Each scan of a progressive file is a pass over all pixels, and may take just a few bytes.
constexpr int most_jpeg_scans = 256;

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp): an exception may not pass through libjpeg's frames.
class JpegDecoder {
 public:
  JpegDecoder() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = leave;
    // After these warnings libjpeg would go on, and make up the pixels that it lacks.
    errors_.emit_message = [](j_common_ptr common, int /*level*/) {
      const int code = common->err->msg_code;
      if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
        leave(common);
      }
    };
    progress_.progress_monitor = [](j_common_ptr common) {
      if (static_cast<JpegDecoder*>(common->client_data)->info.input_scan_number > most_jpeg_scans) leave(common);
    };
    call([&] { jpeg_create_decompress(&info); });
    info.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info); }

  // `work` is left by a jump on failure, so it may own nothing.
  template <class Work>
  void call(const Work& work) {
    if (setjmp(exit_) != 0) fail();
    work();
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void leave(j_common_ptr common) {
    std::longjmp(static_cast<JpegDecoder*>(common->client_data)->exit_, 1);
  }

  [[noreturn]] void fail() {
    if (info.input_scan_number > most_jpeg_scans) {
      throw InputError("the JPEG is past the limit of ", most_jpeg_scans, " scans");
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) throw InputError("the JPEG is truncated");
    std::array<char, JMSG_LENGTH_MAX> text{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), text.data());
    throw InputError("the JPEG cannot be decoded: ", text.data());
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
};
// NOLINTEND(modernize-avoid-setjmp-longjmp)

int jpeg_orientation(const jpeg_decompress_struct& info) {
  constexpr std::string_view label("Exif\0\0", 6);
  for (const auto* marker = info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(label)) return exif_orientation(data.substr(label.size()));
  }
  return 1;
}

// Adobe's programs, and those that follow them, store 255 for no ink.
void inks_to_rgb(std::vector<uint8_t>& pixels, bool is_inverted) {
  const auto light = [&](size_t at) { return is_inverted ? pixels[at] : 255 - pixels[at]; };
  const size_t count = pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const int black = light(4 * i + 3);
    for (size_t c = 0; c < 3; ++c) pixels[3 * i + c] = static_cast<uint8_t>((light(4 * i + c) * black + 127) / 255);
  }
  pixels.resize(3 * count);
}

}  // namespace

Picture read_jpeg(std::FILE* file, ImagePart part) {
  JpegDecoder decoder;
  jpeg_decompress_struct& info = decoder.info;
  decoder.call([&] {
    jpeg_stdio_src(&info, file);
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&info, TRUE);
  });
  Picture picture{info.image_height, info.image_width, info.num_components == 1 ? 1 : 3, jpeg_orientation(info)};
  require_allowed_size(picture);
  if (part == ImagePart::header) return picture;

  const bool is_inks = info.num_components == 4;
  if (picture.channels == 3) info.out_color_space = is_inks ? JCS_CMYK : JCS_RGB;
  decoder.call([&] { jpeg_start_decompress(&info); });
  const int64_t stride = picture.width * info.output_components;
  picture.pixels.resize(picture.height * stride);
  decoder.call([&] {
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = picture.pixels.data() + info.output_scanline * stride;
      jpeg_read_scanlines(&info, &row, 1);
    }
  });
  if (is_inks) inks_to_rgb(picture.pixels, info.saw_Adobe_marker != 0);
  return picture;
}

}  // namespace kindling::detail
