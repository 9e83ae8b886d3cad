// Random histories, verified by the InvariantChecker. ALLOT_SOAK_STEPS sets the total step count, and ALLOT_SEED the
// first seed. Each history has its own seed, so a failure is quick to reproduce.

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "accounting_audit.h"
#include "invariant_checker.h"
#include "reference_model.h"

namespace allot {
namespace {

constexpr int kStepsPerHistory = 400;
constexpr size_t kMaxPods = 60;

uint64_t getEnvironmentInteger(const char* name, uint64_t defaultValue) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : defaultValue;
}

class History : public InvariantChecker {
 public:
  // Some clusters are large enough for kube-scheduler to sample, and for Allot to search by its indexes.
  explicit History(uint64_t seed) : random_(seed), nodeCount_(seed % 16 == 0 ? 260 : 2 + pickBelow(7)) {
    // With the longer horizon, reservations outlast the history. With the shorter one, they repeat.
    reservationSettings = {drawChance(25) ? absl::Hours(6) : Minutes(8), Seconds(20 + pickBelow(100)),
                           Seconds(10 + pickBelow(60))};
    restart();
    addLabel("gpu");
    addLabel("fast", false);
    for (size_t i = 0; i < nodeCount_; ++i) setRandomNode(absl::StrCat("n", i));
    for (const char* queue : {"top", "a", "b", "c"}) setRandomQueue(queue);
    setNamespace("shared", "a");
    setNamespace("plain", "");
    clearsNominations = drawChance(30);
  }

  // Every `snapshotInterval` steps, if given, it goes on with an Engine made from a snapshot, and destroys the source.
  void runSteps(std::optional<int> snapshotInterval = std::nullopt) {
    bindFault = [this](const Pod&) {
      return drawChance(88) ? BindFault::None : static_cast<BindFault>(1 + pickBelow(4));
    };
    writeFails = [this] { return drawChance(5); };
    rejectsEviction = [this](const Pod&) { return drawChance(5); };
    isStuck = [this](const Pod& pod) {
      const auto node = nodes.find(pod.info.nodeName);
      return node != nodes.end() && !node->second.ready && (disruptedGangs.insert(pod.job), true);
    };
    schedulerRejects = [](const Pod& pod, const NodeInfo& node) {
      return pod.info.podClass.hasResourceClaims && (std::to_underlying(pod.job) % 2 == 0 || node.name.back() % 2 == 0);
    };
    for (int i = 0; i < kStepsPerHistory; ++i) {
      runRandomStep();
      if (snapshotInterval && i % *snapshotInterval == 0) engine = std::make_unique<Engine>(engine->takeSnapshot());
      if (i % 4 == 0 || nodeCount_ <= kNodeSampleSize) checkAccounting();
    }
    reachSteadyState();
    removeEverything();
  }

 private:
  size_t pickBelow(size_t bound) { return random_() % bound; }
  bool drawChance(size_t percent) { return pickBelow(100) < percent; }
  std::string pickOneOf(std::initializer_list<const char*> choices) {
    return choices.begin()[pickBelow(choices.size())];
  }
  std::string pickExpression() {
    return ReferenceModel::kExpressions.at(pickBelow(ReferenceModel::kExpressions.size()));
  }
  std::string pickNode() { return absl::StrCat("n", pickBelow(nodeCount_)); }
  std::string pickTenant() { return pickOneOf({"a", "a", "b", "b", "c", "c", "shared"}); }
  std::string pickRequest() {
    return pickOneOf({"cpu=1", "cpu=1,memory=2", "cpu=2,memory=1", "cpu=4", "cpu=7,memory=4", "memory=6", "cpu=1,gpu=1",
                      "cpu=2,gpu=4"});
  }
  template <class Objects>
  auto* pickObject(Objects& objects) {
    return objects.empty() ? nullptr : &std::next(objects.begin(), std::ptrdiff_t(pickBelow(objects.size())))->second;
  }

