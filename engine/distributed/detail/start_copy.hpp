#pragma once

#include <csignal>
#include <string>
#include <vector>

#include <sys/types.h>

namespace kindling::detail {

/// Runs this program again, with these further environment variables, each as NAME=VALUE. The copy is killed when the
/// calling thread ends. If `mask` is not null, it becomes the copy's mask of signals.
pid_t start_copy(const char* const* argv, const std::vector<std::string>& variables, const sigset_t* mask = nullptr);

}  // namespace kindling::detail
