#include <array>
#include <memory>

#include <webp/demux.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/exif.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {
namespace {

int webp_orientation(const WebPDemuxer& file) {
  WebPChunkIterator chunk;
  if (WebPDemuxGetChunk(&file, "EXIF", 1, &chunk) == 0) return 1;
  std::string_view exif(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
  if (exif.starts_with("Exif") && exif.size() > 6) exif.remove_prefix(6);  // Some writers keep JPEG's header.
  WebPDemuxReleaseChunkIterator(&chunk);
  return exif_orientation(exif);
}

}  // namespace

Picture read_webp(std::FILE* file, ImagePart part) {
  std::vector<uint8_t> bytes;
  std::array<uint8_t, 1 << 16> piece{};
  while (std::feof(file) == 0 && std::ferror(file) == 0) {
    bytes.insert(bytes.end(), piece.begin(), piece.begin() + std::fread(piece.data(), 1, piece.size(), file));
    if (std::ssize(bytes) > 4 * most_image_pixels)
      throw InputError("the WebP file is longer than any image within the limits");
  }
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> parts(WebPDemux(&data), WebPDemuxDelete);
  if (!parts) throw InputError("the WebP is damaged or truncated");
  Picture picture{WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT), WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH),
                  3, webp_orientation(*parts)};
  require_allowed_size(picture);
  if (part == ImagePart::header) return picture;

  // This decoder takes still images too, and gives RGBA.
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  uint8_t* frame = nullptr;
  if (int time = 0; !decoder || WebPAnimDecoderGetNext(decoder.get(), &frame, &time) == 0)
    throw InputError("the WebP is damaged");
  picture.pixels.assign(frame, frame + 4 * picture.height * picture.width);
  lay_over_white(picture.pixels, 3);
  return picture;
}

}  // namespace kindling::detail
