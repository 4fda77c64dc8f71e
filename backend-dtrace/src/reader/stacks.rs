//! Stacks as DTrace prints them. A walk of frame pointers does not say how it ended, so a stack is
//! whole only if it reaches a place where threads start.

use xprof_core::{Frame, FrameId, FrameKind, LossKind, Marker, Module, ProfileBuilder};
use xprof_symbols::bare_name;
use xprof_symbols::locks::kernel::starts_with_any;
use xprof_symbols::locks::{Call, Vocabulary};

use crate::script::{KERNEL_FRAMES, USER_FRAMES};

/// The functions in which a process or a thread starts.
const ROOTS: [&str; 9] = [
    "start$",
    "start1$",
    "main$",
    "libc_start",
    "rtld_start",
    "thread_start$",
    "start_thread$",
    "clone$",
    "clone3$",
];
const TRACER_MODULES: [&str; 6] = ["dtrace.ko", "sdt.ko", "fbt.ko", "profile.ko", "bpf", "ftrace"];
const TRACER_FUNCTIONS: [&str; 8] = [
    "bpf_prog_",
    "bpf_trace",
    "bpf_trampoline",
    "traceiter_",
    "kprobe_",
    "ftrace_",
    "dtrace_",
    "sdt_probe",
];

/// One frame. A bare address has neither part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub module: String,
    pub name: Option<String>,
}

/// Both are leaf first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stacks {
    pub kernel: Vec<Place>,
    pub user: Vec<Place>,
    /// Why there is no user stack, where there should be one.
    pub missing: Option<LossKind>,
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// FreeBSD demangles as C++ itself, which leaves parameters, and Rust's hash and escapes.
fn plain_name(symbol: &str) -> String {
    if symbol.rsplit_once("::h").is_some_and(|(_, hash)| hash.len() == 16 && is_hex(hash)) {
        let path: String = symbol.split("::").map(|part| format!("{}{part}", part.len())).collect();
        return bare_name(format!("_ZN{path}E").as_bytes());
    }
    let mut depth = 0;
    let call = symbol.trim_end_matches(['&', ' ']).trim_end_matches(" const");
    let opening = call.strip_suffix(')').and_then(|inner| {
        inner.rfind(|letter| {
            depth += i32::from(letter == ')') - i32::from(letter == '(');
            depth < 0
        })
    });
    bare_name(opening.filter(|&at| at > 0).map_or(symbol, |at| &symbol[..at]).as_bytes())
}

impl Place {
    /// From ``module`name+0x1f``, ``module`name``, ``module`0xaddress`` or `0xaddress`.
    pub fn parse(line: &str) -> Self {
        let (module, rest) = line.split_once('`').unwrap_or(("", line));
        let symbol = rest.rsplit_once("+0x").filter(|it| is_hex(it.1)).map_or(rest, |it| it.0);
        let is_named = !symbol.is_empty() && !symbol.strip_prefix("0x").is_some_and(is_hex);
        Self { module: module.into(), name: is_named.then(|| plain_name(symbol)) }
    }

    pub fn call(&self) -> Call<'_> {
        Call { name: self.name.as_deref(), file: &self.module, kind: None }
    }

    fn is_bare(&self) -> bool {
        self.name.is_none() && self.module.is_empty()
    }

    fn is_any(&self, starts: &[&str]) -> bool {
        self.name.as_ref().is_some_and(|name| starts_with_any(name, starts))
    }

    /// DTrace gives no offset into the file, so a module's unnamed code is all one frame.
    pub fn frame(&self, kind: FrameKind, profile: &mut ProfileBuilder) -> FrameId {
        let mut frame = match (&self.name, self.module.as_str()) {
            (Some(name), _) => Frame::new(name, kind),
            (None, module) => Frame::new(
                format!("[{}]", if module.is_empty() { "unknown" } else { module }),
                if kind == FrameKind::User { FrameKind::Unnamed } else { kind },
            ),
        };
        frame.module = (kind == FrameKind::User && !self.module.is_empty())
            .then(|| profile.module(Module { path: self.module.clone(), build_id: None }));
        profile.frame(frame)
    }
}

/// Without the addresses that a walk finds beyond the last real frame.
fn trimmed(places: &[Place]) -> &[Place] {
    &places[..places.iter().rposition(|place| !place.is_bare()).map_or(0, |last| last + 1)]
}

impl Stacks {
    /// Without the tracer's own frames.
    pub fn kernel_places(&self) -> &[Place] {
        let is_tracers = |place: &&Place| {
            place.is_bare()
                || TRACER_MODULES.contains(&place.module.as_str())
                || place.is_any(&TRACER_FUNCTIONS)
        };
        trimmed(&self.kernel[self.kernel.iter().take_while(is_tracers).count()..])
    }

