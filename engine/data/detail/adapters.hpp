#pragma once

#include <memory>
#include <optional>
#include <ranges>
#include <typeindex>
#include <utility>

#include <kindling/engine/data/source.hpp>

namespace kindling::detail {

/// What an element of a range, a `torch::data` loader or a function becomes:
/// - a tensor or a number is "input";
/// - a pair or tuple of two, or a stacked `torch::data::Example`, is "input" and "target";
/// - anything else is the batch's payload.
template <class Element>
Batch to_batch(Element&& element) {
  using Plain = std::remove_cvref_t<Element>;
  if constexpr (std::same_as<Plain, Batch>) {
    return std::forward<Element>(element);
  } else if constexpr (std::same_as<Plain, at::Tensor> || std::is_arithmetic_v<Plain>) {
    return Batch{Field("input", element)};
  } else if constexpr (requires { Field("", element.data), Field("", element.target); }) {
    return Batch{Field("input", element.data), Field("target", element.target)};
  } else if constexpr (requires { element.operator at::Tensor&(); }) {
    return Batch{Field("input", element.data)};
  } else if constexpr (requires {
                         // NOLINTNEXTLINE(modernize-type-traits): the _v form is a hard error.
                         requires std::tuple_size<Plain>::value == 2;
                         Field("", std::get<0>(element)), Field("", std::get<1>(element));
                       }) {
    return Batch{Field("input", std::get<0>(element)), Field("target", std::get<1>(element))};
  } else {
    Batch batch;
    if constexpr (std::ranges::sized_range<Plain>) batch.set_size(std::ranges::ssize(element));
    batch.payload = std::forward<Element>(element);
    return batch;
  }
}

template <class T>
concept TorchLoader = requires(T& loader) {
  typename T::BatchRequestType;
  loader.join();
};

/// Reads a range or a `torch::data` loader. It moves on only when the next batch is wanted, so nothing is read ahead.
template <class Range>
class RangeSource final : public Source {
 public:
  explicit RangeSource(Ref<Range> range) : range_(std::move(range)) {}

  [[nodiscard]] std::optional<int64_t> size() const override {
    if constexpr (std::ranges::sized_range<Range>) return std::ranges::ssize(*range_);
    return std::nullopt;
  }

 private:
  static auto first_of(Range& range) {
    using std::begin;
    return begin(range);
  }

  void begin_pass(int64_t /*pass*/) override {
    if constexpr (TorchLoader<Range>) {
      // A loader refuses to begin while its workers hold batches of a pass that ended early. Its one public remedy is
      // to load the whole rest of that pass.
      struct Access : Range {
        static void drop_pending(Range& loader) { (loader.*&Access::shuttle_).drain(); }
      };
      Access::drop_pending(*range_);
    }
    at_.emplace(first_of(*range_));
    consumed_ = false;
  }

  bool move_on() {
    using std::end;
    if (consumed_) ++*at_;
    consumed_ = false;  // In case the comparison throws: that is where a loader fetches its first batch.
    consumed_ = *at_ != end(*range_);
    return consumed_;
  }

  bool fetch(Batch& batch) override {
    if (!move_on()) return false;
    batch = to_batch(**at_);
    return true;
  }

  void skip(int64_t batches) override {
    if constexpr (std::ranges::forward_range<Range>) {
      std::ranges::advance(*at_, batches, std::ranges::end(*range_));
    } else {
      Source::skip(batches);
    }
  }

  Ref<Range> range_;
  std::optional<decltype(first_of(std::declval<Range&>()))> at_;
  bool consumed_ = false;
};

/// Calls a function for each batch. If it returns a `std::optional`, an empty one ends the pass.
template <class Function>
class FunctionSource final : public Source {
 public:
  explicit FunctionSource(Ref<Function> function) : function_(std::move(function)) {}

 private:
  void begin_pass(int64_t /*pass*/) override {}

  bool fetch(Batch& batch) override {
    auto element = (*function_)();
    if constexpr (requires { element.value_or(*element); }) {
      if (!element) return false;
      batch = to_batch(std::move(*element));
    } else {
      batch = to_batch(std::move(element));
    }
    return true;
  }

  Ref<Function> function_;
};

template <class T>
concept PointerToData = requires(T& pointer) {
  typename T::element_type;
  *pointer;
};

template <class Data>
std::shared_ptr<Source> adapt(Ref<Data> data) {
  if constexpr (std::invocable<Data&>) {
    return std::make_shared<FunctionSource<Data>>(std::move(data));
  } else {
    return std::make_shared<RangeSource<Data>>(std::move(data));
  }
}

/// Keeps the adapter of data that can be read only once from run to run, so that an interrupted pass goes on exactly.
class AdapterCache {
 public:
  /// A Source for `data`, which it borrows.
  template <class Data>
  Source& source_for(Data&& data) {
    using Object = std::remove_reference_t<Data>;
    if constexpr (std::derived_from<Object, Source>) {
      return data;
    } else if constexpr (PointerToData<Object>) {
      if (!data) throw InputError("the data is a null pointer");
      return source_for(*data);
    } else {
      constexpr bool resumable =
          std::invocable<Object&> || (std::is_lvalue_reference_v<Data> && !std::ranges::forward_range<Object>);
      if (!resumable || address_ != std::addressof(data) || type_ != typeid(Object)) {
        adapter_ = adapt(Ref<Object>(data, "the data"));
      }
      address_ = resumable ? std::addressof(data) : nullptr;
      type_ = typeid(Object);
      return *adapter_;
    }
  }

  /// The next run gets a new adapter.
  void forget() noexcept { address_ = nullptr; }

 private:
  std::shared_ptr<Source> adapter_;
  const void* address_ = nullptr;
  std::type_index type_ = typeid(void);
};

/// Any data that an engine runs over, as a Source. It borrows an lvalue and owns an rvalue.
template <class Data>
Ref<Source> as_source(Data&& data) {
  using Object = std::remove_reference_t<Data>;
  if constexpr (std::derived_from<Object, Source> && std::is_lvalue_reference_v<Data>) {
    return {data, "the data"};
  } else if constexpr (std::derived_from<Object, Source>) {
    return std::shared_ptr<Source>(std::make_shared<Object>(std::forward<Data>(data)));
  } else if constexpr (!PointerToData<Object>) {
    return adapt(keep(std::forward<Data>(data), "the data"));
  } else if constexpr (std::is_lvalue_reference_v<Data> && !std::copyable<std::remove_const_t<Object>>) {
    return as_source(*data);
  } else if constexpr (std::derived_from<typename Object::element_type, Source>) {
    return std::shared_ptr<Source>(std::forward<Data>(data));
  } else {
    return adapt(Ref(std::shared_ptr<typename Object::element_type>(std::forward<Data>(data))));
  }
}

}  // namespace kindling::detail
