# A change to try: vision may use 24 GPUs, not 16.
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  parent: research
  capacity:
  - labels: gpu
    guaranteed: {nvidia.com/gpu: 16}
    max: {nvidia.com/gpu: 24}
  - labels: default
    guaranteed: {all: 50%}
