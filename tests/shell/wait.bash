# shellcheck shell=bash

# wait_until COMMAND...: repeats COMMAND until it succeeds. After the timeout, prints its last output and fails.
wait_until() {
  local -i deadline=$((SECONDS + ${WAIT_TIMEOUT_SECONDS:-120}))
  local output_file
  output_file=$(mktemp)
  until "$@" >"$output_file" 2>&1; do
    if ((SECONDS > deadline)); then
      echo "timed out waiting for: $*" | cat - "$output_file" >&2
      rm "$output_file"
      return 1
    fi
    sleep 0.3
  done
  rm "$output_file"
}
