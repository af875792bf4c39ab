#include <kindling/engine/io/detail/append_file.hpp>

#include <cerrno>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include <kindling/engine/io/detail/atomic_file.hpp>

namespace kindling::detail {

void AppendFile::close() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

int64_t AppendFile::size() const {
  std::error_code error;
  const auto bytes = std::filesystem::file_size(path_, error);
  return error ? 0 : static_cast<int64_t>(bytes);
}

bool AppendFile::cut_to(int64_t bytes) {
  const int64_t held = size();
  if (held > bytes && truncate(path_.c_str(), bytes) != 0) throw_write_error(path_);
  return held >= bytes;
}

void AppendFile::write(std::string_view bytes) {
  std::string joined = std::exchange(held_, {});
  const std::string_view all = joined.empty() ? bytes : joined.append(bytes);
  if (all.empty()) return;
  if (descriptor_ < 0) {
    std::error_code reported_by_open;
    std::filesystem::create_directories(path_.parent_path(), reported_by_open);
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor_ < 0) throw_write_error(path_);
  }
  write_fully(descriptor_, all, path_);
}

void AppendFile::sync() {
  write();
  // A pipe or a terminal has nothing to sync, and says EINVAL.
  if (descriptor_ >= 0 && fsync(descriptor_) != 0 && errno != EINVAL) throw_write_error(path_);
}

}  // namespace kindling::detail
