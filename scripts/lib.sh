# shellcheck shell=bash
# Set-up that the scripts share. Each step does nothing if its work is already done.

RUST_VERSION=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
mkdir -p "${CARGO_TARGET_DIR:-target}"
TARGET_DIR=$(realpath "${CARGO_TARGET_DIR:-target}")
export TARGET_DIR
# Kernels, servers, tracers and compiled modules outlast a checkout. The tests find them through the link.
GUESTS=${XPROF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/xprof-dev}
mkdir -p "$GUESTS"
GUESTS=$(realpath "$GUESTS")
if [ "$(readlink "$TARGET_DIR/guests")" != "$GUESTS" ]; then
    rm -rf "$TARGET_DIR/guests"
    ln -s "$GUESTS" "$TARGET_DIR/guests"
fi

say() { printf '== %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "$(basename "$0")" "$*" >&2
    exit 1
}

# not_run WHAT REASON: for the closing line of scripts/test. In CI nothing may be missing.
not_run() {
    [ -z "${CI-}" ] || die "$1 $2"
    say "not run: $1 -- $2"
}

# attempt COMMAND..: it stops at its first error, and the caller carries on. Written `COMMAND || true`, a
# function would itself carry on after an error. A job does not.
attempt() {
    "$@" &
    wait $! || true
}

is_debian_12() { grep -qsx VERSION_CODENAME=bookworm /etc/os-release; }

is_freebsd() { [ "$(uname)" = FreeBSD ]; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        command -v sudo >/dev/null || die "this step needs root and sudo is not installed: run as root"
        sudo "$@"
    fi
}

update_package_lists() {
    [ -z "${PACKAGE_LISTS_UPDATED-}" ] || return 0
    as_root apt-get update -qq || say "some package lists could not be updated"
    PACKAGE_LISTS_UPDATED=yes
}

install_packages() {
    local package missing=()
    if is_freebsd; then
        pkg info -e "$@" || as_root pkg install -y "$@"
        return
    fi
    if ! command -v dpkg-query >/dev/null; then
        say "not Debian or Ubuntu: assuming that the equivalents of $* are installed"
        return 0
    fi
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    say "installing ${missing[*]}"
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

rust_is_new_enough() {
    local found
    found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) && command -v cargo >/dev/null &&
        printf '%s\n' "$RUST_VERSION" "$found" | sort -C -V
}

# Makes sure of a linker and a new enough stable Rust.
install_rust() {
    is_freebsd || install_packages gcc libc6-dev
    rust_is_new_enough || PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    if ! rust_is_new_enough; then
        say "installing stable Rust with rustup, since $RUST_VERSION or newer is needed"
        if ! command -v rustup >/dev/null; then
            install_packages curl
            is_freebsd || install_packages ca-certificates
            curl --proto '=https' -fsS https://sh.rustup.rs |
                sh -s -- -y --no-modify-path --default-toolchain none
        fi
        rustup toolchain install stable --profile minimal
        export RUSTUP_TOOLCHAIN=stable
    fi
}

install_rust_with() {
    local component
    install_rust
    for component in "$@"; do
        cargo "${component#rust}" --version >/dev/null 2>&1 || rustup component add "$component"
    done
}

# Has cargo compile the workspace with clippy in place of rustc, and fail on a warning. That spares
# a second pass over every dependency.
lint_while_building() {
    install_rust_with clippy
    export RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings
}

# build_workloads FOLDER [MAKE-ARG..]: the programs that the tests and the benchmarks trace.
build_workloads() {
    local make=make
    if is_freebsd; then
        make=gmake
        install_packages gmake
    else
        install_packages make g++ lld binutils xz-utils
    fi
    "$make" -s -C tests/workloads OUT="$1" "${@:2}"
}
