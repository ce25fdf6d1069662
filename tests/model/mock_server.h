#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace circuitsweep::testing {

struct MockRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;
};

struct MockReply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  std::size_t cut_after = std::string::npos;  // the connection closes after this much of the body
  bool silent = false;                        // nothing is sent, until the client gives up
};

// An HTTP server on a free loopback port, which answers one request a connection.
class MockServer {
 public:
  using Handler = std::function<MockReply(const MockRequest&)>;

  explicit MockServer(Handler handler)
      : handler_(std::move(handler)), socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_, generic, length) != 0 || ::listen(socket_, 8) != 0 ||
        ::getsockname(socket_, generic, &length) != 0)
      throw std::runtime_error("cannot listen on loopback");
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int client = 0; (client = ::accept(socket_, nullptr, nullptr)) >= 0; ::close(client))
        serve(client);
    });
  }
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer() {
    ::shutdown(socket_, SHUT_RDWR);
    thread_.join();
    ::close(socket_);
  }

  const std::string& url() const { return url_; }

  void set_handler(Handler handler) {
    const std::scoped_lock lock(mutex_);
    handler_ = std::move(handler);
  }

  std::vector<MockRequest> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  static std::string receive_until(int client, std::string_view end) {
    std::string text;
    std::array<char, 4096> chunk{};
    for (ssize_t count = 0;
         !text.ends_with(end) && (count = ::recv(client, chunk.data(), chunk.size(), 0)) > 0;)
      text.append(chunk.data(), count);
    return text;
  }

  static MockRequest receive(int client) {
    std::istringstream lines(receive_until(client, "\r\n\r\n"));
    MockRequest request;
    std::string value;
    std::getline(lines >> request.method >> request.path, value);
    for (std::string name; std::getline(lines >> name >> std::ws, value, '\r');)
      request.headers[name.substr(0, name.size() - 1)] = value;
    return request;
  }

  MockReply answer(const MockRequest& request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    return handler_(request);
  }

  void serve(int client) {
    const MockRequest request = receive(client);
    const MockReply reply = answer(request);
    if (reply.silent) {
      receive_until(client, "the client hangs up");
      return;
    }
    std::ostringstream text;
    text << "HTTP/1.1 " << reply.status << " -\r\nConnection: close\r\nContent-Length: " << reply.body.size();
    for (const auto& [name, value] : reply.headers) text << "\r\n" << name << ": " << value;
    text << "\r\n\r\n" << (request.method == "HEAD" ? "" : reply.body.substr(0, reply.cut_after));
    ::send(client, text.view().data(), text.view().size(), MSG_NOSIGNAL);
  }

  std::mutex mutex_;
  Handler handler_;
  std::vector<MockRequest> requests_;
  int socket_;
  std::string url_;
  std::thread thread_;
};

}  // namespace circuitsweep::testing
