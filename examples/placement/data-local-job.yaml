# Runs on one of the two nodes that store its data; in their racks after 10 s; anywhere after a minute.
apiVersion: batch/v1
kind: Job
metadata: {name: scan, namespace: vision}
spec:
  template:
    metadata:
      annotations:
        allot.dev/locality: node=cpu-1,cpu-2
        allot.dev/relax: rack=10s,any=1m
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 2, memory: 4Gi}