  void setRandomNode(const std::string& name) {
    const bool gpu = drawChance(30);
    NodeInfo node{.name = name,
                  .labels = {{kRack, pickOneOf({"r0", "r1"})},
                             {"gpu", gpu ? "yes" : "no"},
                             {"fast", drawChance(25) ? "yes" : "no"}},
                  .allocatable = parseAmounts(
                      pickOneOf({"cpu=4,memory=8,pods=4", "cpu=8,memory=8,pods=30", "cpu=8,memory=16,pods=30"})),
                  .ready = drawChance(95),
                  .cordoned = drawChance(5)};
    if (gpu) node.allocatable.add(parseAmounts("gpu=4"));
    if (drawChance(5)) node.taints = {{"special", "", "NoSchedule"}};
    setNode(node);
  }

  void setRandomQueue(const std::string& name) {
    QueueSpec spec{.name = name, .parent = name == "a" || name == "b" ? "top" : "", .allowedNamespaces = {"shared"}};
    if (drawChance(5)) spec.parent = pickOneOf({"", "top", "c", "a", "lost"});
    for (size_t entries = 1 + pickBelow(3); entries-- > 0;) {
      spec.capacity.push_back(
          makeCapacity(entries == 0 && drawChance(70) ? "*" : pickExpression(),
                       pickOneOf({"", "all=25%", "all=50%", "all=50%", "all=100%", "cpu=6", "gpu=2", "memory=8"}),
                       pickOneOf({"", "", "", "", "all=50%", "all=75%", "cpu=10", "gpu=4,cpu=80%"})));
    }
    if (drawChance(10)) spec.defaultLabels = pickExpression();
    if (drawChance(6)) spec.state = drawChance(50) ? QueueState::Closed : QueueState::Observe;
    if (drawChance(10)) spec.maxPerNamespace = Percent::parse("50%").value();
    if (drawChance(10)) spec.minRuntime = Seconds(40);
    if (drawChance(30))
      spec.reservations = {Percent::getHundredPercent(), Percent::parse(pickOneOf({"100%", "50%"})).value(),
                           Seconds(100)};
    spec.borrowIdlePartitions = drawChance(85);
    if (drawChance(20)) spec.priority = 1;
    if (drawChance(40)) spec.maxReclaimDelay = Seconds(pickBelow(40));
    if (drawChance(4)) spec.maxPodPriority = 1;
    if (drawChance(4)) spec.defaultRuntime = Seconds(50);
    if (drawChance(3)) spec.maxRuntime = Seconds(60);
    setQueue(spec);
  }

  // Returns a workload that uses the reservation.
  Workload setRandomReservation() {
    const std::string namespaceName = pickTenant();
    const std::string name = pickOneOf({"r0", "r1"});
    const bool longHorizon = reservationSettings.horizon > absl::Hours(1);
    ReservationSpec spec{
        .queue = namespaceName == "shared" || drawChance(10) ? pickOneOf({"a", "c", "top"}) : namespaceName,
        .mode = static_cast<Mode>(pickBelow(4)),
        .prefer = static_cast<Prefer>(pickBelow(3)),
        .atEnd = static_cast<AtEnd>(pickBelow(2))};
    const std::string request = drawChance(40) ? "cpu=1" : pickRequest();
    Duration window = Seconds(pickBelow(60));
    for (size_t stages = drawChance(25) ? 2 : 1; stages > 0; --stages) {
      const auto gang = static_cast<int64_t>(1 + pickBelow(2));
      const bool singleStage = stages == 1 && spec.stages.empty();
      spec.stages.push_back(
          makeStage(stages == 1 ? request : pickRequest(), drawChance(25) ? 2 * gang : gang, gang,
                    longHorizon && singleStage && drawChance(40) ? absl::Hours(4) : Seconds(5 + pickBelow(90)),
                    drawChance(50)   ? "*"
                    : drawChance(50) ? pickExpression()
                                     : ""));
      window += spec.stages.back().duration;
    }
    if (!longHorizon && drawChance(20)) {
      spec.repeat = {"*/2 * * * *", {}, window};
    } else {
      spec.earliest = now + Seconds(pickBelow(80)) - Seconds(20);
      spec.deadline = *spec.earliest + window + Seconds(20);
    }
    setReservation(namespaceName, name, std::move(spec));
    return {.namespaceName = namespaceName, .request = request, .keys = {.reservation = name}};
  }

