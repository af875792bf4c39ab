#pragma once

#include <deque>
#include <functional>
#include <memory>

#include <kindling/apps/trainer/config/document.hpp>

namespace kindling::trainer::detail {

/// Copies of this program that each answer one request at a time. They end with it, however it ends.
class Workers {
 public:
  using Receiver = std::function<void(const Json& answer)>;

  /// The copies get these arguments, and must call `serve_if_worker`.
  Workers(size_t count, const char* const* argv);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// If its worker dies, a request goes to a new one. If that dies too, the answer has the status "crashed".
  void ask(Json request, Receiver receiver, bool is_urgent = false);
  /// Hands out the requests, with those that the receivers add, until all are answered.
  void wait_for_all();

 private:
  struct Request {
    Json content;
    Receiver receiver;
    bool has_lost_worker = false;
  };
  struct Process;

  void receive(size_t index);

  const char* const* argv_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::deque<Request> waiting_;
};

/// In one of those copies, it answers requests until there are no more, and returns true. `answer` also gets the
/// worker's number. In any other process it returns false.
bool serve_if_worker(const std::function<Json(const Json& request, int64_t worker)>& answer);

}  // namespace kindling::trainer::detail
