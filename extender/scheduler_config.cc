#include "extender/scheduler_config.h"

#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "kube/objects/names.h"

namespace allot::extender {
namespace {

using Json = nlohmann::ordered_json;

Json makeDisabledPlugins(std::initializer_list<std::string_view> plugins) {
  Json list = Json::array();
  for (const std::string_view name : plugins) list.push_back({{"name", name}});
  return {{"disabled", std::move(list)}};
}

Json makeProfile() {
  // Allot does its own bin packing or spreading, and these two plugins would counteract it.
  const Json resourceScorers = makeDisabledPlugins({"NodeResourcesFit", "NodeResourcesBalancedAllocation"});
  return {{"schedulerName", kube::kSchedulerName},
          // The smallest sample, 100 nodes. Allot nominates its preferred node when the sample lacks it.
          {"percentageOfNodesToScore", 1},
          {"plugins",
           {{"postFilter", makeDisabledPlugins({"DefaultPreemption"})},  // It would evict for pods that are over quota.
            {"preScore", resourceScorers},
            {"score", resourceScorers}}}};
}

}  // namespace

Result<Json> makeSchedulerConfig(const SchedulerOptions& options) {
  const std::string_view url = trimWhitespace(options.extenderUrl);
  const bool secure = url.starts_with("https://");
  if (!secure && !url.starts_with("http://")) {
    return std::unexpected(absl::StrCat(quote(url), " is not a URL such as http://127.0.0.1:8888"));
  }
  // Without a CA, kube-scheduler silently stops verifying the server.
  if (secure && options.caFile.empty()) return std::unexpected("an https URL needs --ca");

  Json extender{{"urlPrefix", url},
                {"filterVerb", "filter"},
                {"prioritizeVerb", "prioritize"},
                {"preemptVerb", "preempt"},
                {"bindVerb", "bind"},
                {"weight", 1},
                {"nodeCacheCapable", true},
                {"httpTimeout", "30s"},
                {"ignorable", false}};  // Otherwise kube-scheduler would bind pods that Allot rejected.
  if (secure) {
    extender["enableHTTPS"] = true;
    extender["tlsConfig"] = {
        {"caFile", options.caFile}, {"certFile", options.certificateFile}, {"keyFile", options.keyFile}};
  }
  Json connection{{"qps", 5000}, {"burst", 5000}};  // Its status writes are in the scheduling loop.
  if (!options.kubeconfig.empty()) connection["kubeconfig"] = options.kubeconfig;
  return Json{{"apiVersion", "kubescheduler.config.k8s.io/v1"},
              {"kind", "KubeSchedulerConfiguration"},
              {"clientConnection", std::move(connection)},
              // The default Lease belongs to the cluster's default scheduler.
              {"leaderElection", {{"leaderElect", false}}},
              // For so small a sample, starting 16 workers per pod costs more than it saves.
              {"parallelism", 2},
              {"podInitialBackoffSeconds", 1},
              {"podMaxBackoffSeconds", 1},
              {"profiles", Json::array({makeProfile()})},
              {"extenders", Json::array({std::move(extender)})}};
}

}  // namespace allot::extender