    pub fn kernel_names(&self) -> Vec<&str> {
        self.kernel_places().iter().map(|place| place.name.as_deref().unwrap_or("")).collect()
    }

    pub fn has_kernel_frame(&self, starts: &[&str]) -> bool {
        self.kernel.iter().any(|place| place.is_any(starts))
    }

    /// The frames that can be believed, and why they do not reach the root if they do not.
    pub fn user_places(&self, vocabulary: &Vocabulary) -> (&[Place], Option<LossKind>) {
        let places = trimmed(&self.user);
        let is_runtime =
            |place: &&Place| vocabulary.is_library(&place.module) || place.is_any(&ROOTS);
        if let Some(root) = places.iter().rposition(|place| place.is_any(&ROOTS)) {
            let beyond = places[root..].iter().take_while(is_runtime).count();
            return (&places[..root + beyond], None);
        }
        // Without symbols, the C library's start of a thread is known by its calling the program.
        let is_started = matches!(places, [.., called, last]
            if last.name.is_none() && is_runtime(&last) && !is_runtime(&called) && !called.is_bare());
        let flaw = match places.len() {
            _ if self.user.is_empty() => self.missing,
            0 => Some(LossKind::ExitedUnnamed),
            USER_FRAMES.. if places.iter().any(|place| place.name.is_some()) => {
                Some(LossKind::TooDeep)
            }
            _ => (!is_started).then_some(LossKind::NoFramePointer),
        };
        (places, flaw)
    }

    /// Root first, and with what is wrong with them.
    pub fn frames(
        &self,
        vocabulary: &Vocabulary,
        profile: &mut ProfileBuilder,
    ) -> (Vec<FrameId>, Option<LossKind>) {
        let kernel_flaw = (self.kernel.len() >= KERNEL_FRAMES).then_some(LossKind::TooDeep);
        let (user, user_flaw) = self.user_places(vocabulary);
        let mut frames = Vec::new();
        for (places, flaw, kind) in [
            (user, user_flaw, FrameKind::User),
            (self.kernel_places(), kernel_flaw, FrameKind::Kernel),
        ] {
            let marker =
                if flaw == Some(LossKind::Dropped) { Marker::Lost } else { Marker::Truncated };
            frames.extend(flaw.map(|_| profile.marker(marker)));
            let runs = places.chunk_by(|a, b| a == b && a.name.is_none());
            frames.extend(runs.rev().map(|run| run[0].frame(kind, profile)));
        }
        (frames, user_flaw.or(kernel_flaw))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_bare_however_dtrace_spells_them() {
        for (line, name) in [
            ("kernel`mi_switch+0xbc", Some("mi_switch")),
            ("9pnet`p9_client_zc_rpc.constprop.0+0xfd", Some("p9_client_zc_rpc")),
            ("a b`_ZN4shop3BoxIiEclEv", Some("shop::Box<int>::operator()")),
            (
                "app`shop::Box<int>::operator()(int (*)(), char) const+0x9",
                Some("shop::Box<int>::operator()"),
            ),
            (
                "app`(anonymous namespace)::operator+(a, b)+0x1",
                Some("(anonymous namespace)::operator+"),
            ),
            (
                "app`core::ptr::drop$LT$$u5b$u8$u5d$$GT$::h0123456789abcdef+0x2",
                Some("core::ptr::drop<[u8]>"),
            ),
            ("libc.so.7`0x8002c1a3a", None),
            ("0x7ffc48e7ff91", None),
        ] {
            assert_eq!(Place::parse(line).name.as_deref(), name);
        }
    }

    #[test]
    fn only_a_stack_that_reaches_a_start_is_whole() {
        let judged = |lines: &str| {
            let stacks =
                Stacks { user: lines.split(' ').map(Place::parse).collect(), ..Stacks::default() };
            let (places, flaw) = stacks.user_places(&Vocabulary::default());
            (places.len(), flaw)
        };
        assert_eq!(judged("a`f a`main libc.so.6`0x1 a`0x2 0x3"), (3, None));
        assert_eq!(judged("a`0x1 libc.so.7`__libc_start1 a`_start 0x1"), (3, None));
        assert_eq!(judged("libsys.so.7`_umtx_op a`work libthr.so.3`0x1"), (3, None));
        assert_eq!(
            judged("libc.so.6`sem_wait libc.so.6`0x1 0x2"),
            (2, Some(LossKind::NoFramePointer))
        );
        assert_eq!(judged("0x1 0x2"), (0, Some(LossKind::ExitedUnnamed)));
        assert_eq!(judged(&["a`f"; USER_FRAMES].join(" ")), (USER_FRAMES, Some(LossKind::TooDeep)));
    }
}
