//! The examples at the end of each `--help` and man page.

pub const XPROF: &str = "Examples:
  xprof wall -o find.svg -- find /usr    all of one command's time, as a flame graph
  xprof offcpu --exec find               where every find waits, until Ctrl-C
  xprof lockwait --binary postgres       which locks PostgreSQL waits for
  xprof accept-latency unix              how long connections wait to be accepted
  xprof oncpu -d 10s                     where the whole machine runs
  xprof report xprof.json -o out.html    a saved recording as a page
  xprof diff before.json after.json      what changed";

pub const ONCPU: &str = "Examples:
  xprof oncpu -d 10s -o cpu.html                 the whole machine, as a page
  xprof oncpu --every 10s --keep 60 -o cpu.pb.gz       the last ten minutes, for pprof";

pub const OFFCPU: &str = "Examples:
  xprof offcpu --pid 1234 -d 1s                  where a hung process hangs
  xprof offcpu --exec find --state io --blame    disk waits, and what ended them
  xprof offcpu --binary nginx --overhead 2%      a server that switches very often";

pub const WALL: &str = "Examples:
  xprof wall -o find.html -- find /usr           all of one command's time
  xprof wall --cgroup /system.slice/app.service --group-by thread -d 30s";

pub const LOCKWAIT: &str = "Examples:
  xprof lockwait --binary postgres --group-by query    which statements wait for locks
  xprof lockwait --kernel --blame -- ./server          kernel locks, and who released them";

pub const WHY: &str = "Examples:
  xprof why -- make -j8                              what a build's elapsed time went on
  xprof why --pid 1234 --min 50ms -d 60s             the inside of each slow request or stall
  xprof why --pid 1234 --function handle --min 50ms  the same, by calls of one function
  xprof why --pid 1234 -- ./client                   follow a command into a running server";

pub const ACCEPT_LATENCY: &str = "Examples:
  xprof accept-latency unix                      each unix listener's queue
  xprof accept-latency tcp --port 443 --blame    and what the server was doing meanwhile";

pub const REPORT: &str = "Examples:
  xprof report xprof.json -o report.html                  a page to share
  xprof report /var/lib/xprof --from 09:15 --to 09:20     a part of a folder of intervals
  perf script | xprof report - -o cpu.pb.gz               another tool's capture, for pprof
  xprof report a.json b.json --frame '^XLog' --invert     merged, filtered, leaves first
  xprof report xprof.json --debug-dir build -o named.json      names that the server lacked
  xprof report stacks.txt --input-unit ms -o flame.svg    numbers that state no unit";

pub const DIFF: &str = "Examples:
  xprof diff before.json after.json                       what changed most
  xprof diff before.json after.json -o diff.html          with a differential flame graph
  xprof diff a.json b.json --fail-above 10                two runs of a command, in CI";

pub const SCRIPT: &str = "Example:
  xprof script offcpu --exec find --backend dtrace --os freebsd > offcpu.d
  dtrace -s offcpu.d > capture.txt 2>&1      there, as root
  xprof report capture.txt -o flame.svg      anywhere";

pub const MODULE: &str = "Example:
  xprof module offcpu --binary /usr/sbin/nginx --for 5.10.0-32-amd64 -o offcpu.ko
  xprof offcpu --module offcpu.ko --binary nginx -d 10s      there, with only staprun";

pub const DOCTOR: &str = "Example:
  sudo xprof doctor";

pub const MAN: &str = "Example:
  xprof man offcpu | man -l -";

pub const COMPLETIONS: &str = "Example:
  xprof completions bash > ~/.local/share/bash-completion/completions/xprof";
