#include <kindling/engine/io/detail/folder_lock.hpp>

#include <cerrno>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {

FolderLock::FolderLock(const std::filesystem::path& folder, bool is_shared) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError("cannot create the folder ", folder.string(), ": ", error.message());
  descriptor_ =
      faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) == 0 ? open(folder.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (descriptor_ < 0) throw InputError("cannot write to the folder ", folder.string(), ": ", system_error_text());
  // Some network file systems have no locks. That is no reason to refuse the run.
  if (flock(descriptor_, (is_shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    throw InputError("another trainer is running in ", folder.string());
  }
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace kindling::detail
