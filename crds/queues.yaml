apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.allot.dev
spec:
  group: allot.dev
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames: [aq]
    categories: [allot]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: State, type: string, jsonPath: .status.state}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Running, type: integer, jsonPath: .status.running}
    - {name: Waiting, type: integer, jsonPath: .status.waiting}
    - {name: Guaranteed, type: string, jsonPath: .status.summary.guaranteed}
    - {name: Used, type: string, jsonPath: .status.summary.used}
    - {name: Headroom, type: string, jsonPath: .status.summary.headroom}
    - {name: Max, type: string, jsonPath: .status.summary.max, priority: 1}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A Queue is a team's share of the cluster, for each node type. Queues form a tree, and pods run in its
          leaves. A pod's queue is its label allot.dev/queue, or else its namespace's.
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: a queue's name is used as a label value, so it can have at most 63 characters
        - rule: '!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name'
          fieldPath: .spec.parent
          message: a queue cannot be its own parent
        properties:
          apiVersion: {type: string, description: The API group and version of this object.}
          kind: {type: string, description: The kind of this object.}
          metadata: {type: object}
          spec:
            description: The queue's position in the tree, the namespaces that may use it, and its guarantees and limits.
            type: object
            default: {}
            properties:
              parent:
                description: The queue whose share this one divides. Omit it at the top level.
                type: string
                maxLength: 63
                x-kubernetes-validations:
                - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  message: must be a queue's name, made of lower-case letters, digits, '-' and '.'
              allowedNamespaces:
                description: >-
                  Namespaces whose pods may name this queue, besides those labelled allot.dev/queue=NAME.
                  A * matches any sequence of characters, as in ci-*.
                type: array
                maxItems: 256
                x-kubernetes-list-type: atomic
                items:
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                  - rule: self.matches('^[-a-z0-9*]+$')
                    message: must be a namespace's name, in which * may stand for any run of characters
              capacity:
                description: >-
                  Guarantees and limits by partition. In each partition, the first matching guarantee applies, and
                  every matching max. The queue has access to a partition if it and each of its ancestors have a
                  matching entry. Every queue has access to the partition "default".
                type: array
                maxItems: 30
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  required: [labels]
                  properties:
                    labels:
                      description: >-
                        The partitions that this entry applies to, as an expression over NodeLabel names, such as
                        "gpu", "(a100 || h100) && !spot", "default" or "*".
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: &expression
                      - rule: self.trim() != ''
                        message: must be an expression over NodeLabel names, such as "gpu && !spot", "default" or "*"
                    guaranteed:
                      description: >-
                        The amount guaranteed to the queue, by resource; "all" matches every resource not named.
                        A percentage is of the parent's guarantee in each matched partition. A quantity is one total
                        over the matched partitions. Write a fraction as 500m or in quotes. A guarantee is not a limit.
                      type: object
                      maxProperties: 32
                      # A pattern checks the values, because a CEL rule over an int-or-string is too costly for
                      # API servers before 1.34. The names of its groups explain the error.
                      additionalProperties: &amount
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        maxLength: 40
                        pattern: '^ *((?P<quantity_like_500m_or_64Gi>\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?)|(?P<percentage_from_0_to_100>(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?) *%)) *$'
                      x-kubernetes-validations: &amounts
                      - rule: >-
                          !('all' in self) ||
                          (type(self['all']) == int ? self['all'] == 0 : self['all'] == '0' || self['all'].contains('%'))
                        message: '"all" covers resources with different units, so it takes a percentage such as 25%, or 0'
                      - rule: >-
                          self.all(name, name in ['all', 'cpu', 'memory', 'pods', 'ephemeral-storage'] ||
                          name.matches('^(hugepages-[0-9A-Za-z]+|[-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                        message: >-
                          resources are named all, cpu, memory, pods, ephemeral-storage or hugepages-SIZE,
                          or have a domain, as in nvidia.com/gpu
                    max:
                      description: >-
                        The hard limit for the queue and its descendants, by resource; "all" matches every
                        resource not named. A percentage is of the parent's max in each matched partition. A quantity
                        is one total over the matched partitions. Write a fraction as 500m or in quotes. Omitted, or
                        100%, it adds no limit to the parent's. Lowering it evicts nothing.
                      type: object
                      maxProperties: 32
                      additionalProperties: *amount
                      x-kubernetes-validations: *amounts
              defaultLabels:
                description: The expression for pods that have no annotation allot.dev/labels. Omitted, it is "default".
                type: string
                maxLength: 1024
                x-kubernetes-validations: *expression
              state:
                description: >-
                  Open starts pods. Closed starts nothing new, and does not affect running pods. Observe only counts:
                  no pod is modified, gated or evicted.
                type: string
                enum: [Open, Closed, Observe]
                default: Open
              maxPerNamespace:
                description: The percentage of this queue's max that one namespace may use.
                type: string
                maxLength: 40
                default: 100%
                x-kubernetes-validations:
                - rule: self.matches('^ *(100([.]0+)?|[0-9]{1,2}([.][0-9]+)?) *% *$')
                  message: must be a percentage from 0% to 100%
              borrowIdlePartitions:
                description: >-
                  Whether pods that request "default" and do not fit there may borrow idle capacity in partitions that
                  are not exclusive. Borrowers are preempted first.
                type: boolean
                default: true
              minRuntime:
                description: The queue's pods are not preempted while they are younger than this, such as 90s or 1h30m.
                type: string
                maxLength: 40
                default: 0s
                x-kubernetes-validations: &duration
                - rule: self.matches('^(0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')
                  message: must be a duration in ms, s, m or h, such as 90s or 1h30m
              priority:
                description: >-
                  When the guarantees of siblings must be reduced, as after a drain, those of lower priority are reduced
                  first. Omitted, it is 0.
                type: integer
                format: int32
              maxReclaimDelay:
                description: >-
                  How long a PodDisruptionBudget delays the preemption of this queue's pods, and the longest grace
                  period that an eviction gives them. The shortest that is set on the queue and its ancestors applies,
                  or 15m if none is.
                type: string
                maxLength: 40
                x-kubernetes-validations: *duration
              maxPodPriority:
                description: >-
                  Pods of a higher priority are rejected. The lowest that is set on the queue and its ancestors applies.
                type: integer
                format: int32
              defaultRuntime:
                description: >-
                  Becomes the activeDeadlineSeconds of a pod that has none. Omitted, it is the parent's, or else
                  maxRuntime.
                type: string
                maxLength: 40
                x-kubernetes-validations: &positiveDuration
                - rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && self.matches('[1-9]')
                  message: must be a duration above zero in s, m or h, such as 90s or 1h30m
              maxRuntime:
                description: >-
                  Pods with a longer activeDeadlineSeconds are rejected. The shortest that is set on the queue and its
                  ancestors applies.
                type: string
                maxLength: 40
                x-kubernetes-validations: *positiveDuration
              reservations:
                description: >-
                  How much of this queue's guarantee one namespace may reserve. A leaf queue accepts reservations
                  without this field; a queue with children only with it. A maxPercent of 0 disables reservations.
                type: object
                properties:
                  maxPercent:
                    description: The percentage of the guarantee that it may have reserved at any moment.
                    type: number
                    minimum: 0
                    maximum: 100
                    default: 100
                  averagePercent:
                    description: The percentage that it may have reserved on average, over any interval of averageOver.
                    type: number
                    minimum: 0
                    maximum: 100
                    default: 100
                  averageOver:
                    description: The length of that interval, such as 24h.
                    type: string
                    maxLength: 40
                    default: 24h
                    x-kubernetes-validations: *positiveDuration
          status:
            description: The queue's quota and usage. Allot writes it, at a bounded rate.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
                format: int64
              conditions:
                description: >-
                  Ready is False, with the cause, while the queue is invalid: its pods then stay pending. Other
                  conditions warn of settings that do not work as written.
                type: array
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string, maxLength: 316, description: The type of the condition.}
                    status: {type: string, enum: ["True", "False", Unknown], description: Whether the condition is true.}
                    reason: {type: string, maxLength: 1024, description: 'The cause, as one CamelCase word.'}
                    message: {type: string, maxLength: 32768, description: 'The cause, as human-readable text.'}
                    lastTransitionTime: {type: string, format: date-time, description: When the status last changed.}
                    observedGeneration: {type: integer, format: int64, description: The generation that it describes.}
              state:
                description: The effective state, with those of its ancestors applied. A deleted queue is Draining.
                type: string
                enum: [Open, Closed, Observe, Draining]
              running:
                description: How many pods of this queue and its descendants occupy capacity on a node.
                type: integer
              waiting:
                description: How many pods of this queue and its descendants have no node yet.
                type: integer
              summary:
                description: Totals over all partitions, abridged for `kubectl get`.
                type: object
                properties:
                  guaranteed: {type: string, maxLength: 1024, description: The guaranteed amount.}
                  max: {type: string, maxLength: 1024, description: The hard limit.}
                  used: {type: string, maxLength: 1024, description: The amount that its pods use.}
                  headroom: {type: string, maxLength: 1024, description: The amount that it could allocate now.}
              partitions:
                description: The queue's amounts in each partition, as quantities by resource.
                type: array
                maxItems: 4096
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  required: [name]
                  properties:
                    name:
                      description: The partition's labels, sorted and joined with "+", or "default".
                      type: string
                      maxLength: 8192
                    guaranteed:
                      description: The guaranteed amount in this partition.
                      type: object
                      additionalProperties: &quantity {type: string, maxLength: 64}
                    max:
                      description: The hard limit in this partition.
                      type: object
                      additionalProperties: *quantity
                    used:
                      description: The amount that its pods use in this partition.
                      type: object
                      additionalProperties: *quantity
                    borrowed:
                      description: The amount that its pods borrow in this partition.
                      type: object
                      additionalProperties: *quantity
                    pending:
                      description: The amount that its pending pods request in this partition.
                      type: object
                      additionalProperties: *quantity
                    headroom:
                      description: The amount that it could allocate in this partition now.
                      type: object
                      additionalProperties: *quantity
                    reclaimable:
                      description: The amount that it could gain in this partition by preemption.
                      type: object
                      additionalProperties: *quantity
                    preemptible:
                      description: The usage that other queues could preempt, since it is borrowed or over the guarantee.
                      type: object
                      additionalProperties: *quantity
