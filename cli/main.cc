#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "cli/user_flags.h"
#include "kube/client/system_tls.h"

namespace allot::cli {
namespace {

void addServeCommand(CLI::App& app, Result<void>& result) {
  const auto flags = std::make_shared<ServeFlags>();
  CLI::App& command = *app.add_subcommand("serve", "Run the extender, the controller and the webhook");
  command.callback([flags, &result] { result = serve(*flags); });
  command.add_option("--kubeconfig", flags->kubeconfig,
                     "Default: $KUBECONFIG, the pod's service account, or ~/.kube/config");
  command.add_option("--context", flags->context, "The kubeconfig context");
  command.add_option("--namespace", flags->ownNamespace, "Allot's own namespace, which the webhook leaves alone");
  command.add_option("--topology", flags->topology, "Locality levels and their node labels, narrowest first");
  command.add_option("--log-level", flags->logLevel)->check(CLI::IsMember({"debug", "info", "warn", "error"}));
  command.add_option("--metrics-listen", flags->metricsListen, "Serves /metrics, /healthz, /readyz and /v1/headroom");

  command.add_option("--reservation-horizon", flags->reservationHorizon, "How far ahead reservations can book");
  command.add_option("--reservation-lead", flags->reservationLead,
                     "How long before its start a booking's nodes are picked");
  command.add_option("--reservation-lend-after", flags->reservationLendAfter,
                     "When booked room that nobody claims is lent");

  command.add_option("--extender-listen", flags->extenderListen, "Where kube-scheduler calls");
  auto* certificate = command.add_option("--extender-cert", flags->extenderCertificate, "PEM file, for mutual TLS");
  auto* key = command.add_option("--extender-key", flags->extenderKey, "PEM file")->needs(certificate);
  auto* clientCa =
      command.add_option("--extender-client-ca", flags->extenderClientCa, "Signs kube-scheduler's certificate");
  certificate->needs(key)->needs(clientCa->needs(certificate));

  auto* listen = command.add_option("--webhook-listen", flags->webhookListen, "Turns the admission webhook on");
  command.add_option("--webhook-url", flags->webhookUrl, "Register the webhook at this https URL")->needs(listen);
  certificate =
      command.add_option("--webhook-cert", flags->webhookCertificate, "PEM file; by default Allot makes its own");
  key = command.add_option("--webhook-key", flags->webhookKey, "PEM file")->needs(certificate);
  certificate->needs(key)->needs(listen);
  command.add_option("--webhook-ca", flags->webhookCa, "Signs --webhook-cert; by default that itself")
      ->needs(certificate);
  command.add_option("--webhook-cert-validity", flags->webhookValidity,
                     "Of a certificate that Allot makes; renewed halfway");
  command
      .add_option("--webhook-service", flags->webhookService, "Register the webhook at this Service, on the same port")
      ->needs(listen)
      ->excludes("--webhook-url");
  command.add_option("--webhook-secret", flags->webhookSecret, "Keep the certificate here, for all replicas")
      ->needs(listen)
      ->excludes(certificate);
  command
      .add_option("--webhook-token-file", flags->webhookTokenFile,
                  "If you register the webhook yourself: the tokens, one on each line, that its paths may begin with")
      ->needs(listen)
      ->excludes("--webhook-url")
      ->excludes("--webhook-service");

  auto* lease = command.add_option("--lease", flags->lease, "Elect a leader among replicas with this Lease");
  command.add_flag("--no-fence", flags->noFence, "Do not have the API server refuse the binds of earlier processes")
      ->excludes(lease);
  command.add_option("--lease-duration", flags->leaseDuration, "How long a silent leader is waited for")->needs(lease);
  command
      .add_option("--scheduler-lease", flags->schedulerLease,
                  "The Lease of the kube-scheduler beside this replica; kept from it unless this replica leads")
      ->needs(lease);
  command.add_option("--pod-name", flags->podName, "This replica's name; by default the host's")->needs(lease);
  command.add_option("--pod-uid", flags->podUid, "Has --scheduler-lease deleted with the pod")->needs("--pod-name");
  command.add_option("--pod-address", flags->podAddress, "Where other replicas reach this one's webhook")->needs(lease);
}

void addUninstallCommand(CLI::App& app, Result<void>& result) {
  const auto flags = std::make_shared<UninstallFlags>();
  CLI::App& command = *app.add_subcommand("uninstall", "Remove the webhook and lift the gates, once Allot is stopped");
  command.callback([flags, &result] { result = uninstall(*flags); });
  command.add_option("--kubeconfig", flags->kubeconfig, "Default: $KUBECONFIG or ~/.kube/config");
  command.add_option("--context", flags->context, "The kubeconfig context");
  command.add_option("-n,--namespace", flags->ownNamespace, "Allot's own namespace, if you may not list Leases in all");
  command.add_option("--lease", flags->lease, "With --namespace: the Lease that tells whether Allot still runs");
  command.add_flag("--dry-run", flags->dryRun, "Only say what would be done");
}

void addSchedulerConfigCommand(CLI::App& app, Result<void>& result) {
  const auto options = std::make_shared<extender::SchedulerOptions>();
  const auto format = std::make_shared<std::string>("yaml");
  CLI::App& command =
      *app.add_subcommand("scheduler-config", "Print a KubeSchedulerConfiguration with the profile \"allot\"");
  command.callback([options, format, &result] { result = printSchedulerConfig(*options, *format); });
  command.add_option("--extender-url", options->extenderUrl, "Such as http://127.0.0.1:8888")->required();
  command.add_option("--kubeconfig", options->kubeconfig, "For kube-scheduler itself, outside a cluster");
  command.add_option("--ca", options->caFile, "Signs the extender's certificate");
  auto* certificate = command.add_option("--cert", options->certificateFile, "kube-scheduler's client certificate");
  certificate->needs(command.add_option("--key", options->keyFile, "Its key")->needs(certificate));
  command.add_option("-o,--output", *format)->transform(CLI::IsMember({"yaml", "json"}, CLI::ignore_case));
}

}  // namespace
}  // namespace allot::cli

int main(int argc, char** argv) {
  allot::kube::loadSystemTlsSettings();
  CLI::App app("Allot shares a Kubernetes cluster between teams.", "allot");
  app.require_subcommand(1);
  app.set_version_flag("--version", ALLOT_VERSION);
  app.option_defaults()->always_capture_default();
  allot::Result<void> result;
  allot::cli::addServeCommand(app, result);
  allot::cli::addSchedulerConfigCommand(app, result);
  allot::cli::addUninstallCommand(app, result);
  allot::cli::addUserCommands(app, argv[0], result);
  CLI11_PARSE(app, argc, argv);
  if (!result) std::cerr << "allot: " << result.error() << '\n';
  return result ? 0 : 1;
}
