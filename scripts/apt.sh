# shellcheck shell=bash
# Packages of any Debian release, fetched and unpacked without being installed. This needs lib.sh,
# and a temporary folder in $work. $apt_architecture may name another processor than amd64.

debian_mirror() {
    local own
    # shellcheck disable=SC2016 # apt expands this
    own=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
    printf '%s\n' "${own:-http://deb.debian.org/debian}"
}

# apt with state of its own, so that this machine's is left alone.
private_apt() {
    "$1" -qq -o "Dir::State=${work:?}/apt" -o "Dir::State::status=$work/apt/status" \
        -o "Dir::Cache=$work/apt" -o "Dir::Etc::SourceList=$work/apt/sources.list" \
        -o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::PreferencesParts=/dev/null \
        -o "APT::Sandbox::User=$(id -un)" -o "APT::Architecture=${apt_architecture:-amd64}" "${@:2}"
}

use_suites() {
    local name
    install_packages debian-archive-keyring
    mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial"
    : >"$work/apt/status"
    for name in "$@"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $name main"
    done >"$work/apt/sources.list"
    private_apt apt-get update
}

# fetch_whole WHAT FOLDER FUNCTION: FUNCTION fills $work/files, which becomes FOLDER or is dropped.
fetch_whole() {
    command -v apt-get >/dev/null || die "cannot get $1 without apt"
    say "downloading $1"
    mkdir -p "$(dirname "$2")"
    work=$(mktemp -d "$2.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    # As the condition of `||`, a function would carry on after an error. A job does not.
    "$3" >"$work/log" 2>&1 &
    wait $! || die "cannot get $1: $(grep -m 1 '^[EW]: ' "$work/log" || tail -n 1 "$work/log")"
    # Another run may have got there first.
    mv -T "$work/files" "$2" 2>/dev/null || [ -d "$2" ] || die "cannot make $2"
    rm -rf "$work"
}

# unpack_with_dependencies FOLDER ARG..: unpacks all that `apt-get install ARG..` would install.
unpack_with_dependencies() {
    local package
    private_apt apt-get install -y --download-only --no-install-recommends "${@:2}"
    for package in "$work"/apt/archives/*.deb; do
        dpkg -x "$package" "$1"
    done
}
