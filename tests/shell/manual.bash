# shellcheck shell=bash

# get_example LANGUAGE TEXT: prints the first code block of docs/install.md that contains TEXT.
get_example() {
  awk -v fence="\`\`\`$1" -v text="$2" '
    $0 == fence { inside = 1; block = ""; next }
    inside && $0 == "```" { if (index(block, text)) { printf "%s", block; found = 1; exit } inside = 0 }
    inside { block = block $0 "\n" }
    END { if (!found) { print "docs/install.md has no example with " text >"/dev/stderr"; exit 1 } }' docs/install.md
}

# run_example TEXT [SED_SCRIPT]: runs the shell example that contains TEXT, after editing it with SED_SCRIPT.
run_example() {
  local script
  script=$(get_example sh "$1") && bash -ec "$(sed "${2:-}" <<<"$script")"
}
