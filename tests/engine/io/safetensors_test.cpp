#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

#include "support/files.hpp"

namespace test {
namespace {

std::string safetensors_file(const std::string& header, const std::string& data) {
  return bytes_of(labels({std::ssize(header)})) + header + data;
}

std::string bytes_entry(const std::string& name, const std::string& shape, int from, int to) {
  return c10::str('"', name, R"(":{"dtype":"U8","shape":[)", shape, R"(],"data_offsets":[)", from, ',', to, "]}");
}

}  // namespace

TEST_CASE("safetensors are read as the format describes them", "[io]") {
  const auto content = kd::decode_safetensors(
      safetensors_file(R"({"__metadata__":{"a":"b"},"x":{"dtype":"I16","shape":[1,2],"data_offsets":[1,5]},)" +
                           bytes_entry("y", "", 0, 1) + "} ",
                       "\7\1\1\xff\xff"));
  CHECK(numbers_in(content.tensors["x"]) == Numbers{257, -1});
  CHECK(content.tensors["y"].dim() == 0);
  CHECK(content.metadata.at("a") == "b");
}

TEST_CASE("tensors of any dtype and layout survive a round trip", "[io]") {
  const at::Tensor image = at::randn({2, 3, 2, 2}, seeded(0));
  kd::NamedTensors tensors{{"last", image.contiguous(at::MemoryFormat::ChannelsLast)},
                           {"shared", image},
                           {"again", image},
                           {"strided", image.select(3, 1)},
                           {"scalar", image.sum()},
                           {"empty", at::zeros({0, 3})}};
  for (const auto dtype : {at::kBool, at::kChar, at::kLong, at::kHalf, at::kBFloat16, at::kDouble})
    tensors.add(c10::str(dtype), image.to(dtype));
  const TemporaryFolder folder;
  kd::write_safetensors(folder / "a", {tensors});
  CHECK(identical(kd::read_safetensors(folder / "a").tensors, tensors));
  CHECK(folder.list() == Strings{"a"});
}

TEST_CASE("safetensors that do not add up are refused", "[io]") {
  const auto read = [](const std::string& entries, const std::string& data) {
    return kd::decode_safetensors(safetensors_file('{' + entries + '}', data));
  };
  const std::string a = bytes_entry("a", "2", 0, 2);
  CHECK_THROWS_WITH(read(a + ',' + bytes_entry("b", "2", 1, 3), "xyz"), has("\"b\" overlaps"));
  CHECK_THROWS_WITH(read(a + ',' + bytes_entry("b", "1", 3, 4), "wxyz"), has("hole"));
  CHECK_THROWS_WITH(read(a + ',' + a, "xy"), has("two tensors are named \"a\""));
  CHECK_THROWS_WITH(read(a, "x"), has("truncated"));
  CHECK_THROWS_WITH(read(a, "xyz"), has("too long"));
  CHECK_THROWS_WITH(read(bytes_entry("a", "3", 0, 2), "xy"), has("needs 3 bytes"));
  CHECK_THROWS_WITH(read(bytes_entry("a", "4294967296,4294967296", 0, 0), ""), has("too large"));
  CHECK_THROWS_WITH(read(bytes_entry("a", "-1", 0, 0), ""), has("list of sizes"));
  CHECK_THROWS_WITH(read("\"a\":" + std::string(100000, '['), ""), has("not a JSON object"));
  CHECK_THROWS_WITH(kd::decode_safetensors(bytes_of(labels({int64_t{1} << 40}))), has("too long"));
}

TEST_CASE("a safetensors header past a limit is refused before it is taken apart", "[io]") {
  const auto read = [](const std::string& entries) {
    return kd::decode_safetensors(safetensors_file('{' + entries + '}', ""));
  };
  std::string tensors = bytes_entry("0", "0", 0, 0);
  for (int i = 1; i < 100'000; ++i) tensors += ',' + bytes_entry(std::to_string(i), "0", 0, 0);
  CHECK(read(tensors + R"(,"__metadata__":{})").tensors.size() == 100'000);
  CHECK_THROWS_WITH(read(tensors + ',' + bytes_entry("more", "0", 0, 0)), has("limit of 100,000 tensors"));

  std::string list = "1";
  for (int i = 0; i < 2'000'000; ++i) list += ",1";
  CHECK_THROWS_WITH(read(bytes_entry("a", list, 0, 0)), has("limit of 2,000,000 values"));
  CHECK_THROWS_WITH(read(std::string(2'000'001, '\n') + '?'), has("limit of 2,000,000 control characters"));
  CHECK(read(bytes_entry(std::string(4096, 'a'), "0", 0, 0)).tensors.size() == 1);
  CHECK_THROWS_WITH(read(bytes_entry(std::string(4097, 'a'), "0", 0, 0)), has("limit of 4,096 bytes"));
}

TEST_CASE("safetensors that could not be read back are not written", "[io]") {
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(kd::write_safetensors(folder / "a", {.tensors = {{std::string(4097, 'a'), at::ones({1})}}}),
                    has("could not be read back") && has("4,096"));
  CHECK(folder.list().empty());
}

TEST_CASE("a file that is not committed leaves the old one as it was", "[io]") {
  const TemporaryFolder folder;
  const auto path = folder.write("a", "old");
  kd::detail::AtomicFile(path).write("new");
  CHECK(read_file(path) == "old");
  CHECK(folder.list() == Strings{"a"});
  CHECK_THROWS_WITH(kd::detail::write_file(folder / "none/a", ""), has("cannot write") && has("none/a"));
}

TEST_CASE("text is decoded from the encodings that people save in", "[io]") {
  using namespace std::string_literals;
  const auto decoded = [](const std::string& bytes, const std::string& encoding = {}) {
    std::string text;
    return kd::detail::TextDecoder(encoding).decode(bytes, /*last=*/true, text) ? text : "invalid after " + text;
  };
  CHECK(decoded("\x93\xfa\x96\x7b", "shift_jis") == "日本");
  CHECK(decoded("\xef\xbb\xbf"s + "é", "shift_jis") == "é");
  CHECK(decoded("a\xea", "windows-1258") == "aê");
  CHECK(decoded("\xc3\xa9\x81", "cp1252") == "invalid after Ã©");
  CHECK(decoded("a\xe9\x80") == "invalid after a");
  CHECK(decoded("a\xc3") == "invalid after a");
  for (const std::string& bytes : {"aé€"s, "\xef\xbb\xbf"s + "aé€", "\xff\xfe"s + "a\0\xe9\0\xac\x20"s,
                                   "\xfe\xff\0a\0\xe9\x20\xac"s, "\xff\xfe\0\0"s + "a\0\0\0\xe9\0\0\0\xac\x20\0\0"s}) {
    CHECK(decoded(bytes) == "aé€");
  }
  CHECK(decoded("\xff\xfe\x3d\xd8\x25\xdd") == "\U0001F525");
}

TEST_CASE("a file that is replaced keeps its links and its permissions", "[io]") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const auto path = folder.write("a", "old");
  constexpr fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, own);
  fs::create_symlink("a", folder / "link");
  kd::detail::write_file(folder / "link", "new");
  CHECK(read_file(path) == "new");
  CHECK(fs::status(path).permissions() == own);
}

TEST_CASE("a large safetensors file is read whole, aligned or not, and outlives its name", "[io]") {
  const TemporaryFolder folder;
  constexpr int gap = 300'000'000;  // The file system need not store those zeros.
  const std::string header = R"({"x":{"dtype":"I16","shape":[2],"data_offsets":[1,5]},)" + bytes_entry("y", "", 0, 1) +
                             ',' + bytes_entry("z", std::to_string(gap), 5, 5 + gap) + '}' +
                             std::string(GENERATE(0, 1), ' ');
  const auto path = folder.write("a.safetensors", safetensors_file(header, "\7\1\1\xff\xff\5"));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) + gap - 1);
  const kd::NamedTensors tensors = kd::read_safetensors(path).tensors;
  tensors["y"].add_(1);
  CHECK(kd::read_safetensors(path).tensors["y"].item<int>() == 7);
  std::filesystem::remove(path);
  CHECK(numbers_in(tensors["x"]) == Numbers{257, -1});
  CHECK(numbers_in(tensors["z"].slice(0, 0, gap, gap - 1)) == Numbers{5, 0});
}

}  // namespace test
