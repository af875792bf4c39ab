#pragma once

#include <future>

#include <kindling/engine/distributed/detail/backends.hpp>

#include "support/common.hpp"

namespace test {

/// Runs `work` on threads that are the ranks of one group, on Gloo over loopback, and returns what each returned.
/// Ranks that are `apart` take themselves to be on a machine each, and so share no memory.
template <class Work>
auto on_ranks(int ranks, const Work& work, std::chrono::milliseconds timeout = std::chrono::minutes(1),
              bool apart = false) {
  using Result = std::invoke_result_t<Work, std::shared_ptr<kd::ProcessGroup>>;
  const TemporaryFolder folder;
  std::vector<std::future<Result>> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const kd::detail::Meeting meeting{
        {rank, ranks, apart ? 0 : rank, apart ? 1 : ranks, folder / "meeting", "127.0.0.1"}, timeout};
    threads.push_back(std::async(std::launch::async, [&work, meeting] {
      const auto group = kd::detail::connect(meeting);
      return work(group);
    }));
  }
  std::vector<Result> results;
  results.reserve(ranks);
  for (auto& thread : threads) results.push_back(thread.get());
  return results;
}

template <class Work>
auto on_two_ranks(const Work& work) {
  auto results = on_ranks(2, work);
  return std::pair(std::move(results[0]), std::move(results[1]));
}

}  // namespace test
