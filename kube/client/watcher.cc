#include "kube/client/watcher.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <future>
#include <thread>

#include "kube/client/channel.h"
#include "kube/client/pause.h"

namespace allot::kube {
namespace {

using namespace std::chrono_literals;
using simdjson::SUCCESS;
using WatchResult = std::expected<void, ApiError>;

constexpr int kPageSize = 500;
constexpr size_t kMaxDepth = 10'240;
constexpr auto kInitialBackoff = 100ms;
constexpr auto kMaxBackoff = 5000ms;
constexpr int kMinWatchSeconds = 240;
constexpr int kMaxWatchSeconds = 480;

std::string_view getString(simdjson::simdjson_result<simdjson::dom::element> field) {
  std::string_view value;
  return field.get(value) == SUCCESS ? value : std::string_view();
}

// Reported like an expired version, because it too loses events, which only a relist recovers.
std::unexpected<ApiError> makeMalformedError(const char* description) {
  return std::unexpected(ApiError{410, absl::StrCat("the server sent a malformed ", description)});
}

// A server that was restored from a backup has not reached the watched resourceVersion.
bool needsRelist(const ApiError& error) {
  return error.status == 410 || error.status == 404 || error.message.contains("Too large resource version");
}

// Whoever can write a pod can nest its managedFields 10,000 deep, and one unreadable object would stop the whole watch.
simdjson::dom::parser makeDeepParser() {
  simdjson::dom::parser parser;
  if (parser.allocate(simdjson::dom::MINIMAL_DOCUMENT_CAPACITY, kMaxDepth) != SUCCESS) throw std::bad_alloc();
  return parser;
}

void callIfSet(const std::function<void()>& handler) {
  if (handler) handler();
}

}  // namespace

class Watcher::Loop {
 public:
  Loop(std::shared_ptr<Connection> connection, std::string path, Handlers handlers)
      : channel_(std::move(connection), std::chrono::seconds(kMaxWatchSeconds + 30)),
        path_(std::move(path)),
        handlers_(std::move(handlers)),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