  void mutateReservations() {
    const size_t choice = pickBelow(10);
    ReservationInfo* info = pickObject(reservations);
    if (choice < 5 || info == nullptr) {
      Workload workload;
      const auto addReservation = [&] { workload = setRandomReservation(); };
      choice < 2 ? checkPlan(addReservation) : addReservation();
      return drawChance(60) ? submitRandomWorkload(workload) : void();
    }
    if (choice < 6) return removeReservation(std::string(info->namespaceName), std::string(info->name));
    if (choice < 7) {
      ReservationSpec longer = info->spec;
      longer.stages[0].duration += Seconds(pickBelow(20));
      return setReservation(info->namespaceName, info->name, std::move(longer));
    }
    // What is not stored before a restart is lost.
    for (auto& [key, stored] : reservations) {
      if (drawChance(80)) storeStatus(stored);
    }
  }

  void submitRandomWorkload(Workload workload) {
    if (pods.size() >= kMaxPods) return;
    workload.count = static_cast<int>(1 + pickBelow(5));
    workload.priority = drawChance(75) ? 0 : static_cast<int32_t>(pickBelow(3));
    PodKeys& keys = workload.keys;
    if (drawChance(5)) keys.reservation = pickOneOf({"r0", "r1"});
    if (drawChance(workload.namespaceName == "shared" ? 60 : 2)) keys.queue = pickOneOf({"b", "c", "c", "top", "lost"});
    if (drawChance(20)) keys.labels = pickExpression();
    if (drawChance(10)) keys.placement = pickOneOf({"pack", "spread"});
    if (drawChance(5)) keys.reclaim = "last";
    if (drawChance(20)) {
      keys.gang = "owner";
      keys.gangSize = absl::StrCat(std::max(1, workload.count - 1 + static_cast<int>(pickBelow(5) + 1) / 3));
      if (drawChance(25)) keys.gangWithin = pickOneOf({"rack", "partition", "node"});
    } else if (drawChance(12)) {
      keys.locality = "node=" + pickNode();
      keys.relax = pickOneOf({"", "never", "rack=5s,any=20s"});
    } else if (drawChance(5)) {
      keys.avoid = "node=" + pickNode();
    }
    if (drawChance(25)) workload.runDuration = Seconds(1 + pickBelow(60));
    if (drawChance(4)) workload.boundTo = pickNode();
    workload.edit = [variant = pickBelow(30), bound = !workload.boundTo.empty()](PodInfo& pod) {
      PodClassSpec& podClass = pod.podClass;
      podClass.gracePeriod = kGrace;
      if (variant == 0) podClass.constraints.nodeSelector = makeSelector("fast", "yes");
      if (variant == 1) podClass.constraints.nodeSelector = makeSelector(std::string(kRack), "r0");
      if (variant == 2) podClass.constraints.tolerations = {Toleration()};
      if (variant == 3) podClass.onePerNode = true;
      if (variant == 4) podClass.hasResourceClaims = true;
      if (variant == 5 || variant == 6) podClass.maxLifetime = Seconds(30);
      if (variant == 7 || variant == 8) podClass.preferences = Preferences::Own;
      if (variant == 9) pod.hasOtherGates = !bound;
      if (variant == 10 || variant == 11) podClass.gracePeriod = Minutes(20);
      if (variant == 12) podClass.mayPreempt = false;
      podClass.exempt = bound && variant % 2 == 0;
    };
    workload.usesFullGracePeriod = true;
    // The invariants cover only the pods that Allot can know about.
    const bool bypasses = !workload.boundTo.empty();
    webhook = drawChance(80);
    jobs_.push_back(submit(std::move(workload)));
    if (!bypasses) return;
    disruptedGangs.insert(jobs_.back());
    deliverAllEvents();
  }

