// This path is kept for programs that were written against an earlier release.
#include <kindling/engine/data/table/table_encoding.hpp>
