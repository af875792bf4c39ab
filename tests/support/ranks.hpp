#pragma once

#include <barrier>
#include <future>

#include "support/common.hpp"

namespace test {

/// Runs `work` on two threads that are the ranks of one group, and returns what each returned.
template <class Work>
auto on_two_ranks(const Work& work) {
  struct Shared {
    std::barrier<> barrier{2};
    std::array<std::string, 2> bytes;
  };

  class ThreadGroup final : public kd::ProcessGroup {
   public:
    ThreadGroup(Shared& shared, int rank) : shared_(shared), rank_(rank) {}
    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return 2; }

    std::vector<std::string> gather(const std::string& bytes) override {
      shared_.bytes.at(rank_) = bytes;
      shared_.barrier.arrive_and_wait();
      std::vector<std::string> all(shared_.bytes.begin(), shared_.bytes.end());
      shared_.barrier.arrive_and_wait();
      return all;
    }

    void sum(at::TensorList tensors) override {
      const kd::NamedTensors own = tensors.vec();
      const auto other = kd::decode_safetensors(gather(kd::encode_safetensors({own})).at(1 - rank_));
      for (const auto& [name, tensor] : own) tensor.add_(other.tensors[name]);
    }

   private:
    Shared& shared_;
    int rank_;
  };

  Shared shared;
  auto second = std::async(std::launch::async, [&] { return work(std::make_shared<ThreadGroup>(shared, 1)); });
  auto first = work(std::make_shared<ThreadGroup>(shared, 0));
  return std::pair(std::move(first), second.get());
}

}  // namespace test