  void mutatePod(Pod& pod) {
    disruptedGangs.insert(pod.job);
    const size_t choice = pickBelow(10);
    if (choice < 3) return terminate(pod);
    if (choice < 4) {
      // kube-scheduler can be in the middle of an attempt when the pod goes.
      const PodInfo copy = pod.info;
      const bool tried = pod.queued && pod.isPending();
      erase(pod);
      deliverAllEvents();
      if (tried && !nodes.empty()) engine->filter(copy, std::array{std::string_view(nodes.begin()->first)});
    } else if (choice < 7 && pod.occupiesNode()) {
      finish(pod, drawChance(70) ? PodPhase::Succeeded : PodPhase::Failed);
    } else if (choice < 8) {
      addPod(pod.job);
      if (!pod.info.usesAllotScheduler) deliverAllEvents();
    } else if (pod.isPending()) {
      stalePod_ = pod.info;
      pod.info.hasOtherGates = false;
      publish(pod);
      retryUnschedulable();
    } else if (drawChance(50) && pod.occupiesNode()) {
      resizePod(pod);
    } else {
      publish(pod);
    }
  }

  // An edited pod moves to another scheduling unit, and often back again.
  void editPendingPod() {
    Pod* pod = pods.contains(editedPodUid_) && drawChance(60) ? &pods[editedPodUid_] : pickObject(pods);
    if (pod == nullptr || !pod->isPending() || !pod->assumedOn.empty() || pod->isBindingInFlight(now)) return;
    editedPodUid_ = pod->info.uid;
    disruptedGangs.insert(pod->job);
    PodClassSpec& podClass = pod->info.podClass;
    const size_t choice = pickBelow(10);
    if (choice < 5) podClass.keys.placement = podClass.keys.placement.empty() ? "pack" : "";
    if (choice == 5) podClass.keys.labels = drawChance(50) ? pickExpression() : "";
    if (choice == 6) podClass.keys.queue = pickOneOf({"", "b", "c"});
    if (choice == 7) podClass.keys.reservation = pickOneOf({"", "r0"});
    if (choice > 7) podClass.request.set("cpu", Amount::fromUnits(1 + pickBelow(4)));
    publish(*pod);
    retryUnschedulable();
  }

  void resizePod(Pod& pod) {
    PodInfo resized = pod.info;
    resized.podClass.request.set("cpu", Amount::fromUnits(1 + pickBelow(4)));
    if (!engine->admitResize(resized, false) || drawChance(20)) return;
    pod.info = std::move(resized);
    publish(pod);
    deliverAllEvents();  // The kubelet, not Allot, checks that the resize fits the node.
  }

  void mutateCluster() {
    const size_t choice = pickBelow(20);
    if (choice < 4) return setRandomNode(pickNode());
    if (choice < 5) return removeNode(pickNode());
    if (const std::string name = pickNode(); choice < 7 && nodes.contains(name)) {
      return editNode(name, [&](NodeInfo& node) { (drawChance(50) ? node.ready : node.cordoned) ^= true; });
    }
    if (choice < 11) return setRandomQueue(pickOneOf({"top", "a", "b", "c"}));
    if (choice < 12) return drawChance(50) ? removeQueue(pickOneOf({"top", "a", "b", "c"})) : void();
    if (choice < 13) return drawChance(20) ? removeLabel("fast") : addLabel(pickOneOf({"fast", "gpu"}), drawChance(50));
    if (choice < 14)
      return drawChance(10) ? removeNamespace("shared")
                            : setNamespace(pickOneOf({"shared", "shared", "b"}), pickOneOf({"a", "b", "c", ""}));
    if (choice < 16 && !jobs_.empty()) {
      const Job job = jobs_[pickBelow(jobs_.size())];
      return drawChance(25) ? removeDisruptionBudget(job)
                            : setDisruptionBudget(job, static_cast<int32_t>(pickBelow(3)));
    }
    if (choice < 17) return relist();
    if (choice < 18) return restartWithShuffledLists();
    redeliverEvents();
  }

