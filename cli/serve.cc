#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <climits>
#include <csignal>
#include <locale>

#include "cli/commands.h"
#include "cli/identity_reloader.h"
#include "cli/replica.h"
#include "controller/metrics_access.h"
#include "controller/pod_writer.h"
#include "controller/watches.h"
#include "controller/webhook_server.h"
#include "extender/extender.h"
#include "kube/client/files.h"
#include "metrics/endpoints.h"

namespace allot::cli {
namespace {

struct Settings {
  Topology topology;
  ServerOptions extender;
  ServerOptions metrics;
  std::optional<controller::WebhookOptions> webhook;
  std::optional<controller::LeadershipOptions> leadership;
  ReservationSettings reservations;
};

// Records the error of the first invalid flag.
class FlagReader {
 public:
  template <class T>
  T operator()(std::string_view flag, Result<T> parsed) {
    if (!parsed && firstError.empty()) firstError = absl::StrCat(flag, ": ", parsed.error());
    return std::move(parsed).value_or(T());
  }

  std::string firstError;
};

Result<Settings> readSettings(const ServeFlags& flags) {
  FlagReader read;
  Settings settings{
      read("--topology", Topology::parse(flags.topology)),
      extender::Extender::makeServerOptions(read("--extender-listen", ListenAddress::parse(flags.extenderListen))),
      metrics::makeServerOptions(read("--metrics-listen", ListenAddress::parse(flags.metricsListen)))};
  if (!flags.extenderCertificate.empty()) {
    settings.extender.tls = {read("--extender-cert", kube::readFile(flags.extenderCertificate)),
                             read("--extender-key", kube::readFile(flags.extenderKey)),
                             read("--extender-client-ca", kube::readFile(flags.extenderClientCa))};
  }
  if (!flags.webhookListen.empty()) {
    settings.webhook = {read("--webhook-listen", ListenAddress::parse(flags.webhookListen)),
                        flags.webhookUrl,
                        flags.ownNamespace,
                        flags.webhookCertificate,
                        flags.webhookKey,
                        flags.webhookCa,
                        read("--webhook-cert-validity", parseDuration(flags.webhookValidity)),
                        flags.webhookService,
                        flags.webhookSecret,
                        flags.webhookTokenFile};
  }
  if (!flags.lease.empty()) {
    settings.leadership = {
        flags.ownNamespace, flags.lease,  read("--lease-duration", parseDuration(flags.leaseDuration)),
        flags.podName,      flags.podUid, flags.schedulerLease};
    if (settings.webhook)
      settings.webhook->upgradeGracePeriod = std::min(settings.leadership->duration * 12, absl::Minutes(2));
    if (settings.webhook && !flags.podAddress.empty()) {
      const std::string& host = flags.podAddress;
      settings.leadership->webhookUrl =
          absl::StrCat("https://", host.contains(':') ? "[" + host + "]" : host, ":", settings.webhook->address.port);
    }
  }
  settings.reservations = {read("--reservation-horizon", parseDuration(flags.reservationHorizon)),
                           read("--reservation-lead", parseDuration(flags.reservationLead)),
                           read("--reservation-lend-after", parseDuration(flags.reservationLendAfter))};
  if (!read.firstError.empty()) return std::unexpected(read.firstError);
  if (settings.reservations.horizon < absl::Minutes(1) || settings.reservations.horizon > absl::Hours(24 * 3660)) {
    return std::unexpected("--reservation-horizon must be from a minute to ten years");
  }
  if (!settings.extender.address.isLoopback() &&
      (!settings.extender.tls || settings.extender.tls->clientCaPem.empty())) {
    return std::unexpected(
        "whoever reaches the extender can bind pods, so beyond loopback it needs --extender-cert, "
        "--extender-key and --extender-client-ca");
  }
  if (settings.webhook && flags.webhookUrl.empty() && flags.webhookService.empty() &&
      flags.webhookCertificate.empty()) {
    return std::unexpected(
        "--webhook-listen needs --webhook-url, --webhook-service, or --webhook-cert and --webhook-key");
  }
  if (settings.webhook && !settings.webhook->isSelfRegistering() && !settings.webhook->address.isLoopback() &&
      flags.webhookTokenFile.empty()) {
    return std::unexpected(
        "whoever reaches the webhook can hold quota, so beyond loopback it needs --webhook-url, --webhook-service or "
        "--webhook-token-file");
  }
  if (settings.leadership && settings.leadership->duration < absl::Seconds(2)) {
    return std::unexpected("--lease-duration must be 2s or more");
  }
  if (settings.leadership && settings.webhook && flags.webhookSecret.empty() && flags.webhookCertificate.empty()) {
    return std::unexpected("replicas must share a certificate, so --lease needs --webhook-secret or --webhook-cert");
  }
  return settings;
}

// Must run before any thread starts, so that every thread inherits the signal mask.
sigset_t prepareProcess(const ServeFlags& flags) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("allot"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(flags.logLevel));
  // Each bind in flight takes a connection.
  if (rlimit fileLimit{}; getrlimit(RLIMIT_NOFILE, &fileLimit) == 0) {
    fileLimit.rlim_cur = fileLimit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &fileLimit);
  }
  // By default, malloc never returns the memory of each thread's largest request, scrape or page of pods.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  mallopt(M_ARENA_MAX, 1);
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t stopSignals;
  sigemptyset(&stopSignals);
  sigaddset(&stopSignals, SIGINT);
  sigaddset(&stopSignals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stopSignals, nullptr);
  return stopSignals;
}

