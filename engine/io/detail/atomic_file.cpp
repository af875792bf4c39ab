#include <kindling/engine/io/detail/atomic_file.hpp>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

std::filesystem::path temporary_beside(const std::filesystem::path& target) {
  static std::atomic<int> count = 0;
  return target.parent_path() / c10::str('.', target.filename().string(), '.', getpid(), '-', ++count, ".partial");
}

std::filesystem::path past_links(std::filesystem::path path) {
  std::error_code error;
  if (!std::filesystem::is_symlink(path, error)) return path;
  auto target = std::filesystem::canonical(path, error);
  return error ? path : target;
}

// A rename is durable only once its folder is. Some file systems cannot sync one, which is no reason to fail.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void remove_unfinished_files(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') && name.ends_with(".partial")) std::filesystem::remove(entry, ignored);
  }
}

void throw_write_error(const std::filesystem::path& path) {
  const std::string cause = system_error_text();
  throw Error("cannot write ", path.string(), ": ", cause);
}

void write_fully(int descriptor, std::string_view bytes, const std::filesystem::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_write_error(path);
    if (written > 0) bytes.remove_prefix(written);
  }
}

AtomicFile::AtomicFile(std::filesystem::path target)
    : target_(past_links(std::move(target))),
      temporary_(temporary_beside(target_)),
      descriptor_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw_write_error(target_);
  if (struct stat older{}; stat(target_.c_str(), &older) == 0) fchmod(descriptor_, (older.st_mode & 0777) | S_IWUSR);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  constexpr size_t piece = size_t{1} << 22;
  constexpr size_t most_cached = size_t{1} << 26;
  for (; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size()))) {
    write_fully(descriptor_, bytes.substr(0, piece), target_);
    const size_t before = std::exchange(size_, size_ + std::min(piece, bytes.size()));
    if (before / piece == size_ / piece) continue;
    // The disk can then work while the rest is being written, and `commit` has little left to wait for.
    sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
    // A large checkpoint would crowd the data out of the page cache.
    if (size_ > most_cached) posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    throw_write_error(target_);
  }
  sync_folder(target_.parent_path());
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace kindling::detail
