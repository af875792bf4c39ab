#pragma once

#include <kindling/engine/data/text/detail/text_files.hpp>
#include <kindling/engine/data/text/text_encoding.hpp>

namespace kindling::detail {

/// A whole file's tokens, for next-token prediction.
class RunningText {
 public:
  RunningText(const TextEncoding& encoding, Shards path, const TextDialect& dialect);

  [[nodiscard]] int64_t size() const noexcept { return size_; }
  /// Those tokens, cut into rows that share their memory.
  [[nodiscard]] Dataset windows(int64_t begin, int64_t end) const;
  [[nodiscard]] Dataset windows() const { return windows(0, size_); }

 private:
  Shards path_;
  Column tokens_;
  int64_t size_;
};

}  // namespace kindling::detail
