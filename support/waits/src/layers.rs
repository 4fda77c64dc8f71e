//! Tells a program's own code from the libraries and runtimes beneath it.

use crate::locks::Vocabulary;
use crate::python_frame;

/// From the code that a reader cares about most to that which only carries out an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Own,
    /// A shared library of the system, such as libpq.
    Library,
    /// An interpreter or a scheduler, with its standard library.
    Runtime,
    /// The standard libraries of C, C++ and Rust, the loader and the kernel.
    System,
}

const SYSTEM_FILES: [&str; 8] =
    ["ld-linux", "ld-elf", "libm.so", "libdl", "librt", "libgcc_s", "libstd-", "[vdso"];
const RUNTIME_FILES: [&str; 11] = [
    "python",
    "libpython",
    "libjvm",
    "libjava",
    "libjli",
    "libnio",
    "libnet.so",
    "libnode",
    "libuv",
    "libruby",
    "libperl",
];
const RUNTIME_PROGRAMS: [&str; 4] = ["node", "java", "ruby", "perl"];
const SYSTEM_SOURCES: [&str; 3] = ["/rustc/", "/rust/deps/", "/usr/include/c++/"];
const LIBRARY_FOLDERS: [&str; 3] = ["/lib", "/usr/lib", "/usr/local/lib"];

/// The starts of names: Rust, then Go, then Python and Java.
const RUNTIME_NAMES: [&str; 40] = [
    "tokio::",
    "mio::",
    "futures",
    "parking_lot",
    "lock_api::",
    "rayon",
    "crossbeam",
    "runtime.",
    "runtime/",
    "internal/",
    "syscall.",
    "golang.org/x/sys/",
    "sync.",
    "sync/",
    "os.",
    "os/",
    "io.",
    "io/",
    "bufio.",
    "time.",
    "net.",
    "net/",
    "crypto/tls.",
    "database/sql.",
    "fmt.",
    "log.",
    "context.",
    "Py_",
    "_Py",
    "PyEval_",
    "PyObject_",
    "java.",
    "javax.",
    "jdk.",
    "jvm::",
    "com.sun.",
    "sun.",
    "Ljava/",
    "Ljdk/",
    "Lsun/",
];

/// Java's frames name no file. These are the packages of widely used libraries.
const LIBRARY_NAMES: [&str; 14] = [
    "ch.qos.",
    "com.fasterxml.",
    "com.google.",
    "com.mysql.",
    "com.zaxxer.",
    "io.grpc.",
    "io.netty.",
    "kotlin.",
    "org.apache.",
    "org.eclipse.",
    "org.hibernate.",
    "org.postgresql.",
    "org.springframework.",
    "scala.",
];
const COMPREHENSIONS: [&str; 4] = ["<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"];

const SYSTEM_STARTS: [&str; 8] = [
    "__",
    "pthread_",
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "operator new",
    "operator delete",
];

/// The C library's functions in static programs, and in captures that name no files.
const SYSTEM_NAMES: [&str; 52] = [
    "_start",
    "start_thread",
    "clone",
    "clone3",
    "syscall",
    "read",
    "write",
    "pread",
    "pwrite",
    "pread64",
    "pwrite64",
    "readv",
    "writev",
    "open",
    "open64",
    "openat",
    "close",
    "fsync",
    "fdatasync",
    "getdents64",
    "readdir",
    "fstatat",
    "recv",
    "recvfrom",
    "recvmsg",
    "send",
    "sendto",
    "sendmsg",
    "accept",
    "accept4",
    "connect",
    "poll",
    "ppoll",
    "select",
    "pselect",
    "epoll_wait",
    "epoll_pwait",
    "kevent",
    "wait4",
    "waitpid",
    "sleep",
    "usleep",
    "nanosleep",
    "clock_nanosleep",
    "futex_wait",
    "lll_mutex_lock_optimized",
    "sem_wait",
    "malloc",
    "free",
    "memcpy",
    "mmap",
    "munmap",
];

/// The layer that a source file's folder shows. Inlined functions may have no path in their names.
fn layer_of_source(source: &str) -> Option<Layer> {
    if SYSTEM_SOURCES.iter().any(|start| source.starts_with(start)) {
        return Some(Layer::System);
    }
    // The folder of a registry comes next, and then one such as `tokio-1.2.0`.
    let package = source.split_once("/registry/src/")?.1.split('/').nth(1)?;
    let prefix = package.rsplit_once('-')?.0.replace('-', "_") + "::";
    let is_runtime = RUNTIME_NAMES.iter().any(|start| prefix.starts_with(start));
    Some(if is_runtime { Layer::Runtime } else { Layer::Library })
}

