#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/common.hpp"

namespace test {

/// Answers HTTP requests on a free port of 127.0.0.1, one connection at a time.
class LoopbackServer {
 public:
  /// `answer` takes the request, head and body, and returns the bytes to send.
  explicit LoopbackServer(std::function<std::string(const std::string&)> answer)
      : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    REQUIRE(bind(socket_, reinterpret_cast<sockaddr*>(&address), size) == 0);
    REQUIRE(listen(socket_, 8) == 0);
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
    url = c10::str("http://127.0.0.1:", ntohs(address.sin_port), '/');
    thread_ = std::thread([this, respond = std::move(answer)] { serve(respond); });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  static std::string ok(const std::string& body) { return reply_with(200, body); }
  static std::string reply_with(int status, const std::string& body) {
    return c10::str("HTTP/1.1 ", status, " Status\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n\r\n",
                    body);
  }

  std::string url;

 private:
  void serve(const std::function<std::string(const std::string&)>& respond) const {
    for (int peer = 0; (peer = accept(socket_, nullptr, nullptr)) >= 0; close(peer)) {
      std::string head;
      for (char letter = 0; !head.ends_with("\r\n\r\n") && read(peer, &letter, 1) == 1;) head += letter;
      const size_t length_at = head.find("Content-Length: ");
      std::string body(length_at == std::string::npos ? 0 : std::stoul(head.substr(length_at + 16)), '\0');
      if (!body.empty() && recv(peer, body.data(), body.size(), MSG_WAITALL) != std::ssize(body)) continue;
      const std::string reply = respond(head + body);
      send(peer, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  int socket_;
  std::thread thread_;
};

}  // namespace test
