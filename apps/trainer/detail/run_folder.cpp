#include <kindling/apps/trainer/detail/run_folder.hpp>

#include <array>
#include <cerrno>
#include <ctime>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <kindling/engine/io/input_file.hpp>

namespace kindling::trainer::detail {

std::filesystem::path default_run_folder(const std::filesystem::path& config) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", &local);
  const std::string name = c10::str("runs/", config.stem().string(), '-', time.data());
  std::filesystem::path folder = name;
  std::error_code ignored;
  for (int n = 2; std::filesystem::exists(folder, ignored); ++n) folder = c10::str(name, '-', n);
  return folder;
}

void require_no_run(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (std::filesystem::exists(folder, ignored) && !std::filesystem::is_directory(folder, ignored)) {
    throw InputError(folder.string(), " is a file, but the run needs a folder");
  }
  for (const char* name : {"config.json", "metrics.jsonl", "summary.json", "model.safetensors", "trace.json"}) {
    if (std::filesystem::exists(folder / name, ignored)) {
      throw InputError(folder.string(), " already holds a run (it has ", name, "); choose another folder with --out");
    }
  }
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError("cannot create the folder ", folder.string(), ": ", error.message());
  descriptor_ = access(folder.c_str(), W_OK) == 0 ? open(folder.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor_ < 0)
    throw InputError("cannot write to the folder ", folder.string(), ": ", kindling::detail::system_error_text());
  // Some network file systems have no locks. That is no reason to refuse the run.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    throw InputError("another trainer is running in ", folder.string());
  }
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace kindling::trainer::detail
