#include <kindling/engine/data/images/image_folder.hpp>

#include "support/images.hpp"

namespace test {
namespace {

using namespace std::string_literals;

Numbers decoded(const std::string& bytes, const kd::ImageFormat& format = {1, 1, 1}) {
  const TemporaryFolder folder;
  return numbers_in(kd::read_images(std::vector{folder.write("picture", bytes)}, format));
}

std::string exif_with(char orientation) {
  return "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0"s + orientation + "\0\0\0\0\0\0"s;
}

// A grey baseline JPEG whose steps are all 8, and whose only codes are 0 for a DC difference of 6 bits and 0 for the
// end of a block. Each block of 8x8 is then one byte, and 0x50 makes it 40 brighter than the last, from 128.
std::string jpeg_file(int64_t width, int64_t height, const std::string& blocks, const std::string& exif = {}) {
  const auto segment = [](char marker, const std::string& data) {
    return "\xff"s + marker + big_endian(data.size() + 2).substr(2) + data;
  };
  const std::string one_code = '\1' + std::string(15, '\0');
  return "\xff\xd8" + segment('\xe1', "Exif\0\0"s + exif) + segment('\xdb', '\0' + std::string(64, '\x08')) +
         segment('\xc0', '\x08' + big_endian(height << 16 | width) + "\1\1\x11\0"s) +
         segment('\xc4', '\0' + one_code + '\6') + segment('\xc4', '\x10' + one_code + '\0') +
         segment('\xda', "\1\1\0\0\x3f\0"s) + blocks + "\xff\xd9";
}

}  // namespace

TEST_CASE("every kind of PNG becomes grey or RGB bytes, over white", "[data]") {
  CHECK(decoded(png_file(1, 1, {"\x07"}), {3, 1, 1}) == Numbers{7, 7, 7});
  CHECK(decoded(png_file(2, 1, {"\1\2\3\4\5\6"}, PngColour::rgb), {3, 1, 2}) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(decoded(png_file(1, 1, {"\xff\0\0"s}, PngColour::rgb)) == Numbers{76});
  CHECK(decoded(png_file(2, 1, {"\x80"}, PngColour::grey, 1), {1, 1, 2}) == Numbers{255, 0});
  CHECK(decoded(png_file(1, 1, {"\x40\x40"}, PngColour::grey, 16)) == Numbers{64});
  CHECK(decoded(png_file(1, 1, {"\0\x33"s}, PngColour::grey_alpha)) == Numbers{204});
  CHECK(decoded(png_file(1, 1, {"\0\x64\xff\x33"s}, PngColour::rgba), {3, 1, 1}) == Numbers{204, 224, 255});
  const std::string palette = png_chunk("PLTE", "\1\2\3\4\5\6") + png_chunk("tRNS", "\0"s);
  CHECK(decoded(png_file(2, 1, {"\0\1"s}, PngColour::palette, 8, palette), {3, 1, 2}) ==
        Numbers{255, 4, 255, 5, 255, 6});
}

TEST_CASE("images of 16 bits keep their depth, and others are scaled to it", "[data]") {
  const kd::ImageFormat grey{1, 1, 1, 0, 16};
  CHECK(decoded(deep_png(1, 1, 1030), grey) == Numbers{1030});
  CHECK(decoded(deep_png(9, 7, 65535), {3, 2, 2, 0, 16}) == Numbers(12, 65535));
  CHECK(decoded(plain_png(5, 5, 2), grey) == Numbers{514});
  CHECK(decoded(png_file(1, 1, {"\1\2\3\4\5\6"}, PngColour::rgb, 16), {3, 1, 1, 0, 16}) == Numbers{258, 772, 1286});
  CHECK(decoded(png_file(1, 1, {std::string(6, '\xff')}, PngColour::rgb, 16), grey) == Numbers{65535});
  CHECK(decoded(png_file(1, 1, {"\0\x0a\x33\x33"s}, PngColour::grey_alpha, 16), grey) == Numbers{52428 + 2});

  const TemporaryFolder folder;
  folder.write("all/a/0.png", plain_png(1, 1, 255));
  folder.write("all/b/0.png", deep_png(1, 1, 1030));
  const kd::Column mixed = kd::image_folder(folder / "all", {.channels = 1}).data["input"];
  CHECK(numbers_in(mixed.values) == Numbers{65535, 1030});
  CHECK(mixed.divisor == 65535);
  CHECK(numbers_in(kd::image_folder(folder / "all", {.channels = 1, .bits = 8}).data["input"].values) ==
        Numbers{255, 4});
}

TEST_CASE("folders that are named as splits are no classes", "[data]") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& root, const Strings& places, bool split_folders = true) {
    for (const std::string& place : places) folder.write(c10::str(root, '/', place, "/0.png"), plain_png(1, 1, 0));
    return kd::image_folder(folder / root, {.split_folders = split_folders});
  };
  const kd::ImageFolder all = read("a", {"Training/cat", "Training/dog", "VALID/dog", "test_set/cat", "more/cat"});
  CHECK(all.classes == Strings{"cat", "dog"});
  CHECK(all.data.rows() == 2);
  CHECK(all.validation == folder / "a/VALID");
  CHECK(all.test == folder / "a/test_set");
  CHECK_THAT(kd::detail::join(all.notes), has("skipped as no split") && has("more"));

  const kd::ImageFolder unlabelled = read("b", {"train/cat", "train/dog", "test", "val/unknown"});
  CHECK((!unlabelled.test && !unlabelled.validation));
  CHECK_THAT(kd::detail::join(unlabelled.notes), has("skipped as unlabelled"));

