#include <kindling/engine/data/detail/feeder.hpp>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include <ATen/ops/index_select.h>
#include <c10/core/StreamGuard.h>

#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/device/detail/backend.hpp>
#include <kindling/engine/device/detail/streams.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling::detail {
namespace {

// "cuda" is the calling thread's current GPU.
at::Device with_index(at::Device device) {
  return device.is_cpu() || device.has_index() ? device : c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

// LibTorch hands out the streams of a pool in turn, so a new one for each pass would soon be NCCL's or a graph's. Those
// take theirs from the pool of normal priority.
c10::Stream copy_stream(at::Device device) {
  static std::mutex mutex;
  static std::map<c10::DeviceIndex, c10::Stream> streams;
  const std::scoped_lock lock(mutex);
  if (!streams.contains(device.index())) {
    const c10::impl::VirtualGuardImpl generic(device.type());
    streams.emplace(device.index(), generic.getStreamFromGlobalPool(device, /*isHighPriority=*/true));
  }
  return streams.at(device.index());
}

}  // namespace

class Feeder::Pipeline {
 public:
  Pipeline(std::function<bool(Batch&)> produce, at::Device device, size_t depth)
      : produce_(std::move(produce)), device_(with_index(device)), depth_(depth), thread_([this] { work(); }) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  bool next(Batch& batch) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty(); });
    if (ready_.front().is_end) return false;
    Item item = std::move(ready_.front());
    ready_.pop_front();
    lock.unlock();
    changed_.notify_all();
    if (item.failure) std::rethrow_exception(item.failure);
    if (item.arrived) {
      const c10::Stream consumer = current_stream(device_);
      item.arrived->block(consumer);
      // Or else the allocator would hand this memory to the next upload while the step still reads it.
      const c10::impl::VirtualGuardImpl generic(device_.type());
      for (const at::Tensor& tensor : item.uploads)
        generic.recordDataPtrOnStream(tensor.storage().data_ptr(), consumer);
    }
    batch = std::move(item.batch);
    return true;
  }

 private:
  struct Item {
    Batch batch;
    std::vector<at::Tensor> uploads;
    std::optional<c10::Event> arrived;
    std::exception_ptr failure;
    bool is_end = false;
  };

  void work() {
    for (bool is_end = false; !is_end;) {
      {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return stopping_ || ready_.size() < depth_; });
        if (stopping_) return;
      }
      Item item;
      try {
        const std::shared_lock not_while_capturing(capture_mutex());
        // A new thread begins on GPU 0, and would open a context there.
        if (!device_.is_cpu()) c10::impl::VirtualGuardImpl(device_.type()).setDevice(device_);
        is_end = item.is_end = !produce_(item.batch);
        if (!is_end) send(item);
      } catch (...) {
        item.failure = std::current_exception();
      }
      const std::scoped_lock lock(mutex_);
      ready_.push_back(std::move(item));
      changed_.notify_all();
    }
  }

  static bool touches_device(const Batch& batch) {
    if (const Pass* pass = pass_of(batch)) return !pass->order.is_cpu();
    return std::ranges::any_of(batch, [](const Field& field) { return !field.number && !field.tensor.is_cpu(); });
  }

  void send(Item& item) {
    if (device_.is_cpu()) {
      static_cast<void>(item.batch.begin());  // Gathers it here, and not in the step.
      return;
    }
    if (!stream_) stream_ = copy_stream(device_);
    // Whatever is on the device already may still be in the making, on the stream that this thread began with.
    if (touches_device(item.batch)) mark(current_stream(device_)).block(*stream_);
    const c10::StreamGuard on_copy_stream(*stream_);
    const auto sent = [&](const at::Tensor& tensor) { return item.uploads.emplace_back(upload(tensor, device_)); };
    if (const Pass* from = pass_of(item.batch); from != nullptr && from->order.is_cpu()) {
      // A loader's rows travel in their compact dtype, and are decoded and transformed on the device.
      const at::Tensor indices = item.batch.indices();
      const auto pass = std::make_shared<Pass>(Dataset(), sent(indices));
      pass->transform = from->transform;
      pass->key = from->key;
      pass->is_gathered = true;
      for (Column column : from->data) {
        std::vector<int64_t> shape = column.shape();
        shape[0] = indices.size(0);
        at::Tensor pinned = pinned_empty(shape, column.values.scalar_type());
        column.values = sent(column.ragged ? pinned.copy_(column.gather(indices))
                                           : at::index_select_out(pinned, column.values, 0, column.locate(indices)));
        column.subset.reset();
        column.ragged.reset();
        pass->data.add(std::move(column));
      }
      item.batch = Batch(Rows{pass, 0, indices.size(0)});
    } else {
      for (const Field& field : std::vector(item.batch.begin(), item.batch.end())) {
        if (!field.number) item.batch.set({field.name, sent(field.tensor)});
      }
    }
    item.arrived = mark(*stream_);
  }

  std::function<bool(Batch&)> produce_;
  at::Device device_;
  size_t depth_;
  std::optional<c10::Stream> stream_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> ready_;
  bool stopping_ = false;
  std::thread thread_;
};

Feeder::Feeder(std::function<bool(Batch&)> produce, at::Device device, int64_t depth)
    : pipeline_(std::make_unique<Pipeline>(std::move(produce), device, depth)) {}
Feeder::Feeder(Feeder&&) noexcept = default;
Feeder& Feeder::operator=(Feeder&&) noexcept = default;
Feeder::~Feeder() = default;

bool Feeder::next(Batch& batch) { return pipeline_->next(batch); }

}  // namespace kindling::detail
