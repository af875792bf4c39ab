#include <kindling/handlers/detail/checkpoint_folder.hpp>

#include <algorithm>
#include <charconv>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {

std::filesystem::path checkpoint_path(const std::filesystem::path& folder, int64_t step) {
  std::string digits = std::to_string(step);
  digits.insert(0, std::max<int64_t>(0, 9 - std::ssize(digits)), '0');  // So that a listing is in order.
  return folder / ("step-" + digits + ".safetensors");
}

std::vector<int64_t> checkpoint_steps(const std::filesystem::path& folder) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("step-")) continue;
    int64_t step = 0;
    std::from_chars(name.data() + 5, name.data() + name.size(), step);
    if (checkpoint_path({}, step) == name) steps.push_back(step);
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw InputError("cannot read the folder ", folder.string(), ": ", error.message());
  std::ranges::sort(steps);
  return steps;
}

void prune_checkpoints(const std::filesystem::path& folder, int64_t keep, const std::vector<int64_t>& spared) {
  const std::vector<int64_t> steps = checkpoint_steps(folder);
  for (int64_t i = 0; i < std::ssize(steps) - keep; ++i) {
    if (std::ranges::count(spared, steps[i]) > 0) continue;
    std::error_code error;
    std::filesystem::remove(checkpoint_path(folder, steps[i]), error);
    if (error) warn(c10::str("cannot remove ", checkpoint_path(folder, steps[i]).string(), ": ", error.message()));
  }
}

}  // namespace kindling::detail
