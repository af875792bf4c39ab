#include <kindling/apps/trainer/detail/failure.hpp>

#include <csignal>
#include <iostream>

#include <unistd.h>

#include <kindling/apps/trainer/detail/commands.hpp>
#include <kindling/apps/trainer/detail/standard_streams.hpp>
#include <kindling/engine/base/detail/names.hpp>

namespace kindling::trainer::detail {

void report(const char* kind, const std::string& message) {
  // A progress bar may be on the line.
  std::cerr << c10::str(isatty(STDERR_FILENO) == 1 ? "\r\x1b[K" : "", "kindling: ", kind, ": ",
                        kindling::detail::printable(message), '\n');
}

int report_failure(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    report("error", error.what());
    return exit_bad_input;
  } catch (...) {
    if (!std::cout && has_reader_gone()) return 128 + SIGPIPE;  // Silently, as other programs do.
    report("error", describe(failure));
    return exit_failure;
  }
}

std::exception_ptr with_remedies(const std::exception_ptr& failure, const Recipe& recipe) {
  // By its words, because TorchScript and our own checks pass the message on in exceptions of other types.
  if (describe(failure).find("CUDA out of memory") == std::string::npos) return failure;
  const int64_t batch_size = recipe.batch_size.value;
  return std::make_exception_ptr(Error(
      "the GPU has run out of memory with train.batch_size ", batch_size,
      recipe.eval_batch_size > batch_size ? c10::str(" and train.eval_batch_size ", recipe.eval_batch_size) : "",
      "; lower it and raise train.accumulate to match, set precision to bfloat16, set train.placement to streamed, or "
      "take a smaller model"));
}

}  // namespace kindling::trainer::detail
