# The vision queue is at its max once examples/ is applied, so this pod stays pending.
apiVersion: v1
kind: Pod
metadata: {name: evaluate, namespace: vision}
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources:
      limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 4}
