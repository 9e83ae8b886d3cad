#include "kube/objects/read_status.h"

#include "kube/objects/reservation.h"

namespace allot::kube {

QueueReport readQueueStatus(Field queue) {
  const Field status = queue["status"];
  QueueReport report{.name = queue["metadata"]["name"].asString(),
                     .parent = queue["spec"]["parent"].asString(),
                     .state = (status["state"] ? status : queue["spec"])["state"].asString(),
                     .running = status["running"].asInteger().value_or(0),
                     .waiting = status["waiting"].asInteger().value_or(0)};
  for (const Field condition : status["conditions"].getItems()) {
    if (condition["status"].asStringView() == "True") continue;
    (condition["type"].asStringView() == "Ready" ? report.errorMessage : report.warnings.emplace_back()) =
        condition["message"].asString();
  }
  if (status["observedGeneration"].asInteger() != queue["metadata"]["generation"].asInteger()) {
    report.warnings.emplace_back("Allot has not reported on its present spec; is Allot running?");
  }
  for (const Field partition : status["partitions"].getItems()) {
    std::map<std::string_view, QueueAmounts> rows;
    for (const QueueAmountField& amountField : kQueueAmountFields) {
      for (const auto [resource, amount] : partition[amountField.name].getMembers()) {
        rows[resource].resource = resource;
        rows[resource].*amountField.field = Amount::parse(Field(amount).asStringView()).value_or(Amount());
      }
    }
    std::vector<QueueAmounts>& partitionRows = report.partitions[partition["name"].asString()];
    for (auto& [resource, row] : rows) partitionRows.push_back(std::move(row));
  }
  return report;
}

ReservationReport readReservationStatus(Field reservation) {
  using enum ReservationPhase;
  ReservationInfo info = decodeReservation(reservation);
  ReservationReport report{info.uid, info.namespaceName, info.name, Accepted, std::move(info.admission)};
  for (const ReservationPhase phase : {Rejected, Active, Completed}) {
    if (reservation["status"]["phase"].asStringView() == toString(phase)) report.phase = phase;
  }
  for (const Field condition : reservation["status"]["conditions"].getItems()) {
    if (condition["type"].asStringView() != "AtRisk" || condition["status"].asStringView() != "True") continue;
    report.risk = {condition["reason"].asString(), condition["message"].asString()};
  }
  return report;
}

}  // namespace allot::kube