/// Of a Python file, or of an extension module. None for one outside Python's folders.
fn layer_in_python(path: &str) -> Option<Layer> {
    match path.contains("/site-packages/") || path.contains("/dist-packages/") {
        true => Some(Layer::Library),
        false => {
            let is_standard =
                ["/lib/python3", "/lib64/python3", "<frozen "].iter().any(|it| path.contains(it));
            is_standard.then_some(Layer::Runtime)
        }
    }
}

/// Python makes functions of these expressions. They belong to the function that they stand in.
pub fn is_comprehension(name: &str) -> bool {
    python_frame(name)
        .is_some_and(|(function, _)| COMPREHENSIONS.iter().any(|it| function.ends_with(it)))
}

/// Whether the name alone shows a function of a runtime or of its standard library.
pub fn is_runtimes_name(name: &str) -> bool {
    match python_frame(name) {
        Some((_, file)) => layer_in_python(file) == Some(Layer::Runtime) || is_comprehension(name),
        None => RUNTIME_NAMES.iter().any(|start| name.starts_with(start)),
    }
}

/// Of a user frame. `path` is that of its binary and `source` that of its source file. Either may be empty.
pub fn layer(name: &str, path: &str, source: &str, vocabulary: &Vocabulary) -> Layer {
    let file = path.rsplit('/').next().unwrap_or(path);
    let starts = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    // Rust writes a trait's method as `<Type as Trait>::method`.
    let plain = name.trim_start_matches(['<', '&']);
    if is_runtimes_name(plain) || vocabulary.is_server_internal(name) {
        Layer::Runtime
    } else if let Some(layer) = layer_in_python(python_frame(name).map_or(path, |it| it.1)) {
        layer
    } else if starts(name, &LIBRARY_NAMES) {
        Layer::Library
    } else if vocabulary.is_library(file)
        || starts(file, &SYSTEM_FILES)
        || starts(plain, &SYSTEM_STARTS)
        || name.ends_with("@plt")
        || SYSTEM_NAMES.contains(&name)
    {
        Layer::System
    } else if starts(file, &RUNTIME_FILES) || RUNTIME_PROGRAMS.contains(&file) {
        Layer::Runtime
    } else if starts(path, &LIBRARY_FOLDERS) && file.starts_with("lib") && file.contains(".so") {
        Layer::Library
    } else {
        layer_of_source(source).unwrap_or(Layer::Own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_names_tell_the_layer() {
        let vocabulary = Vocabulary::default();
        for (name, path, expected) in [
            ("load_orders", "/srv/shop", Layer::Own),
            ("<shop::Cart as core::ops::Drop>::drop", "/srv/shop", Layer::Own),
            ("main.checkout", "/srv/shop", Layer::Own),
            ("py::render:/srv/app.py", "", Layer::Own),
            ("py::render.<locals>.<genexpr>:/srv/app.py", "", Layer::Runtime),
            ("py::dumps:/usr/lib/python3.11/json/__init__.py", "", Layer::Runtime),
            ("py::get:/srv/env/lib/python3.11/site-packages/requests/api.py", "", Layer::Library),
            ("curs_execute", "/usr/lib/python3/dist-packages/psycopg2/_psycopg.so", Layer::Library),
            ("org.postgresql.jdbc.PgStatement.execute", "", Layer::Library),
            ("jvm::call_stub", "", Layer::Runtime),
            ("XLogFlush", "/usr/lib/postgresql/15/bin/postgres", Layer::Own),
            ("plug", "/srv/libplugin.so", Layer::Own),
            ("PQexec", "/usr/lib/x86_64-linux-gnu/libpq.so.5", Layer::Library),
            ("<tokio::Sleep as Future>::poll", "/srv/shop", Layer::Runtime),
            ("net.(*conn).Read", "/srv/shop", Layer::Runtime),
            ("time_sleep", "/usr/bin/python3.11", Layer::Runtime),
            ("WaitLatch", "/usr/lib/postgresql/15/bin/postgres", Layer::Runtime),
            ("libc.so.6+0x10", "/usr/lib/libc.so.6", Layer::System),
            ("usleep", "", Layer::System),
            ("_start", "/srv/shop", Layer::System),
        ] {
            assert_eq!(layer(name, path, "", &vocabulary), expected, "{name}");
        }
    }

    #[test]
    fn an_inlined_function_has_the_layer_of_its_source() {
        for (source, expected) in [
            ("/srv/shop/src/main.rs", Layer::Own),
            ("/cargo/registry/src/index/tokio-postgres-0.7.1/src/lib.rs", Layer::Library),
            ("/cargo/registry/src/index/tokio-1.2.0/src/park.rs", Layer::Runtime),
            ("/rustc/5980/library/std/src/sync/mutex.rs", Layer::System),
            ("/usr/include/c++/12/bits/std_mutex.h", Layer::System),
        ] {
            assert_eq!(layer("lock", "/srv/shop", source, &Vocabulary::default()), expected);
        }
    }
}
