# The image's contents, its reproducibility, and pushes to a registry on loopback.
bats_require_minimum_version 1.5.0
load ../shell/manual
load ../shell/wait

setup_file() {
  export build_directory=${ALLOT_BUILD_DIR:-build} rootfs=$BATS_FILE_TMPDIR/rootfs archive version registry
  export DOCKER_CONFIG=$BATS_FILE_TMPDIR HELM_CACHE_HOME=$BATS_FILE_TMPDIR HELM_CONFIG_HOME=$BATS_FILE_TMPDIR
  archive=$(./dev image)
  version=$("$build_directory/allot" --version)
  mkdir "$rootfs"
  tar -xOf "$archive" layer.tar | tar -x -C "$rootfs"

  setpriv --pdeathsig KILL crane registry serve --address 127.0.0.1:0 >"$BATS_FILE_TMPDIR/registry.log" 2>&1 3>&- &
  registry_pid=$!
  wait_until grep 'serving on port' "$BATS_FILE_TMPDIR/registry.log"
  registry=127.0.0.1:$(sed -n 's/.*serving on port //p' "$BATS_FILE_TMPDIR/registry.log")
}

teardown_file() { kill "$registry_pid"; }

@test "the image is identical under another umask, time zone, locale and temporary directory" {
  (umask 077 && TZ=Asia/Tokyo LC_ALL=C.UTF-8 TMPDIR=$BATS_TEST_TMPDIR \
    packaging/make-image "$build_directory" "$BATS_TEST_TMPDIR/second.tar")
  cmp "$archive" "$BATS_TEST_TMPDIR/second.tar"
}

@test "the image records no path, owner or time of the build" {
  run -1 grep -rlF -e "$PWD/" -e "$(realpath .env)" "$rootfs"
  [[ $(tar -xOf "$archive" layer.tar | TZ=UTC tar -tv --numeric-owner | awk '{print $2, $4}' | sort -u) == '0/0 1970-01-01' ]]
  # The length of the linked RPATH decides the program's layout, so it is padded to the same in every checkout.
  [[ $(.env/bin/*-readelf --dynamic "$build_directory/allot" | sed -n 's/.*rpath: \[\(.*\)\]/\1/p' | wc -c) == 274 ]]
}

@test "the image runs as user 65532, with time zones, root certificates and licences" {
  tar -xOf "$archive" config.json | jq -e '.config.User == "65532:65532"'
  [[ $(TZDIR=$rootfs/usr/share/zoneinfo TZ=Europe/Berlin date --date @0 +%H) == 01 ]]
  openssl storeutl -noout -certs "$rootfs/etc/ssl/certs/ca-certificates.crt" | grep -E 'Total found: [0-9]{3}'
  grep -E '^sysroot.*LGPL' "$rootfs/opt/allot/licenses/index.txt"
  grep '^libcurl-' "$rootfs/opt/allot/licenses/index.txt"
  [[ -z $(find "$rootfs" ! -type l ! -perm -o=r) ]]
}

@test "the program needs no library from outside the image" {
  run -0 "$rootfs"/lib64/ld-linux-* --inhibit-cache --library-path "$rootfs/lib64" --list "$rootfs/opt/allot/bin/allot"
  [[ $output == *libcrypto* && $output == *libcurl* && $output == *libreproc* ]]
  run -1 grep -v -e "$rootfs" -e vdso <<<"$output"
}

@test "--push uploads the image under the version, or under the given tag" {
  run -0 --separate-stderr run_example './dev image --push' "s/registry.example.com/$registry/"
  [[ ${lines[-1]} == "$registry/allot@$(crane digest "$registry/allot:$version")" ]]
  crane validate --remote "$registry/allot:$version"
  cmp <(crane config "$registry/allot:$version") <(tar -xOf "$archive" config.json)

  ./dev image --push "$registry/team/allot:canary"
  [[ $(crane ls "$registry/team/allot") == canary ]]
  [[ $(crane digest "$registry/team/allot:canary") == "$(crane digest "$registry/allot:$version")" ]]
}

@test "invalid arguments fail with their cause" {
  run -1 ./dev image --push
  [[ $output == *'--push REF'* ]]
  run ! ./dev image --push "$registry/Upper Case"
  [[ $output == *'could not parse reference'* ]]
}

@test "the chart is published at the addresses that the Argo CD and Flux examples name" {
  run_example 'helm push' "s|registry.example.com/charts|$registry/charts --plain-http|; s|build/chart|$BATS_TEST_TMPDIR|"
  local argo flux reference
  argo=$(get_example yaml 'kind: Application' | awk '/repoURL:|chart:|targetRevision:/ {printf "%s ", $2}')
  flux=$(get_example yaml 'kind: OCIRepository')
  for reference in "$(awk '{print $1 "/" $2 ":" $3}' <<<"$argo")" \
    "$(sed -n 's|.*url: oci://||p' <<<"$flux"):$(sed -n 's/.*{tag: \(.*\)}/\1/p' <<<"$flux")"; do
    reference=${reference/registry.example.com/$registry}
    helm template allot "oci://$reference" --plain-http | grep 'name: queues.allot.dev'
    [[ $flux == *"mediaType: $(crane manifest "$reference" | jq -r '.layers[0].mediaType'),"* ]]
  done
}
