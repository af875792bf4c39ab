#pragma once

#include <cstdint>
#include <iterator>
#include <optional>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/borrow.hpp>

namespace kindling {

/// A place in the data: the pass, and the batches consumed in it, both counted from 0.
struct Position {
  int64_t pass = 0;
  int64_t batch = 0;

  bool operator==(const Position&) const = default;
};

/// A source of batches, which is read in passes over the data. A subclass implements `begin_pass` and `fetch`, and if
/// it can, `size` and `skip`.
class Source : public Borrowable {
 public:
  class Iterator;

  virtual ~Source() = default;

  /// Replaces `batch` with the next one. At the end of the pass it returns false, and leaves `batch` as it is.
  bool next(Batch& batch);
  /// Goes to `target`, which costs nothing if the source is there already.
  void seek(Position target) {
    if (!open_ || target != position_) reopen(target);
  }
  [[nodiscard]] Position position() const noexcept { return position_; }
  /// The number of batches in the current pass, if it is known.
  [[nodiscard]] virtual std::optional<int64_t> size() const { return std::nullopt; }

  /// An engine calls this before it runs. If possible, the source should then deliver only that rank's share of each
  /// batch, which may be empty. The default does nothing, so each rank needs data of its own.
  virtual void shard(int /*rank*/, int /*ranks*/) {}

  /// For a range-based `for`. It covers the rest of the current pass, or the next pass if the current one has ended.
  [[nodiscard]] Iterator begin();
  [[nodiscard]] static std::default_sentinel_t end() noexcept { return {}; }

 protected:
  /// Goes to the start of that pass. Whatever is random should derive from its number, so that resuming is exact.
  virtual void begin_pass(int64_t pass) = 0;
  /// Implements `next`: replaces `batch` and returns true, or returns false at the end of the pass.
  virtual bool fetch(Batch& batch) = 0;
  /// Skips the first `batches` of a pass. The default fetches and discards them, and warns that this may be inexact.
  virtual void skip(int64_t batches);
  /// Makes the next `seek` begin its pass anew.
  void close_pass() noexcept { open_ = false; }

 private:
  void reopen(Position target);

  Position position_;
  bool open_ = false;
  bool exhausted_ = false;
};

class Source::Iterator {
 public:
  using value_type = Batch;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(Source& source) : source_(&source) { ++*this; }
  const Batch& operator*() const noexcept { return batch_; }
  Iterator& operator++() {
    if (!source_->next(batch_)) source_ = nullptr;
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const noexcept { return source_ == nullptr; }

 private:
  Source* source_;
  Batch batch_;
};

}  // namespace kindling
