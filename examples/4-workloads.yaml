# An ordinary Job: its request for GPUs is enough to send it to the GPU partitions.
# It requests 24 GPUs and the queue's max is 16, so two of its six pods stay pending.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: vision}
spec:
  parallelism: 6
  completions: 6
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 16, memory: 128Gi}
          limits: {nvidia.com/gpu: 4}
---
# An expression selects a node type.
apiVersion: apps/v1
kind: Deployment
metadata: {name: transcribe, namespace: speech}
spec:
  replicas: 2
  selector: {matchLabels: {app: transcribe}}
  template:
    metadata:
      labels: {app: transcribe}
      annotations: {allot.dev/labels: gpu && publicip}
    spec:
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 4, memory: 32Gi}
          limits: {nvidia.com/gpu: 1}
---
# With no expression and no device, pods go to the default partition. There, this queue may use 24 cores.
apiVersion: batch/v1
kind: Job
metadata: {name: preprocess, namespace: speech}
spec:
  parallelism: 8
  completions: 8
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 4, memory: 8Gi}
---
# A node selector needs no expression either.
apiVersion: apps/v1
kind: Deployment
metadata: {name: frontend, namespace: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: frontend}}
  template:
    metadata:
      labels: {app: frontend}
    spec:
      nodeSelector: {network: public}
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 2, memory: 4Gi}
---
# The web queue has no entry for GPU nodes, so this pod stays pending with the reason NoAccess.
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails
  namespace: web
  annotations: {allot.dev/labels: gpu}
spec:
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: 1, memory: 1Gi}
