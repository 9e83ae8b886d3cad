#include "scripted_server.h"

#include <absl/strings/str_cat.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "sandbox/error.h"
#include "sandbox/ports.h"
#include "sandbox/temp_directory.h"

namespace allot::kube {
namespace {

bool waitForInput(const std::stop_token& stop, int socket) {
  pollfd input{.fd = socket, .events = POLLIN};
  while (!stop.stop_requested())
    if (::poll(&input, 1, 5) > 0) return true;
  return false;
}

bool isCompleteRequest(const std::string& request) {
  constexpr std::string_view kLength = "Content-Length: ";
  const size_t end = request.find("\r\n\r\n");
  const size_t length = request.find(kLength);
  if (end == std::string::npos) return false;
  return length == std::string::npos || request.size() >= end + 4 + std::stoul(request.substr(length + kLength.size()));
}

}  // namespace

ScriptedResponse makeResponse(int status, const std::string& body, const std::string& headers) {
  return {{absl::StrCat("HTTP/1.1 ", status, " X\r\n", headers, "Content-Length: ", body.size(), "\r\n\r\n", body)}};
}

ScriptedResponse makeChunkedResponse(const std::vector<std::string>& segments) {
  ScriptedResponse result{{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"}};
  for (const auto& segment : segments)
    result.segments.push_back(absl::StrCat(absl::Hex(segment.size()), "\r\n", segment, "\r\n"));
  result.segments.emplace_back("0\r\n\r\n");
  return result;
}

ScriptedServer::ScriptedServer(std::vector<ScriptedResponse> script)
    : script_(std::move(script)),
      port_(sandbox::allocatePort()),
      listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{AF_INET, htons(static_cast<uint16_t>(port_)), {htonl(INADDR_LOOPBACK)}};
  if (::bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener_, 8) != 0)
    throw sandbox::Error("cannot listen on " + sandbox::formatLoopbackAddress(port_));
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (waitForInput(stop, listener_)) {
      const int client = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
      ++acceptedCount_;
      serveClient(stop, client);
      ::close(client);
      ++closedCount_;
    }
  });
}

ScriptedServer::~ScriptedServer() {
  thread_ = {};
  ::close(listener_);
}

void ScriptedServer::serveClient(const std::stop_token& stop, int client) {
  std::string request;
  std::array<char, 4096> buffer{};
  while (waitForInput(stop, client)) {
    const ssize_t count = ::read(client, buffer.data(), buffer.size());
    if (count <= 0) return;
    if (!isCompleteRequest(request.append(buffer.data(), static_cast<size_t>(count)))) continue;
    const size_t index = getRequests().size();
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(std::exchange(request, {}));
    }
    if (index >= script_.size()) continue;
    for (const auto& segment : script_[index].segments) {
      ::send(client, segment.data(), segment.size(), MSG_NOSIGNAL);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    if (script_[index].closesConnection) return;
  }
}

std::string ScriptedServer::getUrl(const std::string& scheme) const {
  return scheme + "://" + sandbox::formatLoopbackAddress(port_);
}

std::shared_ptr<Connection> ScriptedServer::makeConnection(const std::string& scheme) const {
  const sandbox::TempDirectory scratch;
  const auto config = absl::StrCat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n",
                                   "users: [{name: u, user: {token: secret}}]\n",
                                   "clusters: [{name: k, cluster: {server: '", getUrl(scheme), "'}}]");
  return connect({.kubeconfig = scratch.write("config", config)}).value();
}

std::vector<std::string> ScriptedServer::getRequests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

}  // namespace allot::kube
