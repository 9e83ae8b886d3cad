# Two whole GPU nodes for four hours, every weekday night.
apiVersion: allot.dev/v1alpha1
kind: Reservation
metadata: {name: nightly, namespace: vision}
spec:
  queue: vision
  repeat: {cron: "0 20 * * 1-5", timeZone: Europe/Berlin, window: 10h}
  stages:
  - {name: train, labels: gpu, pod: {cpu: 32, nvidia.com/gpu: 8}, count: 2, duration: 4h}
---
# Its pods are pending until the next occurrence starts.
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: vision}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {allot.dev/reservation: nightly}
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 32}
          limits: {nvidia.com/gpu: 8}
