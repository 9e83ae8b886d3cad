#include "core/engine/engine_state.h"

#include "core/placement/strategy.h"

namespace allot {

EngineState::EngineState(Topology topology) : cluster(std::move(topology), Strategy::listRankings()) {}

EngineState::EngineState(const EngineState& source) : EngineState(source.cluster.nodes.getTopology()) {
  PointerMap pointers;
  cluster.copyFrom(source.cluster, pointers);
  units.copyFrom(source.units, pointers);
  cluster.capacityReservations.copyFrom(source.cluster.capacityReservations, pointers);
  pointers.finish();

  unschedulable.copyFrom(source.unschedulable, pointers);
  preemptions.copyFrom(source.preemptions, pointers);
  patches.copyFrom(source.patches);
  evictions.copyFrom(source.evictions);
  stateMachine.copyFrom(source.stateMachine, pointers);
  assumptions.copyFrom(source.assumptions);
  tracker.copyFrom(source.tracker, pointers);
  reservations.copyFrom(source.reservations);
  activations.copyFrom(source.activations, pointers);
  control = source.control;
}

}  // namespace allot
