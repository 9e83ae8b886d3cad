# One release from install to uninstall, on an IPv4 cluster. Each test continues from the previous one's state.
load cluster

setup_file() { PATH=$(realpath "${ALLOT_BUILD_DIR:-build}"):$PATH; }

upgrade_release() { helm upgrade allot ./helm --namespace allot-system --reuse-values "$@"; }

@test "the manual's commands push the image and install two replicas under the restricted standard" {
  run_example './dev image --push' s/registry.example.com/127.0.0.1:5000/
  kubectl create namespace allot-system
  kubectl label namespace allot-system pod-security.kubernetes.io/enforce=restricted
  run_example --create-namespace
  wait_for_rollout
  get_json deployment/allot -n allot-system '.status.readyReplicas == 2'
  assert_no_restarts
  [[ $(tests/kubelet/on-node bash -c 'for pid in $(busybox pidof allot); do stat -c %u /proc/$pid; done') == $'65532\n65532' ]]
}

@test "the API server reaches the webhook through its Service, and a Job runs" {
  wait_until probe_webhook
  get_json mutatingwebhookconfigurations '[.items[].webhooks[].clientConfig.service.name] | unique == ["allot"]'
  create_queue vision 500m 500m
  run_job vision first
}

@test "a reservation is planned with the image's time zones" {
  kubectl create --filename - <<END
apiVersion: allot.dev/v1alpha1
kind: Reservation
metadata: {name: daily, namespace: vision}
spec:
  queue: vision
  repeat: {cron: "0 9 * * *", timeZone: Asia/Kathmandu, window: 1m}
  stages: [{pod: {cpu: 1m}, count: 1, duration: 1m}]
END
  wait_until get_json reservation/daily -n vision '.status | tostring | contains("T03:15:00Z")'
}

@test "a preempted pod gets SIGTERM, and the preemptor starts after it has exited" {
  # All the CPU that is free, on a node of any size.
  local -i free_millicores
  free_millicores=$(get_json node/node '.status.allocatable.cpu | tonumber * 1000 - 1000')
  create_queue borrower 0 "${free_millicores}m"
  create_pod borrower victim "$((free_millicores - 10))m" \
    'trap "echo SIGTERM >/dev/termination-log; exit 0" TERM; echo started; sleep 3600 & wait'
  kubectl patch pod/victim -n borrower --patch '{"metadata": {"finalizers": ["example.com/keep-status"]}}'
  wait_until bash -c 'kubectl logs victim -n borrower | grep started'

  create_pod vision preemptor 400m true
  wait_for_phase vision preemptor Succeeded
  local termination
  termination=$(get_json pod/victim -n borrower '.status.containerStatuses[0].state.terminated')
  jq -e '.message == "SIGTERM\n" and .exitCode == 0' <<<"$termination"
  get_json pod/victim -n borrower '.status.conditions | any(.type == "DisruptionTarget")'
  get_json pod/preemptor -n vision \
    ".status.containerStatuses[0].state.terminated.startedAt >= $(jq .finishedAt <<<"$termination")"
  kubectl patch pod/victim -n borrower --patch '{"metadata": {"finalizers": null}}'
}

@test "the ServiceMonitor's token scrapes Allot and kube-scheduler" {
  # The operator does not run, so the test scrapes as the ServiceMonitor says.
  kubectl apply --filename - <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  names: {kind: ServiceMonitor, plural: servicemonitors}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
END
  kubectl wait crd/servicemonitors.monitoring.coreos.com --for condition=Established
  upgrade_release --set monitoring.serviceMonitor=true
  # The metrics name a reservation while it is open.
  kubectl create --filename - <<END
apiVersion: allot.dev/v1alpha1
kind: Reservation
metadata: {name: secret-launch, namespace: vision}
spec: {queue: vision, stages: [{pod: {cpu: 1m}, count: 1, duration: 1h}]}
END

  scrape_endpoint() {
    local endpoint token port
    endpoint=$(get_json servicemonitor/allot -n allot-system ".spec.endpoints[$1]")
    token=$(get_json secret "$(jq -r .authorization.credentials.name <<<"$endpoint")" -n allot-system \
      ".data[$(jq .authorization.credentials.key <<<"$endpoint")] // empty | @base64d")
    port=$(get_json service/allot -n allot-system ".spec.ports[] | select(.name == $(jq .port <<<"$endpoint")).port")
    curl --silent --show-error --fail --insecure --oauth2-bearer "$token" \
      "$(jq -r '.scheme // "http"' <<<"$endpoint")://$(get_json "pod/$(get_leader)" -n allot-system .status.podIP):$port/metrics" |
      grep "$2"
  }
  wait_until scrape_endpoint 0 secret-launch
  wait_until scrape_endpoint 1 'scheduler_schedule_attempts_total{profile="allot",result="scheduled"}'
}

