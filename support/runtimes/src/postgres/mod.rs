//! Recognises a PostgreSQL server's executable, and names its wait events and statements.

mod locks;
mod query;

use locks::Layout;
use memchr::memmem;
pub use query::without_literals;

use crate::reader::{half_word, word};
use crate::{Activity, Blocked, Executable, Memory, Runtime, WaitEvent, Watched, until_zero};

/// The numbers of wait events change with each major version. `scripts/postgres-events` takes these
/// lists from real servers: on each line a class's number, its name, and its events from 0 on.
const EVENTS: [(u32, &str); 4] = [
    (15, include_str!("events/15.txt")),
    (16, include_str!("events/16.txt")),
    (17, include_str!("events/17.txt")),
    (18, include_str!("events/18.txt")),
];
const UNUSED_EVENT: &str = "-";
const CLASS_SHIFT: u32 = 24;
const LWLOCK: &str = "LWLock";
/// The events of the locks whose tags begin with a relation. RELATION_TAGS in the probes is their twin.
const RELATION_LOCKS: [&str; 4] = ["Lock:relation", "Lock:extend", "Lock:page", "Lock:tuple"];
const MOST_TRANCHES: usize = 4096;
const TRANCHE_NAME_BYTES: usize = 64;

pub struct Server {
    /// As the server spells it, such as `15.18`.
    version: String,
    events: Option<&'static str>,
    watched: Watched,
    /// The places of the pointer to the LWLock names that extensions have registered, and of their count.
    tranches: Option<(i64, i64)>,
    layout: Option<Layout>,
}

/// From the text that `SELECT version()` gives.
fn version(constants: &[u8]) -> Option<String> {
    const PRODUCT: &[u8] = b"PostgreSQL ";
    let texts = memmem::find_iter(constants, PRODUCT)
        .map(|at| until_zero(&constants[at + PRODUCT.len()..]));
    let text = texts.map(String::from_utf8_lossy).find(|text| text.contains(", compiled by "))?;
    text.split(' ').next().map(Into::into)
}

/// A beta's or a release candidate's numbers may still change.
fn events_of(version: &str) -> Option<(u32, &'static str)> {
    let major: u32 = version.split_once('.')?.0.parse().ok()?;
    EVENTS.into_iter().find(|(known, _)| *known == major)
}

impl Server {
    /// By the symbols that it exports for extensions, whatever the file is called.
    pub fn recognise(executable: &dyn Executable) -> Option<Self> {
        crate::exports(&executable.section(".dynstr")?, "PostmasterMain").then_some(())?;
        let code = executable.code()?;
        let place = |name| Some(executable.export(name)?.wrapping_sub(code.start) as i64);
        let query = place("debug_query_string")?;
        let version = executable.section(".rodata").and_then(|constants| version(&constants));
        let (major, events) = version.as_deref().and_then(events_of).unzip();
        let layout =
            major.and_then(|major| Some(Layout::new(major, place("MyProc")?, place("MyBEEntry")?)));
        let awaited_lock = layout.as_ref().map(|layout| (layout.backend, locks::AWAITED_LOCK));
        let wait_event = events.and_then(|_| place("my_wait_event_info"));
        Some(Self {
            version: version.unwrap_or_else(|| "?".into()),
            events,
            tranches: place("NamedLWLockTrancheArray").zip(place("NamedLWLockTrancheRequests")),
            watched: Watched { code, wait_event, query, awaited_lock },
            layout,
        })
    }

    fn tranche(&self, id: u32, memory: &Memory<'_>, code_start: u64) -> Option<String> {
        let (array, count) = self.tranches?;
        let count =
            (half_word(memory, code_start.wrapping_add_signed(count))? as usize).min(MOST_TRANCHES);
        // Each entry is an int and a pointer to its name.
        let entries = memory(word(memory, code_start.wrapping_add_signed(array))?, count * 16)?;
        let entry = entries
            .as_chunks::<16>()
            .0
            .iter()
            .find(|entry| entry.starts_with(&id.to_ne_bytes()))?;
        let name = memory(u64::from_ne_bytes(*entry.last_chunk()?), TRANCHE_NAME_BYTES)?;
        Some(String::from_utf8_lossy(until_zero(&name)).into())
    }
}

