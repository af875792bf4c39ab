// Writes what a reader delivers to a safetensors file:
//   dump_data OUT images FOLDER CHANNELS SIZE RESIZE
//   dump_data OUT npy INPUT TARGET
#include <iostream>

#include <kindling/engine/data/images/image_folder.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/io/safetensors.hpp>

int main(int count, char** values) try {
  namespace kd = kindling;
  const std::vector<std::string> words(values + 1, values + count);
  const auto number = [&](size_t index) { return std::stoll(words.at(index)); };
  const kd::Dataset data =
      words.at(1) == "npy" ? kd::npy_dataset(words.at(2), words.at(3), kd::Backing::mapped)
                           : kd::image_folder(words.at(2), {number(4), number(5), number(3), kd::Backing::mapped}).data;
  kd::write_safetensors(words.at(0), {{{"input", data["input"].values}}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
