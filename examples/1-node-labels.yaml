# Two labels make up to four partitions: default, gpu, publicip and gpu+publicip.
apiVersion: allot.dev/v1alpha1
kind: NodeLabel
metadata: {name: gpu}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  exclusive: true # Only pods that request these nodes run on them.
---
apiVersion: allot.dev/v1alpha1
kind: NodeLabel
metadata: {name: publicip}
spec:
  nodeSelector: {matchLabels: {network: public}}
  exclusive: false # Others may borrow these nodes while they are idle.
