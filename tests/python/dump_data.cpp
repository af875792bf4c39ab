// Writes what a reader or a transform delivers to a safetensors file:
//   dump_data OUT images FOLDER CHANNELS SIZE RESIZE
//   dump_data OUT whole FOLDER CHANNELS SIZE RESIZE
//   dump_data OUT npy INPUT TARGET
//   dump_data OUT augment BATCH NAME NUMBER...    It adds the random numbers that each sample was given, as "draws".
#include <iostream>

#include <ATen/ops/arange.h>

#include <kindling/engine/data/images/augment.hpp>
#include <kindling/engine/data/images/image_folder.hpp>
#include <kindling/engine/data/npy.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace {

namespace kd = kindling;

kd::Transform transform_named(const std::string& name, const std::vector<double>& x) {
  const auto whole = [&](size_t index) { return static_cast<int64_t>(x.at(index)); };
  if (name == "resized_crop") return kd::augment::random_resized_crop(whole(0), whole(1), {{x[2], x[3]}, {x[4], x[5]}});
  if (name == "jitter") return kd::augment::color_jitter({x[0], x[1], x[2], x[3]});
  return name == "erase" ? kd::augment::random_erasing(x[0]) : kd::augment::mix({x[0], x[1], x[2], whole(3)});
}

kd::NamedTensors augmented(const std::vector<std::string>& words) {
  const kd::NamedTensors given = kd::read_safetensors(words.at(2)).tensors;
  kd::Batch batch;
  for (const auto& [name, tensor] : given) batch.set({name, tensor});
  std::vector<double> numbers;
  for (size_t i = 4; i < words.size(); ++i) numbers.push_back(std::stod(words[i]));
  const kd::Randomness random(7, at::arange(given["input"].size(0)));
  kd::NamedTensors result{{"draws", kd::Randomness(random).uniform(32)}};
  transform_named(words.at(3), numbers)(batch, random);
  for (const kd::Field& field : batch) result.add(field.name, field.tensor);
  return result;
}

kd::NamedTensors as_read(const std::vector<std::string>& words) {
  const auto number = [&](size_t index) { return std::stoll(words.at(index)); };
  const kd::Dataset data = words.at(1) == "npy" ? kd::npy_dataset(words.at(2), words.at(3), kd::Backing::mapped)
                                                : kd::image_folder(words.at(2), {.size = number(4),
                                                                                 .resize = number(5),
                                                                                 .channels = number(3),
                                                                                 .backing = kd::Backing::mapped,
                                                                                 .keeps_whole = words[1] == "whole"})
                                                      .data;
  kd::NamedTensors result;
  for (const kd::Column& column : kd::with_whole_images(data)) result.add(column.name, column.values);
  return result;
}

}  // namespace

int main(int count, char** values) try {
  const std::vector<std::string> words(values + 1, values + count);
  kd::write_safetensors(words.at(0), {words.at(1) == "augment" ? augmented(words) : as_read(words)});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
