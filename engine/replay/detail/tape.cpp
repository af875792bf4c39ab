#include <kindling/engine/replay/detail/tape.hpp>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>

namespace kindling::detail {
namespace {

size_t hash_of(const c10::StorageImpl& storage) {
  return std::hash<std::string_view>()({static_cast<const char*>(storage.data()), storage.nbytes()});
}

template <class Plain>
void append_bytes(std::string& digest, const Plain& value) {
  digest.append(reinterpret_cast<const char*>(&value), sizeof value);
}

at::Tensor tensor_on(c10::Storage storage, caffe2::TypeMeta dtype) {
  const c10::InferenceMode ordinary(false);
  return at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
                                                  dtype);
}

at::Tensor bytes_of(const c10::Storage& storage) {
  at::Tensor bytes = tensor_on(storage, caffe2::TypeMeta::Make<uint8_t>());
  bytes.unsafeGetTensorImpl()->set_sizes_contiguous({static_cast<int64_t>(storage.nbytes())});
  return bytes;
}

bool is_constant(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number() || tensor._is_zerotensor() || tensor.is_meta();
}

at::Generator generator_of(const KernelCall& call) {
  const auto given = std::ranges::find_if(call.arguments, &c10::IValue::isGenerator);
  return given != call.arguments.end() ? given->toGenerator() : at::detail::getDefaultCPUGenerator();
}

size_t state_of(const at::Generator& generator) {
  return hash_of(*generator.get_state().storage().unsafeGetStorageImpl());
}

class TapeRecorder final : public KernelWatcher {
 public:
  void record(const std::function<void()>& work) {
    watch([&] { tape_.trace.add_interludes_of(work, [this] { tape_.pauses.push_back(tape_.calls.size()); }); });
  }

  Tape finish() && {
    for (size_t index = 0; index < made_.size(); ++index) {
      c10::Storage real(made_[index].real.lock());
      if (!real || tape_.trace.obstacle) continue;
      check_unchanged(made_[index], *real.unsafeGetStorageImpl(), "its output");
      tape_.buffers[index].survivor = std::move(real);
    }
    return std::move(tape_);
  }

 private:
  /// What is known about the real storage behind a buffer.
  struct Made {
    /// While this is held, no other storage gets the same address.
    c10::weak_intrusive_ptr<c10::StorageImpl> real;
    size_t index;
    /// Of its contents, which only operators may change.
    size_t hash;
    bool is_uninitialized;
  };

  void refuse(const std::string& reason) { tape_.trace.obstacle = tape_.trace.obstacle.value_or(reason); }

  void host_work_announced(const char* what) override { refuse(what); }

  Made* find_made(const at::Tensor& tensor) {
    const auto found = indices_.find(tensor.storage().unsafeGetStorageImpl());
    return found != indices_.end() ? &made_[found->second] : nullptr;
  }

  void require_dense_on_cpu(const at::Tensor& tensor) {
    if (!tensor.defined() || is_constant(tensor)) return;
    if (!tensor.is_cpu()) refuse(c10::str(outermost_name(), " uses a tensor on ", tensor.device()));
    if (tensor.layout() != at::kStrided || tensor.is_quantized() || tensor.is_nested())
      refuse(outermost_name() + " uses a tensor that is not dense, such as a sparse gradient");
  }

  void kernel_started(const KernelCall& call) override {
    if (const auto reason = call.op->obstacle(call.arguments)) refuse(outermost_name() + " " + *reason);
    if (call.op->kind == OperatorFacts::Kind::allocation) return;
    for_each_tensor(call.arguments, [&](const at::Tensor& tensor) {
      require_dense_on_cpu(tensor);
      if (tape_.trace.obstacle || is_constant(tensor)) return;
      if (Made* made = find_made(tensor))
        check_unchanged(*made, *tensor.storage().unsafeGetStorageImpl(), outermost_name());
    });
    if (call.op->is_random) random_state_ = state_of(generator_of(call));
  }

  // at::tensor fills fresh memory through a pointer. Such values become constants, which later traces must repeat.
  void check_unchanged(Made& made, const c10::StorageImpl& real, const std::string& reader) {
    const size_t hash = hash_of(real);
    const bool was_uninitialized = std::exchange(made.is_uninitialized, false);
    if (std::exchange(made.hash, hash) == hash) return;
    if (!was_uninitialized) return refuse("it writes through a pointer to a tensor that goes to " + reader);
    const at::Tensor values = at::detail::empty_cpu({static_cast<int64_t>(real.nbytes())}, at::kByte);
    std::memcpy(values.data_ptr(), real.data(), real.nbytes());
    const c10::Storage& stand_in = tape_.buffers[made.index].stand_in;
    stand_in.set_nbytes(real.nbytes());
    tape_.calls.push_back({&OperatorFacts::of({"aten::copy_", ""}), {bytes_of(stand_in), values, false}});
    tape_.trace.calls.push_back({reader, std::to_string(hash)});
  }

