# shellcheck shell=bash
# The parts of scripts/test that run in guests. This needs lib.sh, programs.sh and suites.sh.

# The longest come first, since two run at a time.
BRIEF_PARTS=(systemtap dtrace 6.1 arm64)
ALL_PARTS=("${BRIEF_PARTS[@]}" 6.12 6.1-offline arm64-6.12 5.10 headers)
ARM64=aarch64-unknown-linux-gnu

install_part() {
    case $1 in
    6.1 | 6.1-offline) scripts/guest bookworm --install ;;
    6.12 | dtrace) scripts/guest trixie --install ;;
    systemtap) scripts/systemtap bookworm --install ;;
    5.10) scripts/systemtap bullseye --install ;;
    headers) scripts/systemtap trixie --install ;;
    arm64) scripts/guest bookworm-arm64 --install ;;
    arm64-6.12) scripts/guest trixie-arm64 --install ;;
    *) die "there is no part $1: choose from ${ALL_PARTS[*]}" ;;
    esac
    [[ $1 == arm64* ]] || return 0
    install_packages lld gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    [ -n "${brief-}" ] || install_runtimes_for_arm64
    rustup -q target add "$ARM64" || die "rustup cannot provide Rust's library for arm64"
}

# Debian's, made to run from one folder: its links into /etc become files, and it gets the libraries that the guest lacks.
fetch_java() {
    local root=${work:?}/root jvm=$work/files/lib/jvm link
    use_suites bookworm
    (cd "$work" && private_apt apt-get download openjdk-17-jre-headless libstdc++6 zlib1g)
    find "$work" -maxdepth 1 -name '*.deb' -exec dpkg -x {} "$root" \;
    mkdir -p "$work/files/lib"
    mv "$root/usr/lib/jvm/java-17-openjdk-arm64" "$jvm"
    while read -r link; do
        [ ! -f "$root$(readlink "$link")" ] || cp --remove-destination "$root$(readlink "$link")" "$link"
    done < <(find "$jvm" -lname '/etc/*')
    cp -a "$root"/usr/lib/aarch64-linux-gnu/libstdc++* "$root"/lib/aarch64-linux-gnu/libz* "$jvm/lib"
}

# Into the build folder, which is all that the guest sees of this machine.
install_runtimes_for_arm64() {
    local GUESTS=$TARGET_DIR/$ARM64/guests
    from_conda python-3.14 python=3.14 --platform linux-aarch64
    [ -d "$GUESTS/java-17" ] || (apt_architecture=arm64 fetch_whole "Java for arm64" "$GUESTS/java-17" fetch_java)
}

build_for_arm64() {
    local workloads=$TARGET_DIR/$ARM64/tmp/workloads
    lint_while_building
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    build_suites "$TARGET_DIR/suites-arm64" --profile cross --target "$ARM64" \
        --package xprof --package xprof-tests --test conformance
    cargo build --locked --quiet --profile cross --target "$ARM64" --package xprof --package xprof-tests --bin xprof
    mkdir -p "$workloads"
    ln -sf "$(command -v ld.lld)" "$workloads/ld.lld"
    # Return addresses are signed, as in newer distributions.
    local compiler="aarch64-linux-gnu-gcc -mbranch-protection=standard -B$workloads"
    build_workloads "$workloads" CC="$compiler" "$workloads"/chain{,-bare,-lld,-no-pie,-static,-static-pie} \
        "$workloads"/{critical,culprits,forker,handlers,objects,oddities,portable,queues,shapes}
    if [ -n "${brief-}" ]; then
        build_workloads "$workloads" CC="$compiler" "$workloads"/go-old{,-stripped}
    else
        build_runtimes "$workloads" arm64 CC="$compiler"
    fi
}

# in_guest guest|systemtap SUITE BACKEND BRIEF-CASES ALL-CASES: $filter takes the place of either list.
in_guest() {
    local list=$TARGET_DIR/suites cases=$5 limit=10800
    [[ $2 != *-arm64 ]] || list+=-arm64
    [ -z "${brief-}" ] || cases=$4 limit=600
    GUEST_TIMEOUT=$limit "scripts/$1" "$2" env \
        ${CI:+CI=true} ${XPROF_TEST_FIGURES:+XPROF_TEST_FIGURES=1} ${3:+"XPROF_TEST_BACKEND=$3"} \
        "PATH=$GUESTS/dtrace/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
        "$(suite_named conformance "$list")" "${filter:-$cases}"
}

run_part() {
    local each_plan=plans::,guest::probes:: each_runtime=python::locks,python::frames,java::locks_are_timed,java::names,goroutines::
    case $1 in
    6.1) in_guest guest bookworm "" "$each_plan,python::locks,goroutines::locks,why::it_leads_through_parallel,culprits::a_quota,guest::whole_machine::wall,guest::queues::the_bare" :: ;;
    6.1-offline) GUEST_OFFLINE=1 in_guest guest bookworm "" "" plans::,portable::,totals:: ;;
    6.12) GUEST_OFFLINE=1 in_guest guest trixie "" "" :: ;;
    arm64) in_guest guest bookworm-arm64 "" "$each_plan" "$each_plan,$each_runtime,why::it_ends,why::it_leads_through_a,why::it_starts,portable::,stacks::,oddities::,runtimes::,deadlocks::,objects::,handlers::,skipped_probes::" ;;
    arm64-6.12) in_guest guest trixie-arm64 "" "" "$each_plan" ;;
    dtrace) GUEST_TRACEFS=1 in_guest guest trixie dtrace plans:: :: ;;
    systemtap) in_guest systemtap bookworm systemtap plans:: :: ;;
    5.10) in_guest systemtap bullseye "" "" guest::old_kernel:: ;;
    headers) scripts/systemtap trixie --here "$(suite_named scripts "$TARGET_DIR/suites")" "${filter:-modules::}" ;;
    esac
}
