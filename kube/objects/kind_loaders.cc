#include "kube/objects/kind_loaders.h"

#include "kube/objects/decode.h"
#include "kube/objects/names.h"
#include "kube/objects/reservation.h"

namespace allot::kube {

std::span<const KindLoader> getKindLoaders() {
  static constexpr std::array kLoaders = {
      KindLoader{"NodeLabel", kNodeLabelsPath,
                 [](Engine& engine, Field object) { engine.setNodeLabel(decodeNodeLabel(object)); }},
      KindLoader{"Queue", kQueuesPath, [](Engine& engine, Field object) { engine.setQueue(decodeQueue(object)); }},
      KindLoader{"Namespace", "/api/v1/namespaces",
                 [](Engine& engine, Field object) { engine.setNamespace(decodeNamespace(object)); }},
      KindLoader{"Node", "/api/v1/nodes", [](Engine& engine, Field object) { engine.setNode(decodeNode(object)); }},
      KindLoader{"Reservation", kReservationsPath,
                 [](Engine& engine, Field object) { engine.setReservation(decodeReservation(object)); }},
      KindLoader{"Pod", "/api/v1/pods", [](Engine& engine, Field object) { engine.setPod(decodePod(object)); }},
  };
  return kLoaders;
}

}  // namespace allot::kube