 private:
  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto started = std::chrono::steady_clock::now();
      const bool listing = version_.empty();
      const WatchResult result = listing ? list(stop) : watch(stop);
      if (stop.stop_requested()) return;
      // Only a watch that stays open resets the backoff, so that repeated immediate failures cannot spin.
      const bool wasStable = !listing && std::chrono::steady_clock::now() - started > 1s;
      if (wasStable) backoff_ = kInitialBackoff;
      if (!result) {
        logFailure(result.error());
        if (needsRelist(result.error())) version_.clear();
      }
      if (!result || (!listing && !wasStable)) backOff(stop);
    }
  }

  WatchResult fetchPage(const std::string& path, std::string& body, const std::stop_token& stop) {
    body.clear();
    const auto receive = [&](std::string_view data) {
      body.append(data);
      return true;
    };
    const auto response = toApiResult(channel_.send({.path = path, .receiver = receive, .stop = stop}));
    body.reserve(body.size() + simdjson::SIMDJSON_PADDING);
    return response.transform([](const std::string&) {});
  }

  WatchResult list(const std::stop_token& stop) {
    const bool hasLimit = path_.contains("?limit=") || path_.contains("&limit=");
    const std::string firstPagePath = hasLimit ? path_ : withQuery(path_, absl::StrCat("limit=", kPageSize));
    simdjson::dom::parser parser =
        makeDeepParser();  // Grows to the size of a page, so it does not outlive the listing.
    std::string body;
    std::string version;
    std::future<WatchResult> nextPage =
        std::async(std::launch::deferred, [&] { return fetchPage(firstPagePath, body, stop); });
    while (nextPage.valid()) {
      if (WatchResult fetched = nextPage.get(); !fetched) return fetched;
      const auto page = parser.parse(body);
      const bool hasStarted = !version.empty();
      version = getString(page["metadata"]["resourceVersion"]);
      simdjson::dom::array items;
      const bool hasItems = page["items"].get(items) == SUCCESS;
      if (version.empty() || (!hasItems && !page["items"].is_null())) return makeMalformedError("list");
      // The parser has its own copy, so the server can send the next page while this one is processed.
      if (const std::string_view next = getString(page["metadata"]["continue"]); !next.empty()) {
        nextPage = std::async(std::launch::async, [&, path = withQuery(firstPagePath, "continue=" + urlEscape(next))] {
          return fetchPage(path, body, stop);
        });
      }
      if (!hasStarted) callIfSet(handlers_.listStarted);
      if (!hasStarted && handlers_.listedAt) handlers_.listedAt(version);
      if (hasItems && handlers_.object)
        for (const auto item : items) handlers_.object(false, item);
      callIfSet(handlers_.flush);
    }
    version_ = version;
    logRecovery();
    callIfSet(handlers_.listFinished);
    return {};
  }

  WatchResult watch(const std::stop_token& stop) {
    WatchResult result;
    std::string pending;
    const auto receive = [&](std::string_view data) {
      const size_t searchOffset = pending.size();
      pending.append(data);
      pending.reserve(pending.size() + simdjson::SIMDJSON_PADDING);
      size_t start = 0;
      for (size_t end = pending.find('\n', searchOffset); result && end != std::string::npos;
           start = end + 1, end = pending.find('\n', start)) {
        if (end > start) result = dispatchEvent(pending.data() + start, end - start);
      }
      pending.erase(0, start);
      if (std::exchange(needsFlush_, false)) callIfSet(handlers_.flush);
      return result && !stop.stop_requested();
    };
    const auto query = absl::StrCat("watch=true&allowWatchBookmarks=true&resourceVersion=", urlEscape(version_),
                                    "&timeoutSeconds=", absl::Uniform(random_, kMinWatchSeconds, kMaxWatchSeconds));
    const auto response =
        toApiResult(channel_.send({.path = withQuery(path_, query), .receiver = receive, .stop = stop}));
    if (result && !response) return std::unexpected(response.error());
    return result;
  }

  // `line` must be followed by simdjson's padding.
  WatchResult dispatchEvent(const char* line, size_t size) {
    const auto event = parser_.parse(line, size, false);
    simdjson::dom::element object;
    if (event["object"].get(object) != SUCCESS) return makeMalformedError("watch event");
    const std::string_view type = getString(event["type"]);
    if (type == "ERROR") {
      int64_t code = 0;
      if (object["code"].get(code) != SUCCESS) return makeMalformedError("error event");
      return std::unexpected(ApiError{static_cast<int>(code), std::string(getString(object["message"]))});
    }
    if (type == "ADDED" || type == "MODIFIED" || type == "DELETED") {
      if (handlers_.object) handlers_.object(type == "DELETED", object);
      needsFlush_ = true;
    }
    if (const auto version = getString(object["metadata"]["resourceVersion"]); !version.empty()) version_ = version;
    logRecovery();
    return {};
  }

  [[nodiscard]] std::string_view getCollectionPath() const {
    return std::string_view(path_).substr(0, path_.find('?'));
  }

  void logFailure(const ApiError& error) {
    if (error.status == 410) {
      spdlog::info("listing {} again: {}", getCollectionPath(), error.message);
      return;
    }
    const std::string reason = error.status == 404
                                   ? "the API server does not know it. Is its CustomResourceDefinition installed?"
                                   : error.message;
    if (std::exchange(lastFailure_, reason) != reason)
      spdlog::warn("cannot watch {}, and will keep trying: {}", getCollectionPath(), reason);
  }

  void logRecovery() {
    if (!lastFailure_.empty()) spdlog::info("watching {} again", getCollectionPath());
    lastFailure_.clear();
  }

  void backOff(const std::stop_token& stop) {
    pause(stop, absl::FromChrono(backoff_) * absl::Uniform(random_, 0.5, 1.0));
    backoff_ = std::min(backoff_ * 2, kMaxBackoff);
  }

  Channel channel_;
  const std::string path_;
  const Handlers handlers_;
  simdjson::dom::parser parser_ = makeDeepParser();
  absl::InsecureBitGen random_;
  std::string version_;  // Empty while a listing is due.
  std::string lastFailure_;
  std::chrono::milliseconds backoff_ = kInitialBackoff;
  bool needsFlush_ = false;
  std::jthread thread_;
};

Watcher::Watcher(std::shared_ptr<Connection> connection, std::string path, Handlers handlers)
    : loop_(std::make_unique<Loop>(std::move(connection), std::move(path), std::move(handlers))) {}

Watcher::~Watcher() = default;

}  // namespace allot::kube
