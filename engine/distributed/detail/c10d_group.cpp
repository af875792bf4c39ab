// A group on PyTorch's own collectives. Messages between the hosts have a Gloo backend to themselves, so that they
// never queue behind gradients. On one machine, they and the small sums on the CPU go through a Board each instead.
#include <algorithm>
#include <cstring>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <kindling/engine/distributed/detail/backends.hpp>
#include <kindling/engine/distributed/detail/board.hpp>
#include <kindling/engine/distributed/detail/interlude.hpp>
#include <kindling/engine/distributed/detail/launch_variables.hpp>

namespace kindling::detail {
namespace {

class C10dGroup final : public ProcessGroup {
 public:
  explicit C10dGroup(const Meeting& meeting)
      : meeting_(meeting),
        store_(meet(meeting)),
        messages_(gloo_backend(store_for("messages"), meeting)),
        host_sums_(gloo_backend(store_for("sums"), meeting)) {
    const auto gather = [this](const std::string& bytes) { return C10dGroup::exchange(bytes); };
    message_board_ = Board::join(meeting, gather);
    sum_board_ = Board::join(meeting, gather);
  }

  C10dGroup(const C10dGroup&) = delete;
  C10dGroup& operator=(const C10dGroup&) = delete;
  ~C10dGroup() override {
    try {
      // A shutdown waits for the other ranks, which may be waiting for this one in a collective.
      if (std::uncaught_exceptions() > 0) abort_nccl();
      if (has_nccl_) device_sums_->shutdown();
    } catch (...) {
      warn("NCCL did not shut down: " + describe(std::current_exception()));
    }
  }

  [[nodiscard]] int rank() const override { return meeting_.launch.rank; }
  [[nodiscard]] int size() const override { return meeting_.launch.size; }
  [[nodiscard]] int local_rank() const override { return meeting_.launch.local_rank; }
  [[nodiscard]] int local_size() const override { return meeting_.launch.local_size; }

  Wait begin_sum(const at::Tensor& tensor) override {
    InterludeScope::note_collective();
    if (sum_board_ && tensor.is_cpu() && tensor.is_contiguous() && tensor.nbytes() <= Board::max_bytes) {
      collect_sum();
      sum_board_->post({static_cast<const std::byte*>(tensor.const_data_ptr()), tensor.nbytes()});
      posted_ = tensor;
      return [this] { collect_sum(); };
    }
    std::vector<at::Tensor> tensors{tensor};
    const auto work = explained([&] { return backend_for(tensor).allreduce(tensors); });
    // Given no timeout, NCCL's wait() only makes the current stream wait.
    return [this, work] { explained([&] { return work->wait(); }); };
  }

  void announce_failure(const std::string& cause) noexcept override {
    try {
      abort_nccl();
      store_->compareSet("failure", std::string(), c10::str("rank ", rank(), " has failed: ", cause));
    } catch (...) {  // NOLINT(bugprone-empty-catch): the store may have gone with the rank that served it.
    }
  }

 private:
  // Each rank adds the terms in the same order, and so gets the same bits.
  void collect_sum() {
    if (!posted_.defined()) return;
    const at::Tensor sum = std::exchange(posted_, {}).detach();
    bool is_first = true;
    for (const Board::Bytes bytes : explained([&] { return sum_board_->collect(); })) {
      if (bytes.size() != sum.nbytes())
        throw RankFailure("the ranks are out of step: they sum tensors of different sizes");
      const at::Tensor term = at::from_blob(const_cast<std::byte*>(bytes.data()), sum.sizes(), sum.options());
      std::exchange(is_first, false) ? sum.copy_(term) : sum.add_(term);
    }
  }

  // Most messages fit into one round of a fixed size.
  std::vector<std::string> exchange(const std::string& bytes) override {
    constexpr size_t first_round = 512;
    const uint64_t length = bytes.size();
    const std::string whole = std::string(reinterpret_cast<const char*>(&length), sizeof length) + bytes;
    std::vector<std::string> all = gather_evenly(std::string_view(whole).substr(0, first_round), first_round);
    std::vector<uint64_t> lengths(all.size());
    for (size_t i = 0; i < all.size(); ++i) std::memcpy(&lengths[i], all[i].data(), sizeof length);
    if (const size_t longest = sizeof length + std::ranges::max(lengths); longest > first_round) {
      const auto rest =
          gather_evenly(std::string_view(whole).substr(std::min(first_round, whole.size())), longest - first_round);
      for (size_t i = 0; i < all.size(); ++i) all[i] += rest[i];
    }
    for (size_t i = 0; i < all.size(); ++i) all[i] = all[i].substr(sizeof length, lengths[i]);
    return all;
  }

