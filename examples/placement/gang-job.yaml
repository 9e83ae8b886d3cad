# Four pods that start together, in one rack, or not at all.
apiVersion: batch/v1
kind: Job
metadata: {name: allreduce, namespace: vision}
spec:
  completionMode: Indexed
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {allot.dev/gang: owner}
      annotations:
        allot.dev/gang-size: "4"
        allot.dev/gang-within: rack
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          limits: {nvidia.com/gpu: 4}
