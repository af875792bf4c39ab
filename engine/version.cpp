#include <kindling/engine/version.hpp>

#include <sstream>

namespace kindling {

BuildInfo build_info() {
  BuildInfo info{KINDLING_VERSION, KINDLING_LIBTORCH_VERSION, {}};
  std::istringstream words(KINDLING_FEATURES);
  for (std::string word; words >> word;) info.features.push_back(word);
  return info;
}

}  // namespace kindling
