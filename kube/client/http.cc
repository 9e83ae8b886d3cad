#include "kube/client/http.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <curl/curl.h>
#include <poll.h>

#include <array>
#include <csignal>
#include <optional>

#include "kube/client/certificate.h"
#include "kube/client/system_tls.h"
#include "kube/client/url.h"

namespace allot::kube {
namespace {

constexpr std::chrono::milliseconds kMaxConnectTimeout = std::chrono::seconds(10);
// Servers and load balancers close idle connections after a minute or more. A write must not race with that.
constexpr long kMaxIdleSeconds = 45;

using StringList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

void appendLine(StringList& list, const std::string& line) {
  list.reset(curl_slist_append(list.release(), line.c_str()));
}

long getLongInfo(CURL* handle, CURLINFO info) {
  long value = 0;
  curl_easy_getinfo(handle, info, &value);
  return value;
}

std::string getResponseHeader(CURL* handle, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
}

void setPemOption(CURL* handle, CURLoption option, std::string pem) {
  curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
  curl_easy_setopt(handle, option, &blob);
}

CURLcode configureTlsContext(CURL*, void* context, void* options) {
  const auto& tls = *static_cast<const TlsOptions*>(options);
  applySystemTlsSettings(static_cast<ssl_ctx_st*>(context));
  if (tls.caPem.empty() && !tls.insecure) trustSystemRoots(static_cast<ssl_ctx_st*>(context));
  return CURLE_OK;
}

// The state of one request, which libcurl's callbacks update.
struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  size_t maxResponseBytes;
  std::string responseBody;
  bool sent = false;
  bool hasProgress = true;  // Whether there was network activity since the timeout last restarted.
  bool endedByReceiver = false;
  bool exceededLimit = false;

  // Runs once a connection is ready, before each attempt. libcurl makes a second attempt if a reused connection
  // closes without a response, although the server may have executed the first. No option disables that.
  static int checkAttempt(void* self, char*, char*, int, int) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    const bool isResend = std::exchange(transfer.sent, true);
    return isResend && transfer.request.method != "GET" ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
  }

  static size_t receiveBody(char* data, size_t, size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.hasProgress = true;
    if (transfer.request.receiver && getLongInfo(transfer.handle, CURLINFO_RESPONSE_CODE) == 200) {
      transfer.endedByReceiver = size > 0 && !transfer.request.receiver({data, size});
      return transfer.endedByReceiver ? CURL_WRITEFUNC_ERROR : size;
    }
    transfer.exceededLimit = transfer.responseBody.size() + size > transfer.maxResponseBytes;
    if (transfer.exceededLimit) return CURL_WRITEFUNC_ERROR;
    transfer.responseBody.append(data, size);
    return size;
  }
};

}  // namespace

class HttpClient::Session {
 public:
  Session(const std::string& url, HttpOptions options) : options_(std::move(options)), peerDescription_(url) {
    configError = configure(url).error_or("");
  }

