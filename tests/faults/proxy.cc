#include "proxy.h"

#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "sandbox/ports.h"

namespace allot::sandbox {
namespace {

using nlohmann::json;

// The text between `before` and `after`. Empty if `before` is missing.
std::string extractBetween(std::string_view text, std::string_view before, std::string_view after) {
  const size_t offset = text.find(before);
  if (offset == std::string_view::npos) return "";
  text.remove_prefix(offset + before.size());
  return std::string(text.substr(0, text.find(after)));
}

std::optional<kube::HttpRequest> readRequest(Socket& client) {
  constexpr std::string_view kEndOfHead = "\r\n\r\n";
  std::string text;
  for (std::string chunk; !(chunk = client.receive()).empty();) {
    const size_t end = text.append(chunk).find(kEndOfHead);
    if (end == std::string::npos) continue;
    const std::string_view head = std::string_view(text).substr(0, end);
    kube::HttpRequest request{extractBetween(head, "", " "), extractBetween(head, " ", " ")};
    request.body = text.substr(end + kEndOfHead.size());
    if (request.body.size() < std::stoul("0" + extractBetween(head, "Content-Length: ", "\r"))) continue;
    if (request.method != "GET")
      request.headers.emplace_back("Content-Type", extractBetween(head, "Content-Type: ", "\r"));
    return request;
  }
  return std::nullopt;
}

std::string formatResponse(int status, std::string_view body, const std::string& retryAfter = "") {
  return absl::StrCat("HTTP/1.1 ", status, " X\r\n", retryAfter.empty() ? "" : "Retry-After: " + retryAfter + "\r\n",
                      "Content-Length: ", body.size(), "\r\n\r\n", body);
}

}  // namespace

Proxy::Proxy(const ControlPlane& controlPlane)
    : serverUrl_(controlPlane.getUrl()),
      serverOptions_{{.caPem = readText(controlPlane.getTempDirectory().getPath("serving.crt"))},
                     std::chrono::minutes(10)},
      token_(json::parse(readText(controlPlane.getKubeconfigPath("allot"))).at("/users/0/user/token"_json_pointer)),
      listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const int port = allocatePort();
  const sockaddr_in address = makeLoopbackAddress(port);
  if (::bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener_, SOMAXCONN) != 0)
    throw Error("cannot listen on " + formatLoopbackAddress(port));
  kubeconfig_ = controlPlane.writeKubeconfig(
      "proxy", json::object(),
      {{"server", "http://" + formatLoopbackAddress(port)}, {"certificate-authority", nullptr}});
  acceptor_ = std::jthread([this] {
    for (int accepted = 0; (accepted = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      const std::scoped_lock lock(mutex_);
      Client& client = clients_.emplace_back(accepted);
      client.thread = std::jthread([this, &client](const std::stop_token& stop) { serve(stop, client); });
    }
  });
}

Proxy::~Proxy() {
  ::shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  ::close(listener_);
  for (const Client& client : clients_) client.socket.shutdown();
}

void Proxy::setFaultRule(FaultRule rule) {
  const std::scoped_lock lock(mutex_);
  rule_ = std::move(rule);
}

void Proxy::closeWatches() {
  const std::scoped_lock lock(mutex_);
  for (const Client& client : clients_) {
    if (client.watching) client.socket.shutdown();
  }
}

void Proxy::release() {
  const std::scoped_lock lock(mutex_);
  ++releaseCount_;
  released_.notify_all();
}

int Proxy::getInjectedCount(Fault fault) {
  const std::scoped_lock lock(mutex_);
  return injectedCounts_[fault];
}

void Proxy::injectFault(Fault fault, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  ++injectedCounts_[fault];
  if (fault == Fault::LateReply || fault == Fault::LateRequest)
    released_.wait(lock, stop, [this, before = releaseCount_] { return releaseCount_ > before; });
}

void Proxy::serve(const std::stop_token& stop, Client& client) {
  kube::HttpClient server(serverUrl_, serverOptions_);
  while (std::optional<kube::HttpRequest> request = readRequest(client.socket)) {
    std::unique_lock lock(mutex_);
    const Fault fault = rule_ ? rule_(*request) : Fault::None;
    client.watching = isWatch(*request);
    lock.unlock();
    request->stop = stop;
    request->headers.emplace_back("Accept", "application/json");
    request->headers.emplace_back("Authorization", "Bearer " + token_);
    if (!forwardRequest(*std::move(request), fault, client.socket, server)) break;
  }
  client.socket.shutdown();
}

bool Proxy::forwardRequest(kube::HttpRequest request, Fault fault, Socket& client, kube::HttpClient& server) {
  const std::stop_token stop = request.stop;
  if (fault == Fault::LateRequest) client.shutdown();
  if (fault != Fault::LateReply) injectFault(fault, stop);
  if (fault == Fault::Throttled) return client.send(formatResponse(429, "too many requests", "1"));
  if (fault == Fault::ServerError) return client.send(formatResponse(500, "internal error"));
  if (fault == Fault::LostRequest) return false;
  if (fault == Fault::Expired) {
    const std::string version = "resourceVersion=" + extractBetween(request.path, "resourceVersion=", "&");
    request.path.replace(request.path.find(version), version.size(), "resourceVersion=1");
  }

  bool streaming = false;
  if (isWatch(request)) {
    request.receiver = [&](std::string_view chunk) {
      if (fault == Fault::LostReply || fault == Fault::ErrorAfterSuccess) return false;
      const char* head = std::exchange(streaming, true) ? "" : "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
      return client.send(absl::StrCat(head, absl::Hex(chunk.size()), "\r\n", chunk, "\r\n"));
    };
  }
  const kube::HttpResult response = server.send(request);
  if (fault == Fault::LateReply) injectFault(fault, stop);
  if (!response || fault == Fault::LostReply) return false;
  if (streaming) return client.send("0\r\n\r\n");
  if (fault == Fault::ErrorAfterSuccess) return client.send(formatResponse(500, "internal error"));
  return client.send(formatResponse(response->status, response->body, response->retryAfter));
}

}  // namespace allot::sandbox
