#pragma once

#include <optional>

#include <kindling/engine/data/detail/adapters.hpp>
#include <kindling/engine/data/detail/feeder.hpp>

namespace kindling {

struct PrefetchOptions {
  at::Device device = at::kCPU;
  /// How many batches are kept ready.
  int64_t depth = 2;
};

/// Reads any data on a background thread, and uploads the next batches while the step runs. An exception on that thread
/// is rethrown when the affected batch is fetched. Nothing else may use the data during a pass.
class Prefetch : public Source {
 public:
  /// Borrows an lvalue, which must outlive this, and owns an rvalue.
  template <class Data>
  Prefetch(Data&& data, const PrefetchOptions& options)
      : source_(detail::as_source(std::forward<Data>(data))), options_(options) {
    if (options.depth < 1) throw InputError("a prefetch depth must be at least 1, not ", options.depth);
  }

  [[nodiscard]] std::optional<int64_t> size() const override { return feeder_ ? size_ : source_->size(); }
  void shard(int rank, int ranks) override {
    if (share_ == std::pair(rank, ranks)) return;
    share_ = {rank, ranks};
    feeder_.reset();
    close_pass();
    source_->shard(rank, ranks);
  }

 private:
  void begin_pass(int64_t pass) override {
    feeder_.reset();
    start_ = {pass, 0};
  }

  void skip(int64_t batches) override { start_.batch = batches; }

  bool fetch(Batch& batch) override {
    if (!feeder_) {
      source_->seek(start_);
      size_ = source_->size();
      feeder_.emplace([source = source_](Batch& next) { return source->next(next); }, options_.device, options_.depth);
    }
    return feeder_->next(batch);
  }

  detail::Ref<Source> source_;
  PrefetchOptions options_;
  std::pair<int, int> share_{0, 1};
  Position start_;
  std::optional<int64_t> size_;
  std::optional<detail::Feeder> feeder_;
};

}  // namespace kindling
