#include "bench/replay_server.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <httplib.h>

#include <nlohmann/json.hpp>

#include "kube/client/certificate.h"
#include "sandbox/ports.h"

namespace allot::bench {
namespace {

using nlohmann::json;

constexpr const char* kJson = "application/json";

struct Collection {
  std::vector<std::string> objects;
  absl::flat_hash_map<std::string, size_t> indexByName;
  std::string events;  // that the watch has yet to send
  int watches = 0;
  int patches = 0;
};

}  // namespace

struct ReplayServer::State {
  void list(const Collection& collection, const httplib::Request& request, httplib::Response& response) const {
    const size_t first = request.has_param("continue") ? std::stoul(request.get_param_value("continue")) : 0;
    const size_t end = std::min(collection.objects.size(), first + std::stoul(request.get_param_value("limit")));
    std::string body = absl::StrCat(R"({"metadata":{"resourceVersion":")", version, R"(","continue":")",
                                    end < collection.objects.size() ? absl::StrCat(end) : "", R"("},"items":[)");
    if (first < end) body.reserve(2 * (end - first) * collection.objects[first].size());
    for (size_t i = first; i < end; ++i) body.append(i == first ? "" : ",").append(collection.objects[i]);
    body.append("]}");
    response.set_content(std::move(body), kJson);
  }

  void watch(Collection& collection, httplib::Response& response) {
    collection.events.clear();
    response.set_chunked_content_provider(
        kJson, [this, &collection, number = ++collection.watches](size_t, httplib::DataSink& sink) {
          std::unique_lock lock(mutex);
          changed.wait(lock, [&] { return stopping || number != collection.watches || !collection.events.empty(); });
          if (stopping || number != collection.watches) return false;
          const std::string events = std::exchange(collection.events, {});
          lock.unlock();
          return sink.write(events.data(), events.size());
        });
  }

  void sendWatchEvent(Collection& collection, std::string_view type, std::string_view object) {
    absl::StrAppend(&collection.events, R"({"type":")", type, R"(","object":)", object, "}\n");
    changed.notify_all();
  }

  std::string patch(Collection& collection, const std::string& name, const json& change) {
    const auto entry = collection.indexByName.find(name);
    if (entry == collection.indexByName.end()) return "{}";
    json object = json::parse(collection.objects[entry->second]);
    change.is_array() ? object.patch_inplace(change) : object.merge_patch(change);
    object["metadata"]["resourceVersion"] = absl::StrCat(++version);
    sendWatchEvent(collection, "MODIFIED", collection.objects[entry->second] = object.dump());
    return collection.objects[entry->second];
  }

  const kube::KeyPair identity = kube::makeSelfSignedCertificate({"127.0.0.1"}, std::chrono::hours(24)).value();
  const int port = sandbox::allocatePort();
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, Collection> collections;
  uint64_t version = 1000;
  bool stopping = false;
  httplib::SSLServer server{httplib::SSLServer::PemMemory{identity.certificatePem.c_str(),
                                                          identity.certificatePem.size(), identity.keyPem.c_str(),
                                                          identity.keyPem.size()}};
  std::jthread thread;
};

ReplayServer::ReplayServer() : state_(std::make_unique<State>()) {
  State& state = *state_;
  httplib::Server& server = state.server;
  server.new_task_queue = [] { return new httplib::ThreadPool(96); };
  server.set_tcp_nodelay(true).set_keep_alive_max_count(SIZE_MAX).set_keep_alive_timeout(60).set_write_timeout(60);
  server.Get(".*/([a-z]+)", [&state](const httplib::Request& request, httplib::Response& response) {
    const std::scoped_lock lock(state.mutex);
    Collection& collection = state.collections[request.matches[1]];
    request.has_param("watch") ? state.watch(collection, response) : state.list(collection, request, response);
  });
  server.Patch(".*?/([a-z]+)/([^/]+)(/status)?",
               [&state](const httplib::Request& request, httplib::Response& response) {
                 const json change = json::parse(request.body);
                 const std::scoped_lock lock(state.mutex);
                 Collection& collection = state.collections[request.matches[1]];
                 ++collection.patches;
                 response.set_content(state.patch(collection, request.matches[2], change), kJson);
               });
  server.Post(".*", [](const httplib::Request&, httplib::Response& response) { response.set_content("{}", kJson); });
  if (!server.bind_to_port("127.0.0.1", state.port)) throw std::runtime_error("the replay server cannot listen");
  state.thread = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

ReplayServer::~ReplayServer() {
  state_->server.stop();
  const std::scoped_lock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
}

void ReplayServer::load(const std::string& plural, std::vector<Object> objects) {
  const std::scoped_lock lock(state_->mutex);
  Collection& collection = state_->collections[plural];
  for (Object& object : objects) {
    collection.indexByName[object.name] = collection.objects.size();
    collection.objects.push_back(std::move(object.json));
  }
}

void ReplayServer::sendWatchEvent(const std::string& plural, std::string_view type, std::string_view json) {
  const std::scoped_lock lock(state_->mutex);
  state_->sendWatchEvent(state_->collections[plural], type, json);
}

void ReplayServer::applyMergePatch(const std::string& plural, const std::string& name, const std::string& patch) {
  const std::scoped_lock lock(state_->mutex);
  state_->patch(state_->collections[plural], name, json::parse(patch));
}

void ReplayServer::expireWatches() {
  const std::scoped_lock lock(state_->mutex);
  for (auto& [plural, collection] : state_->collections) {
    state_->sendWatchEvent(collection, "ERROR", R"({"code":410,"message":"too old resource version"})");
  }
}

int ReplayServer::getWatchCount(const std::string& plural) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->collections[plural].watches;
}

int ReplayServer::getPatchCount(const std::string& plural) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->collections[plural].patches;
}

std::string ReplayServer::getUrl() const { return "https://" + sandbox::formatLoopbackAddress(state_->port); }

const std::string& ReplayServer::getCertificatePem() const { return state_->identity.certificatePem; }

const std::string& ReplayServer::getKeyPem() const { return state_->identity.keyPem; }

}  // namespace allot::bench
