# Research has the GPUs, and its two teams share them. The web team has the nodes with a public address.
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  capacity:
  - labels: gpu
    guaranteed: {all: 100%}
  - labels: default
    guaranteed: {all: 50%}
---
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  parent: research
  capacity:
  - labels: gpu # One total over gpu and gpu+publicip.
    guaranteed: {nvidia.com/gpu: 16}
    max: {nvidia.com/gpu: 16}
  - labels: default
    guaranteed: {all: 50%}
---
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  parent: research
  capacity:
  - labels: gpu
    guaranteed: {nvidia.com/gpu: 8}
  - labels: default
    guaranteed: {all: 50%}
    max: {cpu: 24}
  borrowIdlePartitions: false
---
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: web}
spec:
  capacity:
  - labels: publicip && !gpu
    guaranteed: {all: 100%}
  - labels: default
    guaranteed: {all: 50%}
    max: {all: 75%}
