#include "bench/replay_fixture.h"

#include <absl/strings/str_cat.h>

#include <atomic>

#include "kube/client/api.h"
#include "kube/client/connection.h"
#include "sandbox/error.h"
#include "sandbox/wait.h"

namespace allot::bench {

using namespace sandbox;

ReplayFixture::ReplayFixture(LargeCluster cluster) {
  for (auto& [plural, objects] : cluster.collections) server.load(plural, std::move(objects));
  tempDirectory_.write("tls.key", server.getKeyPem());
  tempDirectory_.write(
      "kubeconfig", absl::StrCat("{current-context: it, contexts: [{name: it, context: {cluster: it, user: it}}], ",
                                 "users: [{name: it, user: {token: any}}], clusters: [{name: it, cluster: {server: '",
                                 server.getUrl(), "', certificate-authority: '",
                                 tempDirectory_.write("tls.crt", server.getCertificatePem()), "'}}]}"));
}

void ReplayFixture::start() {
  const auto address = [](const std::string& url) { return url.substr(url.rfind('/') + 1); };
  allot.reset();
  allot.emplace(
      Command{getProgramPath("allot"), "serve", "--no-fence", "--kubeconfig", getKubeconfigPath(), "--extender-listen",
              address(extenderUrl), "--metrics-listen", address(metricsUrl), "--webhook-listen", address(webhookUrl),
              "--webhook-cert", tempDirectory_.getPath("tls.crt"), "--webhook-key", tempDirectory_.getPath("tls.key")},
      Redirects{tempDirectory_.getPath("allot.log")});
  kube::HttpClient probe(metricsUrl);
  allot->waitUntilReady([&] { return probe.get("/readyz").value_or(kube::HttpResponse()).status == 200; });
}

kube::HttpClient ReplayFixture::makeClient(const std::string& url) const {
  return kube::HttpClient(url, {.tls = {.caPem = server.getCertificatePem()}});
}

std::string makeExtenderArgs(std::string_view pod, int firstNode, int count) {
  std::string body = absl::StrCat(R"({"Pod":)", pod, R"(,"Nodes":null,"NodeNames":[)");
  for (int i = 0; i < count; ++i) absl::StrAppend(&body, i == 0 ? "\"" : ",\"", getNodeName(firstNode + i), "\"");
  return body + "]}";
}

std::string getBodyOrThrow(kube::HttpResult reply) {
  if (!reply) throw Error(reply.error().message);
  if (reply->status != 200) throw Error(absl::StrCat("status ", reply->status, ": ", reply->body));
  return std::move(reply->body);
}

size_t downloadObjects(const std::string& kubeconfig) {
  kube::Api api(getOrThrow(kube::connect({.kubeconfig = kubeconfig}), "bench"));
  std::atomic<size_t> bytes = 0;
  std::vector<std::jthread> lists;
  for (const char* path : {"/api/v1/pods", "/api/v1/nodes", "/api/v1/namespaces", "/apis/allot.dev/v1alpha1/queues",
                           "/apis/allot.dev/v1alpha1/nodelabels", "/apis/allot.dev/v1alpha1/reservations"}) {
    lists.emplace_back([&, path] {
      std::string next;
      do {
        constexpr std::string_view kKey = R"("continue":")";
        const std::string page =
            api.get(absl::StrCat(path, "?limit=500", next.empty() ? "" : "&continue=", kube::urlEscape(next))).value();
        bytes += page.size();
        const size_t key = page.find(kKey);
        const size_t token = key + kKey.size();
        next = key == std::string::npos ? "" : page.substr(token, page.find('"', token) - token);
      } while (!next.empty());
    });
  }
  lists.clear();
  return bytes;
}

}  // namespace allot::bench
