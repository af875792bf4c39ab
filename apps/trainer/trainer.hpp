#pragma once

namespace kindling::trainer {

struct Registry;

/// The whole `kindling` command line. It returns the exit status, and sets up the process for training: threads, seeds,
/// denormals, the allocator, the warning sink, and SIGPIPE and SIGXFSZ, which it ignores.
int main(int argc, const char* const* argv);

/// The same with the caller's own models, data sources and so on.
int main(int argc, const char* const* argv, const Registry& registry);

}  // namespace kindling::trainer