  HttpResult send(const HttpRequest& request) {
    if (!configError.empty()) return std::unexpected(HttpError{configError});
    if (request.stop.stop_requested()) return std::unexpected(HttpError{"the request was cancelled"});
    StringList headers(nullptr, curl_slist_free_all);
    appendLine(headers, "Host: " + authority_);
    appendLine(headers, "Expect:");  // Saves a round trip on large writes.
    for (const auto& [name, value] : request.headers) {
      if (value.find_first_of("\r\n") != std::string::npos)
        return std::unexpected(HttpError{absl::StrCat("the value of header ", name, " contains a line break")});
      appendLine(headers, absl::StrCat(name, ": ", value));
    }
    Transfer transfer{easy_.get(), request, options_.maxResponseBytes};
    setOption(CURLOPT_URL, (baseUrl_ + request.path).c_str());
    setOption(CURLOPT_HTTPHEADER, headers.get());
    setOption(CURLOPT_PREREQDATA, &transfer);
    setOption(CURLOPT_WRITEDATA, &transfer);
    setOption(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    if (request.method == "GET") {
      setOption(CURLOPT_HTTPGET, 1L);
    } else {
      setOption(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      setOption(CURLOPT_POSTFIELDS, request.body.data());
    }

    dropClosedConnection();
    const CURLcode code = perform(transfer);
    if (code != CURLE_OK && !transfer.endedByReceiver) return std::unexpected(describeFailure(code, transfer));
    return HttpResponse{.status = static_cast<int>(getLongInfo(easy_.get(), CURLINFO_RESPONSE_CODE)),
                        .body = std::move(transfer.responseBody),
                        .contentType = getResponseHeader(easy_.get(), "Content-Type"),
                        .retryAfter = getResponseHeader(easy_.get(), "Retry-After")};
  }

  std::string configError;

 private:
  void setOption(CURLoption option, auto value) { curl_easy_setopt(easy_.get(), option, value); }

  std::expected<void, std::string> configure(const std::string& url) {
    if (!easy_ || !multi_) return std::unexpected("libcurl cannot create a handle");
    const std::optional<Url> server = parseUrl(url);
    if (!server || server->hasUserInfo)
      return std::unexpected(absl::StrCat("\"", url, "\" is not a URL like https://host:port"));
    const bool hasDefaultPort = server->port == (server->isHttps ? "443" : "80");
    authority_ = hasDefaultPort ? server->host : absl::StrCat(server->host, ":", server->port);
    baseUrl_ = absl::StrCat(server->isHttps ? "https://" : "http://", authority_, server->path);

    setOption(CURLOPT_NOSIGNAL, 1L);
    setOption(CURLOPT_ERRORBUFFER, errorText_.data());
    setOption(CURLOPT_PREREQFUNCTION, &Transfer::checkAttempt);
    setOption(CURLOPT_WRITEFUNCTION, &Transfer::receiveBody);
    setOption(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    setOption(CURLOPT_PATH_AS_IS, 1L);
    setOption(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(std::min(options_.timeout, kMaxConnectTimeout).count()));
    setOption(CURLOPT_MAXAGE_CONN, kMaxIdleSeconds);
    // Detects a peer that is lost without closing, which an idle watch would not.
    setOption(CURLOPT_TCP_KEEPALIVE, 1L);
    setOption(CURLOPT_TCP_KEEPIDLE, 15L);
    setOption(CURLOPT_TCP_KEEPINTVL, 5L);
    setOption(CURLOPT_TCP_KEEPCNT, 3L);
    if (auto configured = configureProxy(); !configured || !server->isHttps) return configured;
    return configureTls(*server);
  }

  std::expected<void, std::string> configureProxy() {
    // Even empty values keep libcurl from reading the proxy variables, by other rules than kubectl's.
    setOption(CURLOPT_PROXY, options_.proxyUrl.c_str());
    setOption(CURLOPT_NOPROXY, "");
    if (options_.proxyUrl.empty()) return {};
    const std::optional<Url> proxy = parseUrl(options_.proxyUrl);
    if (!proxy || proxy->isHttps)
      return std::unexpected(
          "the proxy's URL must be like http://host:port; https and socks5 proxies are not supported");
    setOption(CURLOPT_PROXYPORT, std::stol(proxy->port));  // libcurl's default is 1080, not 80.
    absl::StrAppend(&peerDescription_, " through the proxy ", proxy->host, ":", proxy->port);
    return {};
  }

  std::expected<void, std::string> configureTls(const Url& server) {
    const TlsOptions& tls = options_.tls;
    // The defaults are paths on the build machine.
    setOption(CURLOPT_CAINFO, nullptr);
    setOption(CURLOPT_CAPATH, nullptr);
    setOption(CURLOPT_SSL_CTX_FUNCTION, &configureTlsContext);
    setOption(CURLOPT_SSL_CTX_DATA, &tls);
    setOption(CURLOPT_SSL_SESSIONID_CACHE, 0L);  // A resumed session skips the verification of both certificates.
    setOption(CURLOPT_SSL_VERIFYPEER, tls.insecure ? 0L : 1L);
    setOption(CURLOPT_SSL_VERIFYHOST, tls.insecure ? 0L : 2L);
    // libcurl would not parse the certificates until it connects.
    if (!tls.insecure && !tls.caPem.empty()) {
      if (!readCertificate(tls.caPem)) return std::unexpected("the certificate authority holds no PEM certificate");
      setPemOption(easy_.get(), CURLOPT_CAINFO_BLOB, tls.caPem);
    }
    if (!tls.certificatePem.empty()) {
      if (auto checked = checkClientKeyPair({tls.certificatePem, tls.keyPem}); !checked) return checked;
      setPemOption(easy_.get(), CURLOPT_SSLCERT_BLOB, tls.certificatePem);
      setPemOption(easy_.get(), CURLOPT_SSLKEY_BLOB, tls.keyPem);
    }

    serverName_ = tls.serverName.empty() ? server.host : tls.serverName;
    if (tls.serverName.empty()) return {};
    // libcurl sends and verifies the URL's host, so the URL has serverName and CONNECT_TO has the real address.
    const std::string host = serverName_.contains(':') ? absl::StrCat("[", serverName_, "]") : serverName_;
    const std::optional<Url> named = parseUrl("https://" + host);
    if (!named || serverName_.find_first_of("/?#@") != std::string::npos)
      return std::unexpected(absl::StrCat("\"", serverName_, "\" is not a valid server name"));
    baseUrl_ = absl::StrCat("https://", named->host, ":", server.port, server.path);
    appendLine(connectTo_, absl::StrCat("::", server.host, ":", server.port));
    setOption(CURLOPT_CONNECT_TO, connectTo_.get());
    return {};
  }

  // libcurl checks a connection at most once a second. A write to a closed one would have an unknown outcome.
  void dropClosedConnection() {
    pollfd idle{.fd = std::exchange(idleSocket_, CURL_SOCKET_BAD), .events = POLLIN};
    if (::poll(&idle, 1, 0) > 0) multi_.reset(curl_multi_init());
  }

  // Unlike curl_easy_perform, this wakes at once on a stop request, and its timeout restarts with each activity.
  CURLcode perform(Transfer& transfer) {
    errorText_.front() = '\0';
    if (curl_multi_add_handle(multi_.get(), easy_.get()) != CURLM_OK) return CURLE_FAILED_INIT;
    const absl::Cleanup removeHandle = [this] { curl_multi_remove_handle(multi_.get(), easy_.get()); };
    const std::stop_callback wakeOnStop(transfer.request.stop, [this] { curl_multi_wakeup(multi_.get()); });
    std::chrono::steady_clock::time_point deadline;
    for (int count = 0; curl_multi_perform(multi_.get(), &count) == CURLM_OK;) {
      if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
        curl_easy_getinfo(easy_.get(), CURLINFO_ACTIVESOCKET, &idleSocket_);
        return done->data.result;
      }
      if (transfer.request.stop.stop_requested()) return CURLE_ABORTED_BY_CALLBACK;
      const auto now = std::chrono::steady_clock::now();
      if (transfer.hasProgress) deadline = now + options_.timeout;
      if (now >= deadline) return CURLE_OPERATION_TIMEDOUT;
      const auto remaining = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
      int readyCount = 0;
      if (curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(remaining.count()), &readyCount) != CURLM_OK)
        break;
      transfer.hasProgress = readyCount > 0;
    }
    return CURLE_OUT_OF_MEMORY;
  }

  [[nodiscard]] HttpError describeFailure(CURLcode code, const Transfer& transfer) const {
    const std::string& peer = peerDescription_;
    const std::string_view cause = errorText_.front() != '\0' ? errorText_.data() : curl_easy_strerror(code);
    HttpError error{.sent = transfer.sent, .timedOut = code == CURLE_OPERATION_TIMEDOUT};
    if (transfer.request.stop.stop_requested()) {
      error.message = "the request was cancelled";
    } else if (transfer.exceededLimit) {
      error.message = absl::StrCat("the response from ", peer, " exceeds ", options_.maxResponseBytes, " bytes");
    } else if (error.timedOut) {
      error.message = error.sent ? absl::StrCat("no reply from ", peer, " in ", options_.timeout.count(), " ms")
                                 : absl::StrCat("connecting to ", peer, " timed out");
    } else if (error.sent) {
      const bool refusedResend = code == CURLE_ABORTED_BY_CALLBACK;
      error.message = absl::StrCat("lost the connection to ", peer, ": ", refusedResend ? "no response" : cause);
    } else if (code == CURLE_PEER_FAILED_VERIFICATION) {
      error.message = absl::StrCat("the certificate of ", peer, " is not trusted for ", serverName_, ": ", cause);
      error.untrusted = true;
    } else if (code == CURLE_SSL_CONNECT_ERROR) {
      error.message = absl::StrCat("the TLS handshake with ", peer, " failed: ", cause);
    } else if (code == CURLE_COULDNT_CONNECT && getLongInfo(easy_.get(), CURLINFO_HTTP_CONNECTCODE) == 0) {
      // `cause` has the elapsed time, which would defeat the deduplication of log messages.
      error.message = absl::StrCat("cannot connect to ", peer);
    } else {
      error.message = absl::StrCat("cannot connect to ", peer, ": ", cause);
    }
    return error;
  }

  const HttpOptions options_;
  std::string peerDescription_;  // For error messages, so without the proxy's password.
  std::string authority_;
  std::string baseUrl_;
  std::string serverName_;
  std::array<char, CURL_ERROR_SIZE> errorText_{};
  curl_socket_t idleSocket_ = CURL_SOCKET_BAD;  // Owned by multi_, which holds the connection cache.
  StringList connectTo_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(), curl_multi_cleanup};
};

HttpClient::HttpClient(const std::string& url, const HttpOptions& options) {
  [[maybe_unused]] static const CURLcode initialized = [] {
    std::signal(SIGPIPE, SIG_IGN);  // CURLOPT_NOSIGNAL leaves this to the application.
    return curl_global_init(CURL_GLOBAL_DEFAULT);
  }();
  session_ = std::make_unique<Session>(url, options);
}

HttpClient::~HttpClient() = default;

const std::string& HttpClient::getConfigError() const { return session_->configError; }

HttpResult HttpClient::get(std::string path) { return send({.path = std::move(path)}); }

HttpResult HttpClient::post(std::string path, std::string body, std::string contentType) {
  return send({"POST", std::move(path), {{"Content-Type", std::move(contentType)}}, std::move(body)});
}

HttpResult HttpClient::send(const HttpRequest& request) { return session_->send(request); }

std::string urlEscape(std::string_view text) {
  if (text.empty()) return "";  // For a length of 0, libcurl would call strlen.
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

std::string withQuery(std::string_view path, std::string_view parameters) {
  return absl::StrCat(path, path.contains('?') ? "&" : "?", parameters);
}

}  // namespace allot::kube