@test "a pod without a token cannot read tenant names" {
  local address
  address=$(get_json "pod/$(get_leader)" -n allot-system .status.podIP)
  create_pod default reader 0 "for path in healthz metrics '' 'v1/headroom?queue=vision'; do
    echo \"/\${path%%=*} \$(wget -q -S -O - http://$address:8080/\$path 2>&1)\"; done"
  wait_for_phase default reader Succeeded
  run -0 kubectl logs reader
  echo "$output"
  grep '^/healthz .* 200 ' <<<"$output"
  grep '^allot_metrics_redacted 1' <<<"$output"
  [[ $(grep -c '^/.* 401 ' <<<"$output") == 2 ]]
  [[ $output != *secret-launch* && $output != *borrower* && $output != *vision* ]]
}

@test "kubectl port-forward needs no token" {
  kubectl port-forward -n allot-system "pod/$(get_leader)" 18080:8080 >/dev/null 3>&- &
  local -i forwarder_pid=$! status=0
  wait_until bash -c 'curl --silent --show-error --fail http://127.0.0.1:18080/metrics | grep secret-launch' || status=$?
  kill $forwarder_pid
  return $status
}

@test "Lease requests run at the priority level leader-election" {
  kubectl get --raw /metrics |
    grep -E '^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="allot-leader-election",priority_level="leader-election"\} [1-9]'
}

@test "after the leader is killed, the max is still enforced and a waiting pod starts" {
  create_pod vision running 400m 'trap exit TERM; sleep 3600 & wait'
  wait_for_phase vision running Running
  create_pod vision waiting 400m true
  local holder container_id
  holder=$(get_json lease/allot -n allot-system .spec.holderIdentity)
  container_id=$(get_json "pod/$(get_leader)" -n allot-system '.status.initContainerStatuses[0].containerID | split("://")[1]')
  tests/kubelet/on-node ctr --namespace k8s.io tasks kill --signal SIGKILL "$container_id"
  wait_until get_json lease/allot -n allot-system ".spec.holderIdentity != \"$holder\""
  wait_until get_json "pod/${holder%_*}" -n allot-system \
    '.status.initContainerStatuses[0] | .lastState.terminated.exitCode == 137 and .ready'

  # Its start shows that the new leader decides.
  create_pod borrower witness 100m true
  wait_for_phase borrower witness Succeeded
  get_json pod/waiting -n vision '.spec.nodeName == null and (.metadata.annotations["allot.dev/waiting"] | startswith("QueueAtMax"))'
  kubectl delete pod/running -n vision --wait=false
  wait_for_phase vision waiting Succeeded
}

@test "a rolling upgrade replaces both pods without a failed admission" {
  local old_pods
  old_pods=$(get_json pods -n allot-system '[.items[].metadata.name]')
  wait_for_rollout
  upgrade_release --values <(get_example yaml commonLabels) --set-json 'resources.requests.cpu="50m"' \
    --set-json 'extraVolumes=[{"name": "scratch", "emptyDir": {}}]' \
    --set-json 'extraVolumeMounts=[{"name": "scratch", "mountPath": "/scratch"}]'
  local -i probe_count=0 deadline=$((SECONDS + 180))
  until get_json pods -n allot-system "[.items[].metadata.name] | . - $old_pods == ." >/dev/null; do
    probe_webhook
    ((++probe_count, SECONDS < deadline))
  done
  ((probe_count > 0))
  wait_for_rollout
  get_json pods -n allot-system --selector team=platform '.items | length == 2'
  assert_no_restarts
  run_job vision upgraded
}

@test "the manual's commands uninstall it, and new pods go to the default scheduler" {
  run_example 'helm uninstall'
  wait_until get_json pods -n allot-system '.items == []'
  get_json mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies '.items == []'
  wait_until create_pod vision unmanaged 100m true
  wait_for_phase vision unmanaged Succeeded
  get_json pod/unmanaged -n vision '.spec.schedulerName == "default-scheduler"'
}

@test "a release in another namespace takes over the queues" {
  namespace=scheduling
  helm install second ./helm --namespace "$namespace" --create-namespace \
    --set image.repository=registry.example.com/allot,replicas=1
  wait_for_rollout
  wait_until probe_webhook
  run_job vision reinstalled
}