// Returns false if one of `signals` arrives before `condition` is true.
bool waitUntil(const sigset_t& signals, const std::function<bool()>& condition) {
  constexpr timespec kPollInterval{.tv_nsec = 20'000'000};
  while (!condition()) {
    if (sigtimedwait(&signals, nullptr, &kPollInterval) > 0) {
      spdlog::info("stopping");
      return false;
    }
  }
  return true;
}

// Serves from a new engine until it is interrupted, or until a stop signal, which returns Interruption::None.
Result<controller::Interruption> runReplica(const ServeFlags& flags, const Settings& settings,
                                            const std::shared_ptr<kube::Connection>& connection,
                                            const sigset_t& stopSignals, controller::ElectionHistory& history) {
  metrics::Counters counters;
  SharedEngine engine(settings.topology, SharedEngine::Role::Active, settings.reservations);
  Replica replica(settings.leadership, !flags.noFence, history, connection, settings.topology, engine, counters);
  kube::Api api(connection, replica.getWriteGuard());

  controller::Webhook webhook(engine, counters);
  Result<std::unique_ptr<controller::WebhookServer>> webhookServer;
  const auto isReady = [&] {
    return replica.isReady() && (*webhookServer == nullptr || (*webhookServer)->isRegistered());
  };
  const metrics::ProcessState state{isReady, [&] { return replica.isSchedulerActive(); }};
  controller::MetricsAccess metricsAccess(connection);
  const auto metricsRoutes = metricsAccess.protectRoutes(
      replica.makeReportRoutes([&](SharedEngine& it) { return metrics::makeRoutes(it, counters, state); }),
      [&] { return metrics::scrapeProcess(engine, counters, state); });
  if (settings.webhook) {
    webhookServer = controller::WebhookServer::start(
        *settings.webhook, connection,
        {replica.makeWebhookRoutes(webhook.makeRoutes()), [&] { return replica.isReady(); },
         std::bind_front(&Replica::setPeerCredentials, &replica)});
  }
  if (!webhookServer) return std::unexpected("the webhook: " + webhookServer.error());

  // The writers are declared below, so they stop before the Lease is released. The webhook server can take seconds to
  // close.
  const absl::Cleanup resignOnExit = [&] { replica.resign(); };
  extender::Extender extender(engine, api, counters, [&] { return replica.getTerm(); });
  const auto extenderServer = HttpServer::listen(settings.extender, extender.makeRoutes());
  if (!extenderServer) return std::unexpected("the extender: " + extenderServer.error());
  std::optional<IdentityReloader> extenderReloader;
  if (settings.extender.tls) {
    extenderReloader.emplace(**extenderServer,
                             IdentityFiles{flags.extenderCertificate, flags.extenderKey, flags.extenderClientCa},
                             *settings.extender.tls);
  }

  // Last, so that /healthz means that every port is open.
  const auto metricsServer = HttpServer::listen(settings.metrics, metricsRoutes);
  if (!metricsServer) return std::unexpected("metrics: " + metricsServer.error());

  if (!waitUntil(stopSignals, [&] { return replica.isElected() || replica.isInterrupted(); })) return {};
  if (replica.isInterrupted()) return replica.getInterruption();
  const controller::PodWriter podWriter(engine, api, counters, replica.getTerm());
  controller::StatusWriter statusWriter(engine, api, counters);
  controller::ReservationWriter reservationWriter(engine, api, counters);
  controller::NodeWriter nodeWriter(engine, api, counters);
  controller::DrainWriter drainWriter(engine, api, counters);
  const controller::Watches watches(connection, engine, statusWriter, &reservationWriter, &nodeWriter, &drainWriter);
  spdlog::info("watching {}", kube::getServerUrl(*connection));

  if (!waitUntil(stopSignals, [&] { return engine.isReady() || replica.isInterrupted(); })) return {};
  replica.stopFollowing();
  if (!waitUntil(stopSignals, [&] { return replica.isInterrupted(); })) return {};
  return replica.getInterruption();
}

}  // namespace

Result<void> serve(const ServeFlags& flags) {
  const Result<Settings> settings = readSettings(flags);
  if (!settings) return std::unexpected(settings.error());
  const sigset_t stopSignals = prepareProcess(flags);
  const auto connection =
      kube::connect({.kubeconfig = flags.kubeconfig, .context = flags.context, .execTimeout = std::chrono::minutes(5)});
  if (!connection) return std::unexpected(connection.error());

  controller::ElectionHistory history;
  while (true) {
    const Result<controller::Interruption> interruption =
        runReplica(flags, *settings, *connection, stopSignals, history);
    if (!interruption) return std::unexpected(interruption.error());
    switch (*interruption) {
      case controller::Interruption::None:
        return {};
      case controller::Interruption::LeadershipLost:
        return std::unexpected("another replica has taken over");
      case controller::Interruption::EtcdRestored:
        spdlog::warn(
            "etcd was restored from a backup, or the fence allot-leader was deleted; listing the cluster again");
        break;
      case controller::Interruption::SchedulerDown:
        spdlog::warn("handed the Lease over, because this replica's kube-scheduler is down");
        break;
    }
  }
}

}  // namespace allot::cli