  void kernel_ended(KernelCall call) override {
    for (const at::Tensor& result : call.results) require_dense_on_cpu(result);
    if (tape_.trace.obstacle) return;
    const bool is_allocation = call.op->kind == OperatorFacts::Kind::allocation;
    bool has_effect = call.op->handle.schema().is_mutable() || call.results.empty();
    for (at::Tensor& result : call.results) {
      if (result.defined() && !is_constant(result) && !find_made(result) && !is_argument(result, call)) {
        add_buffer(result.storage(), is_allocation);
        has_effect = true;
      } else {
        result.reset();
      }
    }
    if (has_effect && !is_allocation) add_call(std::move(call));
  }

  static bool is_argument(const at::Tensor& result, const KernelCall& call) {
    bool is_found = false;
    for_each_tensor(call.arguments, [&](const at::Tensor& each) {
      is_found = is_found || (each.has_storage() && each.is_alias_of(result));
    });
    return is_found;
  }

  void add_buffer(const c10::Storage& real, bool is_uninitialized) {
    // A pattern makes the hash the same in every step, and shows a write of zeros too.
    if (is_uninitialized && real.nbytes() > 0) std::memset(real.mutable_data(), 0xA5, real.nbytes());
    indices_.emplace(real.unsafeGetStorageImpl(), made_.size());
    made_.push_back({real.getWeakStorageImpl(), made_.size(), hash_of(*real.unsafeGetStorageImpl()), is_uninitialized});
    tape_.buffers.push_back({c10::Storage(c10::Storage::use_byte_size_t(), real.nbytes(),
                                          c10::DataPtr(nullptr, at::kCPU), c10::GetCPUAllocator(), true)});
  }

  void add_call(KernelCall call) {
    std::string digest = call.op->name;
    append_bytes(digest, std::array{call.has_grad_mode, call.has_own_kernels});
    append_bytes(digest, call.autocast.value_or(at::ScalarType::Undefined));
    if (call.op->is_random) {
      const at::Generator generator = generator_of(call);
      append_bytes(digest, generator.current_seed());
      if (state_of(generator) != random_state_) tape_.random_states.insert(random_state_);
    }
    if (call.op->writes_arguments) {
      for_each_tensor(call.arguments, [&](const at::Tensor& tensor) {
        Made* made = is_constant(tensor) ? nullptr : find_made(tensor);
        if (made != nullptr) made->hash = hash_of(*tensor.storage().unsafeGetStorageImpl());
      });
    }
    for (c10::IValue& argument : call.arguments) argument = stand_in_for(argument, digest);
    for (at::Tensor& result : call.results) result = stand_in_for(result, digest);
    tape_.trace.calls.push_back({outermost_name(), std::move(digest)});
    tape_.calls.push_back(std::move(call));
  }

  // These two also add to `digest` all that a replay freezes of the value.
  c10::IValue stand_in_for(const c10::IValue& value, std::string& digest) {
    digest += ',';
    if (value.isTensor()) return stand_in_for(value.toTensor(), digest);
    if (value.isList()) {
      c10::impl::GenericList list(value.toList().elementType());
      for (const c10::IValue& element : value.toListRef()) list.push_back(stand_in_for(element, digest));
      return list;
    }
    if (value.isDouble()) {
      append_bytes(digest, value.toDouble());
    } else if (value.isInt()) {
      append_bytes(digest, value.toInt());
    } else if (!value.isNone() && !value.isGenerator()) {
      digest += c10::str(value);
    }
    return value;
  }

  at::Tensor stand_in_for(const at::Tensor& tensor, std::string& digest) {
    if (!tensor.defined()) return tensor;
    append_bytes(digest, std::array{static_cast<int64_t>(tensor.scalar_type()), tensor.storage_offset()});
    for (int64_t dim = 0; dim < tensor.dim(); ++dim)
      append_bytes(digest, std::array{tensor.size(dim), tensor.stride(dim)});
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
      digest.append(static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes());
    if (is_constant(tensor)) return tensor;

    c10::Storage storage = tensor.storage();
    if (const Made* made = find_made(tensor)) {
      append_bytes(digest, made->index);
      storage = tape_.buffers[made->index].stand_in;
      storage.set_nbytes(std::max(storage.nbytes(), tensor.storage().nbytes()));
    } else {
      append_bytes(digest, static_cast<const void*>(storage.unsafeGetStorageImpl()));
      tape_.trace.held.push_back(storage);
    }
    at::Tensor stand_in = tensor_on(std::move(storage), tensor.dtype());
    c10::TensorImpl& impl = *stand_in.unsafeGetTensorImpl();
    impl.set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
    impl._set_conj(tensor.is_conj());
    impl._set_neg(tensor.is_neg());
    if (tensor.requires_grad()) impl.set_requires_grad(true);  // Some kernels choose their algorithm by it.
    return stand_in;
  }

  Tape tape_;
  /// In the order of the tape's buffers.
  std::vector<Made> made_;
  std::unordered_map<const c10::StorageImpl*, size_t> indices_;
  size_t random_state_ = 0;
};

}  // namespace

Tape Tape::of(const std::function<void()>& work) {
  TapeRecorder recorder;
  recorder.record(work);
  const at::DisableRecordFunctionGuard unwatched;
  return std::move(recorder).finish();
}

}  // namespace kindling::detail
