#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <kindling/apps/trainer/trainer.hpp>
#include <kindling/engine/device/device.hpp>

int main(int argc, char** argv) {
  const int status = kindling::trainer::main(argc, argv);
  // A GPU's profilers write their records as the process exits.
  if (kindling::available_devices().size() > 1) return status;
  // LibTorch's destructors would take its operators apart one by one, which is a third of a short command's time.
  std::cout.flush();
  std::fflush(nullptr);
  std::_Exit(status);
}
