#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <typeinfo>

#include <c10/util/Type.h>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/output.hpp>

// Brings the shapes that users' steps and handlers come in to the one that the engine calls.
namespace kindling {
class Engine;
}

namespace kindling::detail {

template <class Function, class... Arguments>
void call_for_output(Output& output, Function& function, Arguments&... arguments) {
  if constexpr (std::is_void_v<std::invoke_result_t<Function&, Arguments&...>>) {
    function(arguments...);
    output.clear();
  } else {
    output = function(arguments...);
  }
}

/// For a step that can be called with or without its engine, and does better with it.
template <class Step>
inline constexpr bool prefers_engine = false;

template <class Step>
void call_step(Step& step, Engine& engine, const Batch& batch, Output& output) {
  if constexpr (std::invocable<Step&, const Batch&> && !prefers_engine<Step>) {
    call_for_output(output, step, batch);
  } else if constexpr (std::invocable<Step&, Engine&, const Batch&>) {
    call_for_output(output, step, engine, batch);
  } else if constexpr (std::invocable<Step&, const Batch&, Engine&>) {
    call_for_output(output, step, batch, engine);
  } else if constexpr (std::invocable<Step&, Engine&>) {
    call_for_output(output, step, engine);
  } else {
    static_assert(std::invocable<Step&>, "a step takes (const Batch&), (Engine&, const Batch&), (Engine&) or nothing");
    call_for_output(output, step);
  }
}

template <class Function>
std::function<void(Engine&)> as_handler(Function function) {
  if constexpr (!std::copy_constructible<Function>) {
    return as_handler([shared = std::make_shared<Function>(std::move(function))](Engine& engine) {
      as_handler(std::ref(*shared))(engine);
    });
  } else if constexpr (std::invocable<Function&, Engine&>) {
    return function;
  } else {
    static_assert(std::invocable<Function&>, "a handler takes (Engine&) or nothing");
    return [call = std::move(function)](Engine&) mutable { call(); };
  }
}

template <class T>
concept HasStaticName = requires { std::string(std::string_view(*&T::name)); };

/// The name of an attached object in diagnostics and in saved state: its static `name`, or else its type's.
template <class T>
std::string attachment_name() {
  if constexpr (HasStaticName<T>) {
    return std::string(T::name);
  } else {
    return c10::demangle(typeid(T).name());
  }
}

}  // namespace kindling::detail
