apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodelabels.allot.dev
spec:
  group: allot.dev
  scope: Cluster
  names:
    kind: NodeLabel
    listKind: NodeLabelList
    plural: nodelabels
    singular: nodelabel
    categories: [allot]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Exclusive, type: boolean, jsonPath: .spec.exclusive}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Nodes, type: integer, jsonPath: .status.nodes}
    - {name: Partitions, type: string, jsonPath: .status.partitions}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A NodeLabel names a node type, for use in the expressions of queues and pods. A node's partition is the
          exact set of NodeLabels that select it, such as gpu+publicip, or "default" if none does.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: '!(self.metadata.name in ["default", "and", "or", "not"])'
          message: default, and, or and not have a meaning in expressions, so a NodeLabel cannot have these names
        - rule: size(self.metadata.name) <= 63
          message: a NodeLabel's name can have at most 63 characters
        properties:
          apiVersion: {type: string, description: The API group and version of this object.}
          kind: {type: string, description: The kind of this object.}
          metadata: {type: object}
          spec:
            description: Which nodes carry the label, and who may use them.
            type: object
            required: [nodeSelector, exclusive]
            properties:
              nodeSelector:
                description: A standard label selector over nodes. All its terms must match; an empty one matches every node.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels:
                    description: Labels that a node must have, with these values.
                    type: object
                    maxProperties: 64
                    additionalProperties: &value
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        message: must be a label value, made of letters and digits with '-', '_' or '.' between them
                    x-kubernetes-validations:
                    - rule: self.all(key, key.matches('^([-a-z0-9.]{1,253}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      message: each key must be a label key, such as pool or topology.kubernetes.io/zone
                  matchExpressions:
                    description: Further requirements on a node's labels.
                    type: array
                    maxItems: 32
                    x-kubernetes-list-type: atomic
                    items:
                      type: object
                      required: [key, operator]
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                      properties:
                        key:
                          description: The node label to test.
                          type: string
                          maxLength: 317
                          x-kubernetes-validations:
                          - rule: self.matches('^([-a-z0-9.]{1,253}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            message: must be a label key, such as pool or topology.kubernetes.io/zone
                        operator:
                          description: How the label relates to the values.
                          type: string
                          enum: [In, NotIn, Exists, DoesNotExist]
                        values:
                          description: The values for In and NotIn.
                          type: array
                          maxItems: 512
                          x-kubernetes-list-type: atomic
                          items: *value
              exclusive:
                description: >-
                  If true, only pods that request these nodes run on them. If false, pods that request "default" may
                  borrow their idle capacity. A partition is exclusive if any of its labels is.
                type: boolean
          status:
            description: What the label selects. Allot writes it.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
                format: int64
              conditions:
                description: Ready is False, with the cause, while the label cannot be used.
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
              nodes:
                description: How many nodes carry the label.
                type: integer
              partitions:
                description: The partitions that include the label.
                type: array
                maxItems: 4096
                x-kubernetes-list-type: atomic
                items: {type: string, maxLength: 8192}