impl Runtime for Server {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn watched(&self) -> Option<&Watched> {
        Some(&self.watched)
    }

    /// Only an extension's LWLock takes `memory`.
    fn name_event(&self, event: u32, memory: &Memory<'_>, code_start: u64) -> Option<WaitEvent> {
        let (number, id) = (event >> CLASS_SHIFT, event % (1 << CLASS_SHIFT));
        let mut classes = self.events?.lines().map(|line| line.split(' '));
        let mut words = classes
            .find(|words| words.clone().next().and_then(|n| n.parse().ok()) == Some(number))?
            .skip(1);
        let class = words.next()?;
        let name = match words.nth(id as usize).filter(|&name| name != UNUSED_EVENT) {
            Some(name) => name.into(),
            None if class == LWLOCK => {
                self.tranche(id, memory, code_start).unwrap_or_else(|| "extension".into())
            }
            None => "?".into(),
        };
        Some(WaitEvent {
            name: format!("{class}:{name}"),
            is_lock: matches!(class, LWLOCK | "Lock"),
        })
    }

    fn locked(
        &self,
        event: &WaitEvent,
        tag: Option<u64>,
        memory: &Memory<'_>,
        code_start: u64,
    ) -> Option<String> {
        let read = || word(memory, self.layout.as_ref()?.awaited_lock(memory, code_start)?);
        let tag = RELATION_LOCKS.contains(&event.name.as_str()).then(|| tag.or_else(read))??;
        (tag != 0).then(|| locks::relation(tag))
    }

    fn blocked(&self, pid: u32, memory: [&Memory<'_>; 2], code_start: u64) -> Option<Blocked> {
        self.layout.as_ref()?.blocked(pid, memory, code_start)
    }

    fn activity(
        &self,
        pid: u32,
        memory: &Memory<'_>,
        code_start: u64,
        most: Option<usize>,
    ) -> Option<Activity> {
        let (state, text) = self.layout.as_ref()?.state(pid, memory, code_start)?;
        let statement = most.and_then(|most| locks::statement(memory, text, most));
        Some(Activity { state, statement: statement.map(|text| without_literals(&text)) })
    }

    fn show_statement(&self, text: &str) -> String {
        without_literals(text)
    }

    fn shortcoming(&self) -> Option<String> {
        let (version, [(oldest, _), .., (newest, _)]) = (&self.version, EVENTS);
        self.watched.wait_event.is_none().then(|| format!(
            "is PostgreSQL {version}, and xprof knows the wait events of versions {oldest} to {newest}. Its waits \
             have no PostgreSQL names, and lockwait misses its heavyweight locks."
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_released_known_version_has_names() {
        let constants =
            b"since PostgreSQL 10.\0PostgreSQL 15.2 (Debian) on x86_64, compiled by gcc\0";
        assert_eq!(version(constants).as_deref(), Some("15.2"));
        assert_eq!(
            ["15.2", "18beta1", "9.6.1", "99.0"].map(|v| events_of(v).is_some()),
            [true, false, false, false]
        );
    }

    #[test]
    fn an_unlisted_event_gets_no_other_name() {
        let server = Server {
            version: String::new(),
            events: events_of("15.0").map(|known| known.1),
            layout: None,
            watched: Watched { code: 0..0, wait_event: None, query: 0, awaited_lock: None },
            tranches: None,
        };
        let name = |event| server.name_event(event, &|_, _| None, 0).map(|event| event.name);
        let names = [0, 0x0300_0005, 0x0100_0999, 0x0a00_0999, 0x7f00_0000].map(name);
        let expected =
            [None, Some("Lock:transactionid"), Some("LWLock:extension"), Some("IO:?"), None];
        assert_eq!(names.each_ref().map(Option::as_deref), expected);
    }
}
