#include <kindling/engine/observer.hpp>

#include <c10/util/StringUtil.h>

namespace kindling {

std::string Activity::describe() const {
  switch (kind) {
    case Kind::fetch: return "the data source";
    case Kind::step: return "the step";
    case Kind::metric: return c10::str("metric \"", name, "\"");
    case Kind::communication: return "exchanging gradients";
    case Kind::waiting: return "waiting for other ranks";
    case Kind::handler: break;
  }
  return c10::str("handler \"", name, "\" of ", event);
}

}  // namespace kindling
