// Some packages of LibTorch have none of Gloo's headers, though ProcessGroupGloo.hpp includes five. That class holds
// Gloo's objects only by pointer, so these declarations are enough to make one.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace gloo {

// An inline function that we never call names this member.
class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer;
}  // namespace transport

namespace rendezvous {
// The base of a class that we never make.
class Store {
 public:
  virtual ~Store() = default;
  virtual void set(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
