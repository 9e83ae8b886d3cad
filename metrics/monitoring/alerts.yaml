groups:
- name: allot
  rules:
  - alert: AllotHasNoLeader
    expr: absent(allot_leader == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of Allot is deciding
      description: Pods in queues do not start. If no replica is up, they cannot be created either.

  - alert: AllotHasNoScheduler
    expr: max(allot_scheduler_active) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of Allot has a working kube-scheduler
      description: Pods in queues are not bound, and no replica can take over. See the kube-scheduler containers' logs.

  - alert: AllotWritesFail
    # Evictions and explanations are refused in normal use, by disruption budgets and by newer versions of the pod.
    expr: |
      sum by (kind) (rate(allot_api_writes_total{outcome="failed", kind!~"evict|explain"}[5m]))
        / sum by (kind) (rate(allot_api_writes_total[5m])) > 0.25
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: 'The API server refuses Allot''s writes of the kind {{ $labels.kind }}'
      description: '{{ $value | humanizePercentage }} of them fail. The leader''s log has the cause.'

  - alert: AllotCannotAnswer
    expr: sum by (verb, outcome) (rate(allot_requests_total{outcome=~"not_ready|malformed"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: 'Calls to {{ $labels.verb }} end as {{ $labels.outcome }}'
      description: Either the caller reaches a replica that is not ready to decide, or Allot cannot read what it sends.

  - alert: AllotQueueBroken
    expr: max by (queue) (allot_queue_ready) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: 'Queue {{ $labels.queue }} is invalid, and its pods wait'
      description: 'kubectl describe aq {{ $labels.queue }} gives the cause.'

  - alert: AllotQueueStarves
    # Below its guarantee in every guaranteed resource that it waits for.
    expr: |
      min by (queue, partition) (
        (allot_queue_guaranteed > 0) - allot_queue_used and allot_queue_pending > 0
      ) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: 'Queue {{ $labels.queue }} waits while below its guarantee in {{ $labels.partition }}'
      description: The annotation allot.dev/waiting on its pods says why.

  - alert: AllotBookingAtRisk
    expr: max(allot_reservations_at_risk) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} reservations may not be delivered'
      description: Their condition AtRisk gives the cause.

  - alert: AllotQueueOverMax
    expr: max by (queue, partition, resource) (allot_queue_used - allot_queue_max) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: 'Queue {{ $labels.queue }} uses more {{ $labels.resource }} than its max in {{ $labels.partition }}'
      description: The max was lowered, nodes were lost, or pods started without Allot. Nothing is evicted for that.

  - alert: AllotIsBypassed
    expr: max by (queue) (allot_queue_bypassed_pods) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: '{{ $value }} pods of queue {{ $labels.queue }} reached their nodes without Allot'
      description: They are charged, but no limit held them back. This is expected while a queue is being adopted.
