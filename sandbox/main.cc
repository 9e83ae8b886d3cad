#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "sandbox/demo.h"
#include "sandbox/scheduler.h"

namespace allot::sandbox {
namespace {

struct Flags {
  std::string crds = "crds";
  std::string examples;
  std::string allot = getProgramPath("allot");
  bool keep = false;
  bool bare = false;
  bool noWebhook = false;
};

void runSandbox(const Flags& flags) {
  std::cout << "Starting etcd, kube-apiserver and kube-controller-manager on loopback, with simulated nodes\n";
  const ControlPlane controlPlane;
  Cluster cluster(controlPlane.connect());
  cluster.installCrds(flags.crds);
  addDemoNodes(cluster);

  std::cout << (flags.bare ? "Starting kube-scheduler\n" : "Starting Allot and kube-scheduler\n");
  AllotServer allot(controlPlane, flags.allot);
  if (!flags.bare) allot.start({.webhook = !flags.noWebhook});
  const Scheduler scheduler =
      flags.bare ? Scheduler(controlPlane) : Scheduler(controlPlane, allot.getSchedulerConfig());
  if (!flags.examples.empty()) {
    std::cout << "Creating the objects in " << flags.examples << "\n";
    runDemo(controlPlane, allot, flags.examples, std::cout);
    if (!flags.keep) return;
  }

  // Until now a signal ends the process at once, which also kills its children and removes its files.
  static volatile std::sig_atomic_t interrupted = 0;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, [](int) { interrupted = 1; });
  std::cout << "\nThe cluster is up until you press Ctrl-C.\n  export KUBECONFIG=" << controlPlane.getKubeconfigPath()
            << "\n";
  if (!flags.bare) std::cout << "  Metrics: " << allot.getMetricsUrl() << "/metrics\n";
  std::cout << "  Logs: " << controlPlane.getLogPath("*") << "\n";
  while (interrupted == 0) ::sleep(1);
}

}  // namespace
}  // namespace allot::sandbox

int main(int argc, char** argv) {
  allot::sandbox::Flags flags;
  CLI::App app("A real Kubernetes control plane on loopback, with simulated nodes, scheduled by Allot.");
  app.add_option("--crds", flags.crds, "Directory of Allot's CustomResourceDefinitions")->capture_default_str();
  auto* examples = app.add_option("--examples", flags.examples, "Create these objects, print the outcome and exit")
                       ->check(CLI::ExistingPath);
  app.add_flag("--keep", flags.keep, "Stay up after the examples");
  app.add_option("--allot", flags.allot, "The allot program")->capture_default_str();
  app.add_flag("--no-webhook", flags.noWebhook, "Run Allot without its admission webhook");
  app.add_flag("--bare", flags.bare, "Run kube-scheduler without Allot")->excludes(examples);
  CLI11_PARSE(app, argc, argv);
  std::cout << std::unitbuf;
  try {
    allot::sandbox::runSandbox(flags);
  } catch (const std::exception& error) {
    std::cerr << "allot-sandbox: " << error.what() << "\n";
    return 1;
  }
}
