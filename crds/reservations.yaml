apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.allot.dev
spec:
  group: allot.dev
  scope: Namespaced
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
    shortNames: [ares]
    categories: [allot]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Queue, type: string, jsonPath: .spec.queue}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Start, type: string, jsonPath: .status.start}
    - {name: End, type: string, jsonPath: .status.end}
    - {name: At risk, type: string, jsonPath: '.status.conditions[?(@.type=="AtRisk")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].reason'}
    - {name: Repeat, type: string, jsonPath: .spec.repeat.cron, priority: 1}
    - {name: Earliest fit, type: string, jsonPath: .status.earliestFit, priority: 1}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A Reservation reserves part of a queue's guarantee in advance, so that the capacity is free when it starts.
          Pods of the same namespace use it through the label allot.dev/reservation.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: a reservation's name is used as a label value, so it can have at most 63 characters
        properties:
          apiVersion: {type: string, description: The API group and version of this object.}
          kind: {type: string, description: The kind of this object.}
          metadata: {type: object}
          spec:
            description: What to reserve, and when. If an edit does not fit, the earlier allocations remain.
            type: object
            required: [queue, stages]
            x-kubernetes-validations:
            - rule: '!has(self.repeat) || (!has(self.earliest) && !has(self.deadline))'
              message: repeat takes the place of earliest and deadline
            - rule: '!has(self.earliest) || !has(self.deadline) || self.earliest < self.deadline'
              fieldPath: .deadline
              message: must be after earliest
            properties:
              queue:
                description: >-
                  The queue whose guarantee the reservation counts against. It must admit this namespace. A queue with
                  children accepts reservations only if it sets spec.reservations.
                type: string
                maxLength: 63
                x-kubernetes-validations:
                - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  message: must be a queue's name, made of lower-case letters, digits, '-' and '.'
              earliest:
                description: Nothing starts before this time. Omitted, it is now.
                type: string
                format: date-time
              deadline:
                description: Everything ends by this time. Omitted, it is the planning horizon.
                type: string
                format: date-time
              repeat:
                description: Reserves the stages again in a window that opens on a schedule.
                type: object
                required: [cron, window]
                properties:
                  cron:
                    description: When each window opens, as the five fields of a crontab line, such as "0 20 * * 1-5".
                    type: string
                    maxLength: 512
                    x-kubernetes-validations:
                    - rule: self.matches('^ *(@[a-zA-Z]+|([^ ]+ +){4}[^ ]+) *$')
                      message: must be five fields such as "0 20 * * 1-5", or a name such as @daily
                  timeZone:
                    description: The IANA time zone whose clocks the schedule follows, such as Europe/Berlin.
                    type: string
                    maxLength: 64
                    default: UTC
                    x-kubernetes-validations:
                    - rule: self.matches('^[A-Za-z][-+_/A-Za-z0-9]*$')
                      message: must be an IANA time zone such as Europe/Berlin
                  window:
                    description: How long each window stays open, such as 10h.
                    type: string
                    maxLength: 40
                    x-kubernetes-validations: &duration
                    - rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && self.matches('[1-9]')
                      message: must be a duration above zero in s, m or h, such as 90s or 1h30m
              mode:
                description: >-
                  All reserves every stage, at any times. Any reserves the first stage that fits. Order starts each
                  stage after the one before it ends, and OrderNoGap with no gap.
                type: string
                enum: [All, Any, Order, OrderNoGap]
                default: All
              prefer:
                description: Where in the window to start. LowCost prefers the least reserved times, then the latest.
                type: string
                enum: [Early, Late, LowCost]
                default: Early
              atEnd:
                description: >-
                  What happens to pods that still run at the end. With Release they continue as ordinary pods of their
                  queue.
                type: string
                enum: [Release, Evict]
                default: Release
              stages:
                description: The pods to reserve capacity for.
                type: array
                minItems: 1
                maxItems: 16
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - rule: self.all(stage, self.exists_one(other, other.name == stage.name))
                  message: each stage needs a name of its own
                items:
                  type: object
                  required: [pod, duration]
                  x-kubernetes-validations:
                  - rule: '!has(self.gangSize) || self.gangSize < 1 || self.count % self.gangSize == 0'
                    message: count must be a multiple of gangSize
                  properties:
                    name:
                      description: Names the stage in allocations and messages.
                      type: string
                      minLength: 1
                      maxLength: 63
                      default: main
                    labels:
                      description: >-
                        The eligible partitions, as an expression over NodeLabel names such as "gpu && !spot".
                        Omitted, it is the queue's defaultLabels, or wherever the pod's devices are.
                      type: string
                      maxLength: 1024
                    pod:
                      description: What one pod requests. Write a fraction as 500m or in quotes.
                      type: object
                      minProperties: 1
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        maxLength: 40
                        pattern: '^ *(?P<quantity_like_500m_or_64Gi>\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?) *$'
                      x-kubernetes-validations:
                      - rule: >-
                          self.all(name, name in ['cpu', 'memory', 'ephemeral-storage'] ||
                          name.matches('^(hugepages-[0-9A-Za-z]+|[-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                        message: >-
                          resources are named cpu, memory, ephemeral-storage or hugepages-SIZE,
                          or have a domain, as in nvidia.com/gpu
                    count:
                      description: How many such pods.
                      type: integer
                      minimum: 1
                      maximum: 10000
                      default: 1
                    gangSize:
                      description: How many of them must be reserved simultaneously. Omitted, it is all of them.
                      type: integer
                      minimum: 1
                      maximum: 10000
                    duration:
                      description: How long each pod's capacity is reserved, such as 4h.
                      type: string
                      maxLength: 40
                      x-kubernetes-validations: *duration
          status:
            description: The reserved allocations and their state. Allot writes it, and reads it back after a restart.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that was last evaluated.
                type: integer
                format: int64
              phase:
                description: Active from the first start to the last end of an occurrence.
                type: string
                enum: [Accepted, Rejected, Active, Completed]
              start: {type: string, format: date-time, description: When the current or next occurrence starts.}
              end: {type: string, format: date-time, description: When it ends.}
              earliestFit:
                description: After a rejection, the first start that would have been accepted, ignoring deadline.
                type: string
                format: date-time
              allocations:
                description: The reserved capacity. With repeat, the upcoming occurrences.
                type: array
                maxItems: 4096
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    stage: {type: string, description: The stage that it is for.}
                    start: {type: string, format: date-time, description: When the allocation starts.}
                    end: {type: string, format: date-time, description: When the allocation ends.}
                    partition: {type: string, description: The partition of the reserved capacity.}
                    count: {type: integer, description: For how many pods.}
                    pod: {type: object, additionalProperties: {type: string}, description: What each may request.}
                    occurrence: {type: string, format: date-time, description: 'With repeat, when its window opens.'}
              acceptedAt:
                description: When it was accepted. On lost capacity, the newest are displaced first.
                type: string
                format: date-time
              acceptedSpec:
                description: The spec that the allocations are for. It differs from the spec after a rejected edit.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: >-
                  Accepted is False, with the cause, if the latest spec was rejected. AtRisk is True, with the cause,
                  while the reserved capacity may not be free on time.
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
