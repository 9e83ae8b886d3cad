image:
  repository: allot # The repository that `./dev image --push` pushed to.
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
leaseDuration: 10s # How long followers wait for the leader to renew its Lease.
logLevel: info
# Locality levels and their node labels, narrowest first.
topology: rack=topology.kubernetes.io/rack,zone=topology.kubernetes.io/zone
extraArgs: []
extraEnv: []
extraVolumeMounts: []
resources:
  requests: {cpu: 250m, memory: 256Mi}

ports:
  webhook: 9443
  metrics: 8080
  extender: 8888
  scheduler: 10259

# The stock kube-scheduler that runs beside each replica.
scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: "" # Default: the cluster's version.
  config: {} # Merged into its KubeSchedulerConfiguration. Lists are replaced.
  extraArgs: []
  extraEnv: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}

# Instead, extend a kube-scheduler that you run, over mutual TLS. There is then one replica.
existingScheduler:
  enabled: false
  tlsSecret: "" # Holds tls.crt and tls.key to serve with, and ca.crt, which signs kube-scheduler's certificate.
  clusterIP: "" # A fixed address, for a kube-scheduler that cannot resolve Services.

# With existingScheduler, one of these two is needed: that scheduler schedules no pods while Allot is down.
nodeName: ""
schedulerName: ""

priorityClassName: "" # Default: the class "allot", which the chart creates.
nodeSelector: {}
tolerations: []
affinity: {} # Default: prefer different nodes.
topologySpreadConstraints: [] # One without a labelSelector selects Allot's pods.
commonLabels: {} # Added to every object of the chart, and to the pods.
podLabels: {}
podAnnotations: {}
extraVolumes: []

# Set a key to null to remove it, as OpenShift needs for runAsUser and runAsGroup.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext: # Of both containers.
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# For clusters whose API server cannot reach pod addresses. All four ports must then be free on the node.
hostNetwork: false

networkPolicy:
  enabled: false
  # Lists of NetworkPolicyPeers. An empty list allows every address.
  apiServerPeers: [] # May call the webhook, and are all that the pods may call, besides each other.
  metricsPeers: [] # May call the metrics ports.
  extenderPeers: [] # With existingScheduler, may call the extender.

crds:
  enabled: true # If false, apply crds/ yourself, before each install and upgrade.
flowSchema:
  enabled: true # Gives the Leases the API server's priority level leader-election.

monitoring:
  serviceMonitor: false # Scrapes Allot and kube-scheduler. It and the rules need the Prometheus Operator.
  rules: false
  dashboard: false # A ConfigMap for Grafana's dashboard sidecar.
  labels: {} # Added to all three, such as release: prometheus.
