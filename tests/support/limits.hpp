#pragma once

#include <csignal>

#include <sys/resource.h>
#include <unistd.h>

#include "support/common.hpp"

namespace test {

/// While it lives, no file of this process or its children can grow past `bytes`, as on a disk that has filled up.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &earlier_);
    const rlimit limit{bytes, earlier_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &earlier_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit earlier_{};
};

/// While it lives, a folder cannot be written to. Permissions do not bind root, so that becomes another user meanwhile.
class ReadOnlyFolder {
 public:
  explicit ReadOnlyFolder(std::filesystem::path path) : path_(std::move(path)), user_(geteuid()) {
    std::filesystem::permissions(path_, std::filesystem::perms(0555));
    if (user_ == 0) REQUIRE(seteuid(65534) == 0);
  }
  ReadOnlyFolder(const ReadOnlyFolder&) = delete;
  ReadOnlyFolder& operator=(const ReadOnlyFolder&) = delete;
  ~ReadOnlyFolder() {
    std::error_code ignored;
    if (seteuid(user_) == 0) std::filesystem::permissions(path_, std::filesystem::perms::owner_all, ignored);
  }

 private:
  std::filesystem::path path_;
  uid_t user_;
};

}  // namespace test
