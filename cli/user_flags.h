#pragma once

// The flags of user_commands.h. Only main.cc includes this, because CLI11 is slow to compile.

#include <CLI/CLI.hpp>

#include "cli/user_commands.h"

namespace allot::cli {

class UserCommands {
 public:
  UserCommands(CLI::App& app, Result<void>& result) : app_(app), result_(result) {}

  void addInspectionCommands() {
    const auto queues = std::make_shared<QueuesFlags>();
    CLI::App* command = addOnlineCommand("queues", "Show the queue tree and its use",
                                         [queues](const CommonFlags& common) { return showQueues(common, *queues); });
    command->add_option("QUEUE", queues->root, "Only this queue and its descendants");
    command->add_option("-p,--partition", queues->partition, "Only this partition");
    command->add_option("-r,--resource", queues->resource, "Default: the one that each queue uses most of");

    addOnlineCommand("partitions", "Show each kind of node and its free room", showPartitions);

    const auto query = std::make_shared<HeadroomQuery>();
    command = addOnlineCommand("headroom", "Show what a queue could start now",
                               [query](const CommonFlags& common) { return showHeadroom(common, *query); });
    command->add_option("QUEUE", query->queue, "Default: the namespace's");
    command->add_option("-l,--labels", query->labels, "An expression, such as \"gpu && !spot\"");
    command->add_option("--fits", query->fits, "Count the pods that fit, each like cpu=4,memory=8Gi");
    command->add_option("--locality", query->locality, "Only there, such as rack=r1");
    command->add_option("--avoid", query->avoid, "Not there, such as node=n3");
    command->add_option("--at", query->at, "Not now but at this time, or this long from now");
    command->add_option("--for", query->length, "How long the room must stay free");

    const auto pod = std::make_shared<std::string>();
    addOnlineCommand("explain", "Say why a pod waits, and what would help",
                     [pod](const CommonFlags& common) { return explainPod(common, *pod); })
        ->add_option("POD", *pod)
        ->required();
  }

  void addReservationCommands() {
    const auto calendar = std::make_shared<CalendarFlags>();
    CLI::App* command =
        addOnlineCommand("calendar", "Show reservations on a timeline",
                         [calendar](const CommonFlags& common) { return showCalendar(common, *calendar); });
    command->add_flag("-A,--all-namespaces", calendar->allNamespaces);
    command->add_option("--from", calendar->from, "A date, or a time from now");
    command->add_option("--for", calendar->length, "How much the timeline shows");

    const auto flags = std::make_shared<BookFlags>();
    command = addOnlineCommand("book", "Reserve room, or ask when there is some",
                               [flags](const CommonFlags& common) { return bookReservation(common, *flags); });
    command->add_option("NAME", flags->name)->required();
    command->add_option("--pod", flags->pod, "What each pod asks for, such as cpu=4,nvidia.com/gpu=8")->required();
    command->add_option("--duration", flags->duration, "Such as 4h")->required();
    command->add_option("--count", flags->count, "How many pods");
    command->add_option("--gang-size", flags->gangSize, "How many of them at once; by default all")->default_str("");
    command->add_option("--queue", flags->queue, "Default: the namespace's");
    command->add_option("-l,--labels", flags->labels, "An expression, such as \"gpu && !spot\"");
    auto* earliest = command->add_option("--earliest", flags->earliest, "A date, or a time from now");
    auto* deadline = command->add_option("--deadline", flags->deadline, "When it must have ended");
    auto* cron = command->add_option("--cron", flags->cron, "Repeat, such as \"0 20 * * 1-5\"");
    auto* window = command->add_option("--window", flags->window, "How long each occurrence's window stays open");
    cron->excludes(earliest)->excludes(deadline)->needs(window->needs(cron));
    command->add_option("--time-zone", flags->timeZone, "Of --cron")->needs(cron);
    command->add_option("--prefer", flags->prefer)
        ->transform(CLI::IsMember({"Early", "Late", "LowCost"}, CLI::ignore_case));
    command->add_option("--at-end", flags->atEnd)->transform(CLI::IsMember({"Release", "Evict"}, CLI::ignore_case));
    command->add_flag("--dry-run", flags->dryRun, "Tell when it would start, and book nothing");
  }

