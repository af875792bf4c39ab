// This path is kept for programs that were written against an earlier release.
#include <kindling/engine/base/output.hpp>
