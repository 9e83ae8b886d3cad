#pragma once

// The administrative subcommands and their unparsed flags.

#include <string>

#include "core/api/topology.h"
#include "core/base/text.h"
#include "extender/scheduler_config.h"

namespace allot::cli {

struct ServeFlags {
  std::string kubeconfig;
  std::string context;
  std::string ownNamespace = "allot-system";
  std::string topology{Topology::kDefault};
  std::string logLevel = "info";
  std::string metricsListen = ":8080";

  std::string reservationHorizon = "840h";
  std::string reservationLead = "30m";
  std::string reservationLendAfter = "10m";

  std::string extenderListen = "127.0.0.1:8888";
  std::string extenderCertificate;
  std::string extenderKey;
  std::string extenderClientCa;

  std::string webhookListen;
  std::string webhookUrl;
  std::string webhookCertificate;
  std::string webhookKey;
  std::string webhookCa;
  std::string webhookValidity = "8760h";
  std::string webhookService;
  std::string webhookSecret;
  std::string webhookTokenFile;

  bool noFence = false;
  std::string lease;
  std::string leaseDuration = "10s";
  std::string schedulerLease;
  std::string podName;
  std::string podUid;
  std::string podAddress;
};
// Runs until SIGINT or SIGTERM.
Result<void> serve(const ServeFlags& flags);

struct UninstallFlags {
  std::string kubeconfig;
  std::string context;
  std::string ownNamespace;  // empty: unknown
  std::string lease = "allot";
  bool dryRun = false;
};
Result<void> uninstall(const UninstallFlags& flags);

Result<void> printSchedulerConfig(const extender::SchedulerOptions& options, std::string_view format);

}  // namespace allot::cli
