# The demo's ten nodes, for `allot simulate`. For a real cluster, use the output of `kubectl get nodes -o yaml`.
apiVersion: v1
kind: Node
metadata:
  name: cpu
  annotations: {simulate.allot.dev/copies: "4"}
status:
  allocatable: {cpu: 16, memory: 64Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: edge
  labels: {network: public}
  annotations: {simulate.allot.dev/copies: "2"}
status:
  allocatable: {cpu: 16, memory: 64Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels: {pool: gpu}
  annotations: {simulate.allot.dev/copies: "3"}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-edge
  labels: {pool: gpu, network: public}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