  void restartWithShuffledLists() {
    restart([&](auto& lists) {
      listReservations(lists);
      std::ranges::shuffle(lists, random_);
    });
  }

  // Redelivers objects as a relist does, and a stale event from before a pod was bound.
  void redeliverEvents() {
    if (const NodeInfo* node = pickObject(nodes)) setNode(*node);
    if (const QueueSpec* queue = pickObject(queues)) setQueue(*queue);
    if (const NodeLabelSpec* label = pickObject(labels)) setLabel(*label);
    if (const std::string name = pickNode(); !nodes.contains(name)) removeNode(name);
    if (!pods.contains(stalePod_.uid)) return engine->removePod(stalePod_.uid);
    if (pods[stalePod_.uid].isFinished()) return;
    deliverAllEvents();
    engine->setPod(stalePod_);
  }

  void moveClock() {
    // A binding without a response is resolved from the watch, so the watch must not lag by a minute.
    const size_t choice = pickBelow(20);
    if (choice == 0) return setClockBack(Milliseconds(pickBelow(20'000)));
    advanceClock(choice < 3 ? Seconds(pickBelow(120)) : Milliseconds(pickBelow(2000)));
    if (choice < 3) deliverAllEvents();
    engine->runTimers();
  }

  void recordReports() {
    for (const auto& [name, spec] : queues) {
      for (const QueueAmounts& row : getQueueReport(name).total) {
        for (const QueueAmountField& field : kQueueAmountFields)
          absl::StrAppend(&decisionTrace, (row.*field.field).format(), " ");
      }
      for (const char* at : {"", "40s"}) {
        const auto headroom = engine->getHeadroom({.queue = name, .labels = "*", .fits = "cpu=2,memory=1", .at = at});
        if (headroom)
          recordDecision("headroom ", name, " ", *headroom->fits, " ", headroom->fitsAfterPreemption.value_or(0));
      }
    }
    for (const auto& [uid, pod] : pods) {
      const std::optional<Explanation> explanation = pod.isPending() ? engine->explain(uid) : std::nullopt;
      if (!explanation || !explanation->overall) continue;
      recordDecision("explain ", uid, " ", explanation->overall->position, " ", explanation->limits.size(), " ",
                     explanation->alternativePartitions.size());
    }
  }

  void runRandomStep() {
    const size_t choice = pickBelow(116);
    if (choice >= 110) {
      editPendingPod();
    } else if (choice < 8) {
      submitRandomWorkload({.namespaceName = drawChance(12) ? "plain" : pickTenant(), .request = pickRequest()});
    } else if (choice < 20) {
      if (Pod* pod = pickObject(pods)) mutatePod(*pod);
    } else if (choice < 34) {
      delayObjectEvents = drawChance(30);
      choice < 28 ? mutateCluster() : mutateReservations();
      delayObjectEvents = false;
      engine->decide();
    } else if (choice < 38) {
      runFor(Milliseconds(pickBelow(8000)));
      recordReports();
    } else if (choice < 44) {
      moveClock();
    } else if (choice < 47) {
      if (nodeCount_ <= kNodeSampleSize) checkHeadroom(pickTenant(), pickExpression(), pickRequest());
    } else {
      for (size_t turns = 1 + pickBelow(4); turns-- > 0;) {
        if (choice < 56 && deliverObjectEvent(pickBelow(6))) engine->decide();
        if (choice >= 50 && choice < 68) deliverEvent();
        if (choice >= 65 && choice < 82) scheduleOne();
        if (choice >= 80 && choice < 90) collectRequests();
        if (choice >= 88) completeCall(pickBelow(3));
      }
    }
  }

  void reachSteadyState() {
    bindFault = {};
    writeFails = {};
    rejectsEviction = {};
    schedulerRejects = {};
    for (const Job job : jobs_) {
      for (Pod* pod : listPods(job)) {
        const std::string& node = pod->isPending() ? pod->bindingNode : pod->info.nodeName;
        if (node.empty() || nodes.contains(node)) continue;
        disruptedGangs.insert(job);
        erase(*pod);  // as the pod garbage collector does
      }
    }
    runUntilIdle();
    for (const auto& [key, info] : std::map(reservations)) {
      const std::optional<Acceptance> accepted = getStatus(info.name, info.namespaceName).admission.accepted;
      if (accepted && accepted->spec.repeat) removeReservation(info.namespaceName, info.name);
    }
    checkSteadyState();
  }

  void removeEverything() {
    while (!pods.empty() || !nodes.empty() || !reservations.empty()) {
      if (Pod* pod = drawChance(70) ? pickObject(pods) : nullptr) erase(*pod);
      if (!nodes.empty() && drawChance(30)) removeNode(std::string(nodes.begin()->first));
      if (const ReservationInfo* info = drawChance(10) ? pickObject(reservations) : nullptr) {
        removeReservation(std::string(info->namespaceName), std::string(info->name));
      }
      if (drawChance(10)) runUntilIdle();
    }
    checkNoStateRetained();
  }

  std::mt19937_64 random_;
  size_t nodeCount_;
  std::vector<Job> jobs_;
  PodInfo stalePod_;
  std::string editedPodUid_;
};

thread_local std::array<char, 64> crashMessage;

// A crash must report its seed too.
void printSeedAndReraise(int signal) {
  std::ignore = write(STDERR_FILENO, crashMessage.data(), crashMessage.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Returns whether every invariant held.
bool runHistory(uint64_t seed) {
  const std::string name = absl::StrCat("ALLOT_SEED=", seed, " ALLOT_SOAK_STEPS=1");
  crashMessage.fill(' ');
  name.copy(crashMessage.data(), crashMessage.size());
  SCOPED_TRACE(name);
  History history(seed);
  try {
    history.runSteps();
    if (const char* directory = std::getenv("ALLOT_TRACE_DIRECTORY")) {
      std::ofstream(absl::StrCat(directory, "/", seed)) << history.decisionTrace;
    }
    return true;
  } catch (const std::exception& fault) {
    ADD_FAILURE() << name << ": " << fault.what() << "\n" << describeState(*history.engine);
    return false;
  }
}

TEST(Simulation, InvariantsHoldInRandomHistories) {
  constexpr int kMaxFailures = 20;
  std::atomic<uint64_t> next = getEnvironmentInteger("ALLOT_SEED", 1);
  const uint64_t end =
      next + std::max<uint64_t>(1, getEnvironmentInteger("ALLOT_SOAK_STEPS", 60'000) / kStepsPerHistory);
  std::atomic<int> failures = 0;
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE}) std::signal(signal, printSeedAndReraise);
  std::vector<std::jthread> threads(std::max(1U, std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (uint64_t seed = next++; seed < end && failures < kMaxFailures; seed = next++) {
        failures += runHistory(seed) ? 0 : 1;
      }
    });
  }
  threads.clear();
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE}) std::signal(signal, SIG_DFL);
}

TEST(Simulation, SnapshotDecidesLikeItsSource) {
  const uint64_t first = getEnvironmentInteger("ALLOT_SEED", 1);
  const uint64_t count =
      std::max<uint64_t>(1, getEnvironmentInteger("ALLOT_SOAK_STEPS", 200'000) / kStepsPerHistory / 10);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    History original(seed);
    History copied(seed);
    original.runSteps();
    copied.runSteps(1 + seed % 7);
    ASSERT_FALSE(original.decisionTrace.empty());
    ASSERT_TRUE(original.decisionTrace == copied.decisionTrace) << "ALLOT_SEED=" << seed;
  }
}

}  // namespace
}  // namespace allot