  void addOfflineCommands() {
    constexpr const char* kFilesHelp = "Manifests: a file, a directory, or - for standard input";
    const auto files = std::make_shared<std::vector<std::string>>();
    addOfflineCommand("check", "Validate manifests, without a cluster",
                      [files](const CommonFlags& common) { return checkManifests(common, *files); })
        ->add_option("-f,--filename", *files, kFilesHelp)
        ->required()
        ->default_str("");

    const auto flags = std::make_shared<SimulateFlags>();
    CLI::App* command = addOfflineCommand("simulate", "Run a workload on a virtual clock, without a cluster",
                                          [flags](const CommonFlags& common) { return simulate(common, *flags); });
    command->add_option("-f,--filename", flags->files, kFilesHelp)->required()->default_str("");
    command->add_option("-w,--workload", flags->workload, "A CSV file of pods to submit");
    command->add_option("--separator", flags->separator, "Between its columns, if not a comma, semicolon or tab");
    auto* after = command->add_option("--after", flags->after, "Compare with a run that also has these manifests");
    command->add_option("--before", flags->before, "Manifests for the first run alone")
        ->needs(after->default_str(""))
        ->default_str("");
    command->add_option("--start", flags->start, "Default: the workload's earliest date, else now");
    command->add_option("--until", flags->until, "Stop this long after the start, such as 48h");
    command->add_flag("--pods", flags->pods, "Also list every pod");
  }

  // kubectl also accepts its flags before the subcommand. The administrative subcommands would ignore them there and
  // use the wrong cluster, so they reject them.
  void acceptLeadingFlags() {
    std::vector<CLI::Option*> leadingOptions = addCommonFlags(app_, true);
    for (CLI::Option* option : leadingOptions) option->group("");
    app_.parse_complete_callback([&app = app_, leadingOptions, userCommands = userCommands_] {
      for (const CLI::App* subcommand : app.get_subcommands()) {
        for (const CLI::Option* option : leadingOptions) {
          if (option->empty() || std::ranges::contains(userCommands, subcommand)) continue;
          throw CLI::ValidationError(option->get_name(false, true) + " must come after " + subcommand->get_name());
        }
      }
    });
  }

 private:
  using CommandHandler = std::function<Result<void>(const CommonFlags&)>;

  std::vector<CLI::Option*> addCommonFlags(CLI::App& command, bool online) {
    std::vector<CLI::Option*> options{
        command.add_option("-n,--namespace", common_->namespaceName,
                           online ? "Default: the context's" : "For objects that name none"),
        command.add_option("-o,--output", common_->output, "Default: text")
            ->transform(CLI::IsMember({"json", "yaml"}, CLI::ignore_case)),
        command.add_option("--topology", common_->topology, "As given to allot serve"),
        command.add_option("--reservation-horizon", common_->horizon, "As given to allot serve")};
    if (!online) return options;
    options.push_back(
        command.add_option("--kubeconfig", common_->kubeconfig, "Default: $KUBECONFIG or ~/.kube/config"));
    options.push_back(command.add_option("--context", common_->context, "The kubeconfig context"));
    return options;
  }

  CLI::App* addCommand(const char* name, const char* summary, CommandHandler handler, bool online) {
    CLI::App* command = userCommands_.emplace_back(app_.add_subcommand(name, summary));
    command->callback(
        [common = common_, handler = std::move(handler), &result = result_] { result = handler(*common); });
    addCommonFlags(*command, online);
    return command;
  }
  CLI::App* addOnlineCommand(const char* name, const char* summary, CommandHandler handler) {
    return addCommand(name, summary, std::move(handler), true);
  }
  CLI::App* addOfflineCommand(const char* name, const char* summary, CommandHandler handler) {
    return addCommand(name, summary, std::move(handler), false);
  }

  CLI::App& app_;
  Result<void>& result_;
  std::shared_ptr<CommonFlags> common_ = std::make_shared<CommonFlags>();
  std::vector<CLI::App*> userCommands_;
};

inline void addUserCommands(CLI::App& app, std::string_view program, Result<void>& result) {
  if (program.ends_with("kubectl-allot")) app.name("kubectl allot");
  UserCommands commands(app, result);
  commands.addInspectionCommands();
  commands.addReservationCommands();
  commands.addOfflineCommands();
  commands.acceptLeadingFlags();
}

}  // namespace allot::cli
