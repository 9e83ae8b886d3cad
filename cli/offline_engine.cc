#include "cli/offline_engine.h"

namespace allot::cli {

Result<std::unique_ptr<Engine>> makeEngine(const CommonFlags& flags) {
  Result<Topology> topology = Topology::parse(flags.topology);
  if (!topology) return std::unexpected("--topology: " + topology.error());
  ReservationSettings settings{.throttlePerStep = Duration()};  // No other thread waits for this engine.
  const Result<Duration> horizon = flags.horizon.empty() ? settings.horizon : parseDuration(flags.horizon);
  if (!horizon || *horizon > absl::Hours(24 * 3660)) {
    return std::unexpected("--reservation-horizon: " + horizon.error_or("it is more than ten years"));
  }
  settings.horizon = *horizon;
  return std::make_unique<Engine>(std::move(*topology), settings);
}

void runUntilIdle(Engine& engine, Time now) {
  engine.setTime(now);
  engine.start();
  do {
    engine.runTimers();
  } while (engine.getNextTimer() <= now);
}

}  // namespace allot::cli
