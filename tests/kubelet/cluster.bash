# shellcheck shell=bash
# Cluster helpers for the test files of this directory. $namespace is the release's.
bats_require_minimum_version 1.5.0
load ../shell/manual
load ../shell/wait
namespace=allot-system

# get_json KUBECTL_ARGUMENT... JQ_FILTER: fails if the filter's result is false or null.
get_json() { kubectl get "${@:1:$#-1}" --output json | jq --exit-status --raw-output "${!#}"; }

# Waits until the Deployment's current pods are ready, and no others remain.
wait_for_rollout() {
  kubectl rollout status deployment/allot --namespace "$namespace" --timeout 120s
  wait_until get_json pods --namespace "$namespace" '[.items[].metadata.deletionTimestamp] | all(. == null)'
}

get_leader() { get_json lease/allot --namespace "$namespace" '.spec.holderIdentity | split("_")[0]'; }

assert_no_restarts() {
  get_json pods --namespace "$namespace" \
    '[.items[].status | .initContainerStatuses[], .containerStatuses[] | .restartCount] | add == 0'
}

# Succeeds if the API server reaches the webhook, which alone sets the scheduler's name.
probe_webhook() {
  [[ $(kubectl run probe --image busybox:test --labels allot.dev/queue=probe --dry-run=server \
    --output 'jsonpath={.spec.schedulerName}') == allot ]]
}

# create_queue NAME GUARANTEED_CPU MAX_CPU: also creates a namespace of that name, whose pods go to the queue.
create_queue() {
  kubectl apply --filename - <<END
{apiVersion: v1, kind: Namespace, metadata: {name: $1, labels: {allot.dev/queue: $1}}}
---
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: $1}
spec: {capacity: [{labels: default, guaranteed: {cpu: $2}, max: {cpu: $3}}]}
END
  kubectl wait "queue/$1" --for condition=Ready --timeout 120s
  wait_until kubectl get serviceaccount/default --namespace "$1"
}

# print_pod_spec CPU SCRIPT
print_pod_spec() {
  jq --null-input --compact-output --arg cpu "$1" --arg script "$2" '{restartPolicy: "Never", containers: [
    {name: "main", image: "busybox:test", command: ["sh", "-c", $script], resources: {requests: {cpu: $cpu}}}]}'
}

# create_pod NAMESPACE NAME CPU SCRIPT
create_pod() {
  kubectl create --namespace "$1" --filename - \
    <<<"{\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"$2\"}, \"spec\": $(print_pod_spec "$3" "$4")}"
}

# wait_for_phase NAMESPACE POD PHASE
wait_for_phase() { wait_until get_json --namespace "$1" "pod/$2" ".status.phase == \"$3\""; }

# run_job NAMESPACE NAME: runs a Job to completion, and checks that Allot bound its pod and that the container ran.
run_job() {
  kubectl create --namespace "$1" --filename - <<END
apiVersion: batch/v1
kind: Job
metadata: {name: $2}
spec: {backoffLimit: 0, template: {spec: $(print_pod_spec 100m 'echo $((6 * 7))')}}
END
  kubectl wait --namespace "$1" "job/$2" --for condition=Complete --timeout 120s
  [[ $(kubectl logs --namespace "$1" "job/$2") == 42 ]]
  [[ $(get_json pods --namespace "$1" --selector "job-name=$2" '.items[0].metadata.annotations["allot.dev/charged-queue"]') == "$1" ]]
}
