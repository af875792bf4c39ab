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

/// Batches, in passes. A subclass gives `begin_pass` and `fetch`, and if it can, `size` and `skip`.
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

  /// An engine calls this before it runs. A source that can should then give just that rank's share of each batch,
  /// which may be empty. By default it does nothing, and each rank needs data of its own.
  virtual void shard(int /*rank*/, int /*ranks*/) {}

  /// For a range-based `for`: the rest of this pass or, if that is used up, the next.
  [[nodiscard]] Iterator begin();
  [[nodiscard]] static std::default_sentinel_t end() noexcept { return {}; }

 protected:
  /// Goes to the start of that pass. Whatever is random should derive from its number, so that resuming is exact.
  virtual void begin_pass(int64_t pass) = 0;
  /// As `next`.
  virtual bool fetch(Batch& batch) = 0;
  /// Passes over the first `batches` of a pass. By default it fetches them, and warns that this may be inexact.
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