  std::vector<std::string> gather_evenly(std::string_view bytes, size_t length) {
    std::vector<std::string> all;
    if (message_board_ && length <= Board::max_bytes) {
      message_board_->post(std::as_bytes(std::span(bytes)));
      for (const Board::Bytes theirs : explained([&] { return message_board_->collect(); }))
        all.emplace_back(reinterpret_cast<const char*>(theirs.data()), theirs.size());
      return all;
    }
    std::vector<at::Tensor> own{at::zeros({static_cast<int64_t>(length)}, at::kByte)};
    std::ranges::copy(bytes, static_cast<char*>(own[0].data_ptr()));
    std::vector<std::vector<at::Tensor>> rows{at::empty({size(), own[0].numel()}, at::kByte).unbind()};
    explained([&] { return messages_->allgather(rows, own)->wait(); });
    for (const at::Tensor& row : rows[0]) all.emplace_back(static_cast<const char*>(row.const_data_ptr()), length);
    return all;
  }

  [[nodiscard]] StorePointer store_for(const char* name) const {
    return c10::make_intrusive<c10d::PrefixStore>(name, store_);
  }

  c10d::Backend& backend_for(const at::Tensor& tensor) {
    if (!tensor.is_cuda()) return *host_sums_;
    if (device_sums_) return *device_sums_;
    device_sums_ = nccl_backend(store_for("nccl"), meeting_, tensor.device());
    has_nccl_ = device_sums_.defined();
    if (has_nccl_) return *device_sums_;
    warn("this build has no NCCL, so gradients go through the host");
    return *(device_sums_ = host_sums_);
  }

  // Or else the device would wait for ever in a collective that the others never join.
  void abort_nccl() const {
    if (std::exchange(has_nccl_, false)) device_sums_->abort();
  }

  template <class Work>
  std::invoke_result_t<Work> explained(const Work& work) const {
    try {
      return work();
    } catch (const std::exception& error) {
      abort_nccl();
      if (const auto announced = announced_failure()) throw RankFailure(*announced);
      if (std::string_view(error.what()).find("Duplicate GPU") != std::string_view::npos)
        throw RankFailure("two ranks have the same GPU; start at most as many ranks on a machine as it has GPUs");
      if (std::string_view(error.what()).find("Timed out") != std::string_view::npos) {
        throw RankFailure("another rank has not answered for ", std::chrono::duration<double>(meeting_.timeout).count(),
                          " s: it hangs, or needs a longer timeout");
      }
      throw RankFailure("the connection to another rank is lost, so that one has probably died (",
                        describe(std::current_exception()), ')');
    }
  }

  [[nodiscard]] std::optional<std::string> announced_failure() const {
    try {
      if (store_->check({"failure"})) return store_->get_to_str("failure");
    } catch (...) {  // NOLINT(bugprone-empty-catch): as above.
    }
    return std::nullopt;
  }

  Meeting meeting_;
  StorePointer store_;
  BackendPointer messages_;
  BackendPointer host_sums_;
  BackendPointer device_sums_;
  mutable bool has_nccl_ = false;
  /// Both may be null.
  std::unique_ptr<Board> message_board_;
  std::unique_ptr<Board> sum_board_;
  /// The tensor whose sum is under way on the board, if any.
  at::Tensor posted_;
};

}  // namespace

std::shared_ptr<ProcessGroup> connect(const Meeting& meeting) {
  try {
    return std::make_shared<C10dGroup>(meeting);
  } catch (const Error&) {
    throw;
  } catch (...) {
    const Launch& launch = meeting.launch;
    throw RankFailure("cannot join the other ranks",
                      launch.file.empty() ? c10::str(" at ", launch.host, ':', launch.port) : "", ": ",
                      describe(std::current_exception()));
  }
}

}  // namespace kindling::detail