  CHECK(read("c", {"bus", "test_tube", "train"}).classes == Strings{"bus", "test_tube", "train"});
  CHECK_THROWS_WITH(read("d", {"train", "test"}), has("no folder per class") && has("split_folders"));
  CHECK(read("d", {}, false).classes == Strings{"test", "train"});
  CHECK_THROWS_WITH(read("e", {"train/cat", "val/cat", "validation/cat"}), has("val and validation name the same"));
}

TEST_CASE("images are turned upright in all eight orientations", "[data]") {
  const std::vector<Numbers> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
                                     {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string file =
        png_file(3, 2, {"\1\2\3", "\4\5\6"}, PngColour::grey, 8, png_chunk("eXIf", exif_with(orientation)));
    CHECK(decoded(file, orientation < 5 ? kd::ImageFormat{1, 2, 3} : kd::ImageFormat{1, 3, 2}) ==
          upright[orientation - 1]);
  }
  const Numbers turned = decoded(jpeg_file(16, 8, "\x50\x50", exif_with(8)), {1, 16, 8});
  CHECK(Numbers{turned[0], turned[7], turned[127]} == Numbers{208, 208, 168});
}

TEST_CASE("the centre is cut out after the short side is scaled", "[data]") {
  CHECK(decoded(png_file(5, 1, {"\1\2\3\4\5"})) == Numbers{3});
  CHECK(decoded(png_file(3, 3, {"\1\2\3", "\4\5\6", "\7\7\7"}), {1, 1, 1, 3}) == Numbers{5});
  CHECK(decoded(plain_png(50, 30, 99), {3, 4, 4}) == Numbers(48, 99));
  CHECK_THROWS_WITH(decoded(plain_png(8, 8, 0), {1, 4, 4, 3}), has("resize is 3"));
}

TEST_CASE("a broken or oversized image is named", "[data]") {
  const std::string png = plain_png(8, 8, 1);
  const std::string jpeg = jpeg_file(16, 8, "\x50\x50");
  CHECK_THROWS_WITH(decoded(""), has("picture: the file is empty"));
  CHECK_THROWS_WITH(decoded("<html>"), has("picture: its content is not JPEG"));
  CHECK_THROWS_WITH(decoded(png.substr(0, 45)), has("picture: the PNG is truncated"));
  CHECK_THROWS_WITH(decoded(jpeg.substr(0, jpeg.size() - 3)), has("picture: the JPEG is truncated"));
  CHECK_THROWS_WITH(decoded(jpeg_file(64, 64, "\x50")), has("picture: the JPEG cannot be decoded"));
  CHECK_THROWS_WITH(decoded(png_file(2, 2, {"ab"})), has("picture: the PNG is damaged"));
  CHECK_THROWS_WITH(decoded(png_file(2'000'000, 1, {""})), has("past the limit of 32,768"));
  CHECK_THROWS_WITH(decoded(jpeg_file(20'000, 20'000, "")), has("20000 x 20000, past the limit"));
  CHECK_THROWS_WITH(decoded(plain_png(30'000, 1, 0), {}), has("too narrow"));
  for (const std::string& whole : {png, jpeg}) {
    for (size_t length = 0; length + 2 < whole.size(); ++length) {
      CHECK_THROWS_AS(decoded(whole.substr(0, length)), kd::InputError);
    }
  }
}

TEST_CASE("an image folder has sorted classes, and says what it skipped", "[data]") {
  const TemporaryFolder folder;
  folder.write("all/dog/b.JPG", plain_png(3, 2, 4));
  folder.write("all/dog/a/no extension", plain_png(3, 2, 3));
  folder.write("all/cat/z.png", plain_png(3, 2, 2));
  for (const char* other : {"cat/._z.png", ".git/a.png", "cat/notes.txt", "empty/Thumbs.db", "loose.png"}) {
    folder.write("all/"s + other, "text");
  }
  const kd::ImageFolder images = kd::image_folder(folder / "all/");
  CHECK(images.classes == Strings{"cat", "dog"});
  CHECK(numbers_in(images.data["target"].values) == Numbers{0, 1, 1});
  CHECK(images.data["input"].values.sizes() == Ints{3, 3, 2, 3});
  CHECK(numbers_in(images.data["input"].values.amax({1, 2, 3})) == Numbers{2, 3, 4});
  CHECK(images.data["input"].divisor == 255);
  CHECK_THAT(kd::detail::join(images.notes), has("hidden") && has("notes.txt and 1 more") && has("loose.png"));

  folder.write("more/dog/a.png", plain_png(9, 20, 5));
  const kd::Dataset more = kd::image_folder_like(images, folder / "more").data;
  CHECK(numbers_in(more["target"].values) == Numbers{1});
  CHECK(numbers_in(more["input"].values) == Numbers(18, 5));
  folder.write("more/dogs/a.png", plain_png(2, 2, 5));
  CHECK_THROWS_WITH(kd::image_folder_like(images, folder / "more"), has("no such class") && has("\"dog\"?"));
  CHECK(kd::image_folder(folder / "more").data["input"].values.sizes() == Ints{2, 3, 224, 224});

  CHECK_THROWS_WITH(kd::image_folder(folder / "all/cat"), has("in a folder per class"));
  CHECK_THROWS_WITH(kd::image_folder(folder / "absent"), has("No such file"));
  for (const char* name : {"all/cat/a.jpeg", "all/dog/c.jpeg"}) folder.write(name, "<html>");
  CHECK_THROWS_WITH(kd::image_folder(folder / "all", {.size = 2}), has("cat/a.jpeg: its content is not JPEG"));
}

}  // namespace test
