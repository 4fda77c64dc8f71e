//! Stacks as DTrace prints them. A walk of frame pointers does not say how it ended, so a stack is
//! whole only if it reaches a place where threads start.

use xprof_core::LossKind;
use xprof_names::bare_name;
use xprof_script_capture::{Place, Stacks, up_to_start};
use xprof_waits::locks::Vocabulary;

use crate::script::{KERNEL_FRAMES, USER_FRAMES};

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

/// From ``module`name+0x1f``, ``module`name``, ``module`0xaddress`` or `0xaddress`.
pub fn place(line: &str) -> Place {
    let (module, rest) = line.split_once('`').unwrap_or(("", line));
    let symbol = rest.rsplit_once("+0x").filter(|it| is_hex(it.1)).map_or(rest, |it| it.0);
    let is_named = !symbol.is_empty() && !symbol.strip_prefix("0x").is_some_and(is_hex);
    Place::new(module, is_named.then(|| plain_name(symbol)))
}

pub fn places(lines: &[String]) -> Vec<Place> {
    lines.iter().map(|line| place(line)).collect()
}

/// Keeps the frames that can be believed: not the addresses that a walk finds beyond the last real one.
pub fn stacks(kernel: Vec<Place>, mut user: Vec<Place>, vocabulary: &Vocabulary) -> Stacks {
    let was_walked = !user.is_empty();
    while user.pop_if(|place| place.is_bare()).is_some() {}
    let whole = up_to_start(&user, vocabulary);
    let is_named = user.iter().any(|place| place.name.is_some());
    let flaw = match user.len() {
        _ if whole.is_some() || !was_walked => None,
        0 => Some(LossKind::ExitedUnnamed),
        USER_FRAMES.. if is_named => Some(LossKind::TooDeep),
        _ => Some(LossKind::NoFramePointer),
    };
    user.truncate(whole.unwrap_or(usize::MAX));
    Stacks { user, flaw, ..Stacks::of_kernel(kernel, KERNEL_FRAMES) }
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
            assert_eq!(place(line).name.as_deref(), name);
        }
    }

    #[test]
    fn only_a_stack_that_reaches_a_start_is_whole() {
        let judged = |lines: &str| {
            let user = lines.split(' ').map(place).collect();
            let Stacks { user, flaw, .. } = stacks(Vec::new(), user, &Vocabulary::default());
            (user.len(), flaw)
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
