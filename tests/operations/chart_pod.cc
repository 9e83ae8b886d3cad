#include "chart_pod.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "sandbox/error.h"

namespace allot::sandbox {

using nlohmann::json;

ChartPod::ChartPod(const ControlPlane& controlPlane, Cluster& cluster, json pod, std::string address)
    : controlPlane_(controlPlane), pod_(std::move(pod)), address_(std::move(address)) {
  const std::string account = absl::StrCat("/api/v1/namespaces/", pod_["metadata"].value("namespace", ""),
                                           "/serviceaccounts/", pod_["spec"].value("serviceAccountName", ""));
  const json tokenRequest = json::parse(getOrThrow(cluster.getApi().post(account + "/token", "{}"), account));
  kubeconfig_ = controlPlane.writeKubeconfig(getName(), {{"token", tokenRequest["status"]["token"]}}, json::object());
  for (const json& volume : pod_["spec"]["volumes"]) mountVolume(cluster, volume);
}

void ChartPod::mountVolume(Cluster& cluster, const json& volume) {
  const bool secret = volume.contains("secret");
  const json source =
      cluster.get({json{{"apiVersion", "v1"},
                        {"kind", secret ? "Secret" : "ConfigMap"},
                        {"metadata",
                         {{"namespace", pod_["metadata"]["namespace"]},
                          {"name", secret ? volume["secret"]["secretName"] : volume["configMap"]["name"]}}}}});
  for (const auto& [key, value] : source["data"].items()) {
    std::string text;
    if (!secret) {
      json config = yamlToJson(rewriteAddresses(value));
      config["clientConnection"]["kubeconfig"] = kubeconfig_;
      text = config.dump();
    } else if (!absl::Base64Unescape(value.get<std::string>(), &text)) {
      throw Error(key + " is not in base64");
    }
    controlPlane_.getTempDirectory().write(absl::StrCat(getName(), "-", volume.value("name", ""), "-", key), text);
  }
}

const json* ChartPod::findContainer(std::string_view name) const {
  for (const char* list : {"initContainers", "containers"}) {
    if (!pod_["spec"].contains(list)) continue;
    for (const json& item : pod_["spec"][list]) {
      if (item.value("name", "") == name) return &item;
    }
  }
  return nullptr;
}

std::string ChartPod::rewriteAddresses(const std::string& text) const {
  return absl::StrReplaceAll(text, {{"=:", "=" + address_ + ":"}, {"127.0.0.1:", address_ + ":"}});
}

Command ChartPod::getContainerCommand(const json& container) const {
  const std::map<std::string, std::string> fields{
      {"metadata.name", getName()}, {"metadata.uid", pod_["metadata"]["uid"]}, {"status.podIP", address_}};
  std::map<std::string, std::string> replacements;
  for (const json& variable : container["env"]) {
    replacements["$(" + variable.value("name", "") + ")"] = fields.at(variable["valueFrom"]["fieldRef"]["fieldPath"]);
  }
  for (const json& mount : container.value("volumeMounts", json::array())) {
    replacements[mount.value("mountPath", "") + "/"] =
        controlPlane_.getTempDirectory().getPath(absl::StrCat(getName(), "-", mount.value("name", ""), "-"));
  }
  Command command = container.value("command", Command{getProgramPath("allot")});
  for (const std::string argument : container["args"])
    command.push_back(absl::StrReplaceAll(rewriteAddresses(argument), replacements));
  return command;
}

kube::HttpResponse ChartPod::sendProbe(const json& probe, const std::string& path) const {
  const json& target = probe["httpGet"];
  const std::string url =
      absl::StrCat(target["scheme"] == "HTTPS" ? "https://" : "http://", address_, ":", target.value("port", 0));
  // Like the kubelet, which verifies no certificate.
  return kube::HttpClient(url, {.tls = {.insecure = true}})
      .get(path.empty() ? target.value("path", "") : path)
      .value_or(kube::HttpResponse());
}

kube::HttpResponse ChartPod::fetch(const std::string& path) const {
  return sendProbe((*findContainer("allot"))["readinessProbe"], path);
}

void ChartPod::start() {
  kill();
  const json& allotContainer = *findContainer("allot");
  Command command = getContainerCommand(allotContainer);
  command.push_back("--kubeconfig=" + kubeconfig_);
  allot_.emplace(command, Redirects{getLogPath("allot")});
  for (const char* probe : {"startupProbe", "readinessProbe", "livenessProbe"}) {
    allot_->waitUntilReady([&] { return sendProbe(allotContainer[probe], "").status == 200; },
                           std::chrono::seconds(60));
  }

  const json* schedulerContainer = findContainer("kube-scheduler");
  if (schedulerContainer == nullptr) return;
  command = getContainerCommand(*schedulerContainer);
  command.insert(command.end(), {"--bind-address=" + address_, "--authentication-kubeconfig=" + kubeconfig_,
                                 "--authorization-kubeconfig=" + kubeconfig_});
  scheduler_.emplace(command, Redirects{getLogPath("kube-scheduler")});
  scheduler_->waitUntilReady([&] { return sendProbe((*schedulerContainer)["livenessProbe"], "").status == 200; },
                             std::chrono::seconds(60));
}

int ChartPod::stop() {
  if (scheduler_) scheduler_->stop();
  return getAllot().stop();
}

void ChartPod::kill() {
  allot_.reset();
  scheduler_.reset();
}

}  // namespace allot::sandbox
