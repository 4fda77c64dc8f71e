# shellcheck shell=bash
# Builds the Rust test programs once, to be run without cargo: as root, in a guest, or while cargo is
# busy with another build. This needs lib.sh.

# build_suites LIST CARGO-ARG..: writes a line with each test program's package folder and path to LIST.
build_suites() {
    cargo test --locked --no-run --quiet --message-format json-render-diagnostics "${@:2}" |
        sed -n '/"profile":{[^}]*"test":true/s/.*"manifest_path":"\([^"]*\)\/Cargo.toml".*"executable":"\([^"]*\)".*/\1'$'\t''\2/p' |
        sort >"$1"
    [ -s "$1" ] || die "cargo built no tests"
}

# suite_named NAME LIST
suite_named() {
    cut -f 2 "$2" | grep "/$1-[0-9a-f]*$"
}

# run_suites LIST WRAPPER..: runs them all, and fails at the end if one did. $filter selects tests.
run_suites() {
    local folder program status=0
    while IFS=$'\t' read -r folder program; do
        say "$(basename "$folder"): $(basename "${program%-*}")"
        (cd "$folder" && "${@:2}" "$program" ${filter:+"$filter"} </dev/null) || status=1
    done <"$1"
    return "$status"
}
