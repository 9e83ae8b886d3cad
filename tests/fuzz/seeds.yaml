# Valid objects that between them use every field that Allot reads.
kind: Namespace
metadata: {name: team, labels: {allot.dev/queue: team}}
---
kind: Namespace
metadata: {name: other}
---
kind: NodeLabel
metadata: {name: gpu}
spec:
  exclusive: false
  nodeSelector: {matchLabels: {pool: gpu}, matchExpressions: [{key: spot, operator: NotIn, values: ["yes"]}]}
---
kind: Queue
metadata: {name: top}
spec:
  capacity: [{labels: "*", guaranteed: {all: 100%}, max: {cpu: 90%}}]
  reservations: {maxPercent: 100, averagePercent: 80, averageOver: 24h}
---
kind: Queue
metadata: {name: team}
spec:
  parent: top
  state: Open
  defaultLabels: default
  maxPerNamespace: 100%
  borrowIdlePartitions: true
  capacity:
  - {labels: gpu, guaranteed: {nvidia.com/gpu: 4}, max: {nvidia.com/gpu: 8}}
  - {labels: default, guaranteed: {all: 50%}}
---
kind: Queue
metadata: {name: spare}
spec: {parent: top, allowedNamespaces: ["oth*"], minRuntime: 1s, capacity: [{labels: "gpu || default", max: {memory: 64Gi}}]}
---
kind: Node
metadata: {name: a, labels: {topology.kubernetes.io/rack: r1, cores: "8"}}
spec: {unschedulable: false, taints: [{key: slow, effect: PreferNoSchedule}]}
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}
---
kind: Node
metadata: {name: b, labels: {pool: gpu, topology.kubernetes.io/rack: r2}}
spec: {taints: [{key: gpu, value: "1", effect: NoSchedule}]}
status: {allocatable: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "8", pods: "110"}, conditions: [{type: Ready, status: "True"}]}
---
kind: PodDisruptionBudget
metadata: {name: web, namespace: other, generation: 1}
spec: {selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: Exists}]}}
status: {observedGeneration: 1, disruptionsAllowed: 1}
---
kind: Reservation
metadata: {name: soon, namespace: team, generation: 1, creationTimestamp: "2027-03-01T11:00:00Z"}
spec:
  queue: team
  earliest: "2027-03-01T12:00:30Z"
  deadline: "2027-03-01T14:00:00Z"
  mode: Order
  prefer: Early
  atEnd: Evict
  stages:
  - {name: load, pod: {cpu: 1}, count: 2, gangSize: 1, duration: 1m}
  - {name: train, labels: gpu, pod: {nvidia.com/gpu: 2}, count: 2, gangSize: 2, duration: 10m}
---
kind: Reservation
metadata: {name: weekly, namespace: team, generation: 2, creationTimestamp: "2027-02-01T00:00:00Z"}
spec: &weekly
  queue: team
  prefer: LowCost
  repeat: {cron: "0 20 * * 1", timeZone: Europe/Berlin, window: 4h}
  stages: [{name: main, pod: {cpu: 1}, count: 1, duration: 1h}]
status:
  phase: Accepted
  observedGeneration: 2
  acceptedSpec: *weekly
  acceptedAt: "2027-02-01T00:00:01Z"
  earliestFit: "2027-03-02T00:00:00Z"
  conditions: [{type: Accepted, status: "True", reason: Fits, message: "", lastTransitionTime: "2027-02-01T00:00:01Z"}]
  allocations:
  - {stage: main, start: "2027-03-01T19:00:00Z", end: "2027-03-01T20:00:00Z", occurrence: "2027-03-01T19:00:00Z",
     partition: default, pod: {cpu: "1"}, count: 1}
---
kind: Pod
metadata:
  name: web
  namespace: other
  labels: {app: web, allot.dev/queue: spare}
  annotations: {allot.dev/charged-queue: spare, allot.dev/borrowed: "false", allot.dev/reclaim: last}
  ownerReferences: [{kind: ReplicaSet, uid: set, controller: true}]
spec:
  nodeName: a
  restartPolicy: Always
  terminationGracePeriodSeconds: 30
  containers: [{name: main, ports: [{hostPort: 80}], resources: {requests: {cpu: "6", memory: 1Gi}}}]
status:
  phase: Running
  startTime: "2027-03-01T11:00:00Z"
  conditions: [{type: PodResizePending, reason: Deferred}]
  containerStatuses: [{name: main, resources: {requests: {cpu: "5"}}, allocatedResources: {cpu: "5"}}]
---
kind: Pod
metadata: {name: leaving, namespace: team, deletionTimestamp: "2027-03-01T12:00:10Z"}
spec: {nodeName: b, containers: [{name: main, resources: {requests: {nvidia.com/gpu: "6"}}}]}
status: {phase: Running}
---
kind: Pod
metadata:
  name: local
  namespace: team
  creationTimestamp: "2027-03-01T11:59:00Z"
  annotations: {allot.dev/locality: node=a, allot.dev/relax: "rack=1s,any=5s", allot.dev/avoid: rack=r9, allot.dev/placement: pack}
spec:
  schedulerName: allot
  priority: 10
  preemptionPolicy: PreemptLowerPriority
  activeDeadlineSeconds: 600
  schedulingGates: [{name: allot.dev/queue}]
  overhead: {cpu: 100m}
  resources: {requests: {memory: 2Gi}}
  initContainers: [{name: proxy, restartPolicy: Always, resources: {requests: {cpu: 500m}}}, {name: fetch}]
  containers: [{name: main, resources: {requests: {cpu: "3"}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - {matchExpressions: [{key: cores, operator: Gt, values: ["4"]}], matchFields: [{key: metadata.name, operator: In, values: [a]}]}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]
status: {phase: Pending, nominatedNodeName: a, conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]}
---
kind: Pod
metadata:
  name: member
  namespace: team
  labels: {allot.dev/gang: owner}
  annotations: {allot.dev/gang-size: "2", allot.dev/gang-within: rack, allot.dev/labels: gpu}
  ownerReferences: [{kind: Job, uid: job, controller: true}]
spec:
  schedulerName: allot
  nodeSelector: {pool: gpu}
  tolerations: [{key: gpu, operator: Equal, value: "1", effect: NoSchedule}]
  containers: [{name: main, resources: {requests: {nvidia.com/gpu: "2"}}}]
status: {phase: Pending}
---
kind: Pod
metadata: {name: booked, namespace: team, labels: {allot.dev/reservation: soon}}
spec:
  schedulerName: allot
  topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/rack}]
  containers: [{name: main, resources: {requests: {cpu: "1"}}}]
