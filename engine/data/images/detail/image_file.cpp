#include <kindling/engine/data/images/detail/image_file.hpp>

#include <memory>
#include <string>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

struct ImageCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using ImageHandle = std::unique_ptr<std::FILE, ImageCloser>;
using ImageDecoder = Picture (*)(std::FILE*, ImagePart);

ImageDecoder decoder_for(std::FILE* file) {
  std::string start(12, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  if (std::fseek(file, 0, SEEK_SET) != 0) return nullptr;
  if (start.starts_with("\xff\xd8\xff")) return read_jpeg;
  if (start.starts_with("RIFF") && start.ends_with("WEBP")) return read_webp;
  return start.starts_with("\x89PNG\r\n\x1a\n") ? read_png : nullptr;
}

}  // namespace

bool has_image_signature(const std::filesystem::path& path) {
  const ImageHandle file(std::fopen(path.c_str(), "rbe"));
  return file && decoder_for(file.get()) != nullptr;
}

Picture read_picture(const std::filesystem::path& path, ImagePart part) {
  try {
    const ImageHandle file(std::fopen(path.c_str(), "rbe"));
    if (!file) throw InputError("cannot open the file: ", system_error_text());
    if (const ImageDecoder decode = decoder_for(file.get())) return decode(file.get(), part);
    throw InputError(std::fgetc(file.get()) == EOF ? "the file is empty" : "its content is not JPEG, PNG or WebP");
  } catch (const InputError& error) {
    throw InputError(path.string(), ": ", error.what());
  }
}

void require_allowed_size(const Picture& picture) {
  if (picture.height > most_image_side || picture.width > most_image_side ||
      picture.height * picture.width > most_image_pixels) {
    throw InputError("the image is ", picture.width, " x ", picture.height, ", past the limit of ",
                     with_commas(most_image_side), " pixels a side and ", with_commas(most_image_pixels), " in all");
  }
}

}  // namespace kindling::detail
