#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <semaphore.h>

#include <kindling/engine/distributed/detail/backends.hpp>

namespace kindling::detail {

/// Shared memory through which the ranks of one machine pass each other short messages, in rounds. A round takes
/// microseconds, where one through Gloo's threads and sockets takes longer than a small model's step.
class Board {
 public:
  using Bytes = std::span<const std::byte>;
  /// Gives each rank what all of them have passed to it.
  using Gather = std::function<std::vector<std::string>(const std::string&)>;

  static constexpr size_t max_bytes = 1 << 20;

  /// A collective call. It returns null on all ranks unless all can share memory.
  [[nodiscard]] static std::unique_ptr<Board> join(const Meeting& meeting, const Gather& gather);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  /// Begins a round, and does not wait. The last round must have been collected.
  void post(Bytes message);
  /// Waits for the round's messages, which stay valid until the next `post`. It throws if a rank has gone, and after
  /// the meeting's timeout with the words "Timed out", as Gloo does.
  [[nodiscard]] std::vector<Bytes> collect();

 private:
  struct Sheet;

  explicit Board(Meeting meeting) : meeting_(std::move(meeting)) {}

  [[nodiscard]] size_t ranks() const noexcept { return meeting_.launch.size; }
  [[nodiscard]] size_t own_rank() const noexcept { return meeting_.launch.rank; }
  [[nodiscard]] size_t total_bytes() const noexcept;
  [[nodiscard]] Sheet& sheet_of(size_t rank) const noexcept;
  [[nodiscard]] sem_t* bell(size_t from, size_t to) const noexcept;
  [[nodiscard]] bool map();
  void wait_for(size_t rank) const;

  Meeting meeting_;
  int file_ = -1;
  /// Two sheets for each rank, and then a semaphore for each pair of ranks.
  Sheet* sheets_ = nullptr;
  size_t round_ = 0;
};

}  // namespace kindling::detail
