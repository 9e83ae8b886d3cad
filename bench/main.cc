#include <CLI/CLI.hpp>
#include <iostream>

#include "bench/benchmarks.h"

int main(int argc, char** argv) {
  using namespace allot::bench;
  CLI::App app("Measures Allot on a real control plane. Without a subcommand, runs all but the trace.", "./dev bench");
  app.fallthrough();
  Settings settings{ALLOT_CRDS};
  app.add_option("--runs", settings.runs, "Runs behind each median")->check(CLI::PositiveNumber)->capture_default_str();
  app.add_option("--scale", settings.scale, "Multiplies the numbers of nodes and pods")->check(CLI::PositiveNumber);

  std::vector<int> sizes{5000, 500};
  std::string directory;
  std::vector<std::pair<CLI::App*, std::function<void()>>> benchmarks;
  const auto add = [&](const char* name, const char* description, std::function<void()> run) {
    return benchmarks.emplace_back(app.add_subcommand(name, description), std::move(run)).first;
  };
  add("throughput", "Creation to binding, beside a bare kube-scheduler",
      [&] {
        for (const int nodes : sizes) benchmarkThroughput(settings, nodes);
      })
      ->add_option("--nodes", sizes)
      ->capture_default_str();
  add("workloads", "The same from Jobs and Deployments", [&] { benchmarkWorkloads(settings); });
  add("placement", "A gang and pods with locality, beside plain pods", [&] { benchmarkPlacement(settings); });
  add("backlog", "What many waiting pods cost", [&] { benchmarkBacklog(settings); });
  add("wakeup-latency", "How soon a pod starts once it can", [&] { benchmarkWakeupLatency(settings); });
  add("request-latency", "The extender and the webhook, beside a handler that only replies",
      [&] { benchmarkRequestLatency(settings); });
  add("scale", "Memory, start-up, reports and edits on a replayed large cluster", [&] { benchmarkScale(settings); });
  add("startup", "Start-up on the real API server, beside a bare download", [&] { benchmarkStartup(settings); });
  add("decisions", "Core alone, on large clusters", [&] { benchmarkDecisions(settings); });
  add("reservations", "Core alone, with many reservations", [&] { benchmarkReservations(settings); });
  CLI::App* traceCommand =
      add("trace", "Alibaba's cluster-trace-gpu-v2023, all at once", [&] { benchmarkTrace(settings, directory); });
  traceCommand->add_option("DIR", directory, "The directory with its CSV files")
      ->required()
      ->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);

  try {
    for (const auto& [command, run] : benchmarks) {
      if (app.get_subcommands().empty() ? command != traceCommand : command->parsed()) run();
    }
  } catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 1;
  }
}
