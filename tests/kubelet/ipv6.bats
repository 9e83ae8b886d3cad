# An IPv6-only cluster whose image is loaded from the file. Each test continues from the previous one's state.
load cluster

# run_example_line PROGRAM: runs that program's line of the manual's example on the node.
run_example_line() {
  tests/kubelet/on-node env --chdir /run/node CONTAINERD_SNAPSHOTTER=native DOCKER_HOST=unix:///run/node/docker.sock \
    bash -ec "$(get_example sh 'docker load' | grep "^$1 ")"
}

setup_file() {
  tests/kubelet/on-node bash -c 'cd /run/node && mkdir -p build/image && cat >build/image/allot.tar' \
    <"${ALLOT_BUILD_DIR:-build}/image/allot.tar"
}

@test "docker load reads the image" {
  tests/kubelet/on-node bash -c 'echo "{\"deprecated-key-path\": \"/run/node/docker-key.json\"}" >/run/node/docker.json
    dockerd --host unix:///run/node/docker.sock --containerd /run/containerd/containerd.sock --storage-driver vfs \
      --config-file /run/node/docker.json --bridge none --iptables=false >/var/log/dockerd.log 2>&1 &' 3>&-
  wait_until tests/kubelet/on-node docker --host unix:///run/node/docker.sock version
  run -0 run_example_line docker
  [[ $output == *"Loaded image: allot:$("${ALLOT_BUILD_DIR:-build}/allot" --version)" ]]
}

@test "ctr imports the image, and two replicas with IPv6 addresses run a Job" {
  run_example_line ctr
  helm install allot ./helm --namespace allot-system --create-namespace --set image.pullPolicy=Never
  wait_for_rollout
  get_json pods -n allot-system '[.items[].status.podIPs[].ip | contains(":")] == [true, true]'
  wait_until probe_webhook
  create_queue vision 500m 500m
  run_job vision first
  assert_no_restarts
}

@test "hostNetwork restores admission where the API server cannot reach pod addresses" {
  tests/kubelet/on-node nft 'add table inet overlay; add chain inet overlay output { type filter hook output priority 0; };
    add rule inet overlay output ip6 daddr fd00:244::/64 tcp dport { 9443, 19443 } reject with tcp reset'
  wait_until bash -c 'kubectl run probe --image busybox:test -n vision --dry-run=server 2>&1 | grep "failed calling webhook"'

  helm upgrade allot ./helm --namespace allot-system --reuse-values --values <(get_example yaml hostNetwork) --set replicas=1
  wait_for_rollout
  get_json pods -n allot-system '[.items[].status | .podIP == .hostIP] == [true]'
  wait_until probe_webhook
  run_job vision second
  assert_no_restarts
}
