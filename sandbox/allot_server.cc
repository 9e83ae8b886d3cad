#include "sandbox/allot_server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "sandbox/error.h"
#include "sandbox/ports.h"
#include "sandbox/wait.h"

namespace allot::sandbox {

using nlohmann::json;

AllotServer::AllotServer(const ControlPlane& controlPlane, std::string program)
    : controlPlane_(controlPlane),
      cluster_(controlPlane.connect()),
      program_(std::move(program)),
      extenderPort_(allocatePort()),
      metricsPort_(allocatePort()),
      webhookPort_(allocatePort()) {}

std::string AllotServer::getExtenderUrl() const { return "http://" + formatLoopbackAddress(extenderPort_); }

std::string AllotServer::getMetricsUrl() const { return "http://" + formatLoopbackAddress(metricsPort_); }

std::string AllotServer::getWebhookUrl() const { return "https://" + formatLoopbackAddress(webhookPort_); }

std::string AllotServer::getWebhookPath(std::string_view route) {
  const std::string registration =
      cluster_.list("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations").dump();
  const size_t start = registration.find("/token-");
  if (start == std::string::npos) return std::string(route);
  return absl::StrCat(registration.substr(start, registration.find('/', start + 1) - start), route);
}

void AllotServer::launch(const AllotOptions& options) {
  kill();
  options_ = options;
  Command command{"serve", "--extender-listen", formatLoopbackAddress(extenderPort_), "--metrics-listen",
                  formatLoopbackAddress(metricsPort_)};
  if (options.webhook)
    command.insert(command.end(),
                   {"--webhook-listen", formatLoopbackAddress(webhookPort_), "--webhook-url", getWebhookUrl()});
  if (makeArguments) command = makeArguments(options);
  command.insert(command.begin(), program_);
  command.push_back("--kubeconfig=" +
                    (options.kubeconfig.empty() ? controlPlane_.getKubeconfigPath("allot") : options.kubeconfig));
  command.insert(command.end(), options.flags.begin(), options.flags.end());
  process_.emplace(command, Redirects{getLogPath()});
}

void AllotServer::start(const AllotOptions& options) {
  kill();
  if (!options.webhook) unregisterWebhook();
  launch(options);
  process_->waitUntilReady([&] { return fetch("/readyz").status == 200 && getMetric("allot_leader") == 1; },
                           std::chrono::seconds(60));
  if (options.webhook)
    process_->waitUntilReady([&] { return probeAdmission() == ProbeResult::Handled; }, std::chrono::seconds(20));
}

int AllotServer::stop() {
  const int exitCode = getProcess().stop();
  process_.reset();
  return exitCode;
}

Process& AllotServer::getProcess() {
  if (!process_) throw Error("Allot is not started");
  return *process_;
}

// The API server learns of webhooks through a watch, so only a dry run shows whether a change has taken effect.
AllotServer::ProbeResult AllotServer::probeAdmission() {
  const auto response =
      cluster_.tryCreate(makePod("probe").withQueue("sandbox-probe").withSpec("schedulerName: null"), true);
  if (!response)
    return response.error().message.contains("denied the request") ? ProbeResult::Handled : ProbeResult::Failed;
  return json::parse(*response).at("spec").at("schedulerName") == "allot" ? ProbeResult::Handled
                                                                          : ProbeResult::Unmodified;
}

void AllotServer::unregisterWebhook() {
  for (const char* kind : {"ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy",
                           "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}) {
    cluster_.remove(
        {json{{"apiVersion", "admissionregistration.k8s.io/v1"}, {"kind", kind}, {"metadata", {{"name", "allot"}}}}});
  }
  cluster_.remove(parseManifest(
      "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: zz-allot}}"));
  if (!waitUntil([&] { return probeAdmission() == ProbeResult::Unmodified; }))
    throw Error("the API server still calls Allot's webhook");
}

json AllotServer::getSchedulerConfig() const {
  const CommandResult output = run({program_, "scheduler-config", "--extender-url", getExtenderUrl(), "--kubeconfig",
                                    controlPlane_.getKubeconfigPath("scheduler"), "-o", "json"});
  if (output.exitCode != 0) throw Error("allot scheduler-config failed: " + output.err);
  return json::parse(output.out);
}

kube::HttpResponse AllotServer::fetch(const std::string& path) const {
  auto response = kube::HttpClient(getMetricsUrl()).get(path);
  return response ? *std::move(response) : kube::HttpResponse{.body = response.error().message};
}

json AllotServer::getHeadroom(const std::map<std::string, std::string>& query) const {
  std::string path = "/v1/headroom";
  for (const auto& [key, value] : query) path = kube::withQuery(path, absl::StrCat(key, "=", kube::urlEscape(value)));
  const auto response = fetch(path);
  if (response.status != 200) throw Error(absl::StrCat("GET ", path, " gave ", response.status, ": ", response.body));
  return json::parse(response.body);
}

std::optional<double> AllotServer::getMetric(const std::string& name,
                                             const std::map<std::string, std::string>& labels) const {
  const auto response = fetch("/metrics");
  if (response.status != 200) throw Error(absl::StrCat("GET /metrics gave ", response.status, ": ", response.body));
  std::optional<double> sum;
  for (const std::string_view line : absl::StrSplit(response.body, '\n')) {
    const auto hasLabel = [&](const auto& label) {
      const auto text = absl::StrCat(label.first, "=\"", label.second, "\"");
      return line.contains("{" + text) || line.contains("," + text);
    };
    if (line.substr(0, line.find_first_of("{ ")) == name && std::ranges::all_of(labels, hasLabel))
      sum = sum.value_or(0) + std::stod(std::string(line.substr(line.rfind(' ') + 1)));
  }
  return sum;
}

}  // namespace allot::sandbox
