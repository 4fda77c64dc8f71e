//! The lines of frames. Nearly every one has been seen before, and is looked up rather than parsed.

use foldhash::HashMap;
use smallvec::SmallVec;
use xprof_core::FrameId;

use super::header::ADDRESS_WIDTH;
use crate::Unreadable;
use crate::collector::Collector;
use crate::frames::{self, Printed, Side};
use crate::text::{self, first_word, is_digits};

/// A JIT's addresses may never repeat, so the lines that are remembered are limited.
const MOST_REMEMBERED_BYTES: usize = 24 << 20;
/// What remembering takes besides the line.
const ENTRY_BYTES: usize = 96;

/// `address symbol+0x12 (module)`, of which the last two may be missing.
pub fn frame(line: &str) -> Option<Printed<'_>> {
    let (address, rest) = first_word(line);
    let address = Some(text::hex(address)?);
    let (rest, is_inlined) = rest.strip_suffix(" (inlined)").map_or((rest, false), |it| (it, true));
    let located = text::parenthesised(rest).filter(|_| !is_inlined || rest.contains(" (/"));
    let (symbol, place) = located.map_or((rest, None), |(symbol, it)| (symbol, Some(it)));
    let place = place.map(text::without_offset);
    Some(Printed {
        symbol: Some(text::bare_symbol(symbol)).filter(|symbol| !symbol.is_empty()),
        module: place.map(|place| place.0),
        offset: place.and_then(|place| place.1),
        address,
        is_inlined,
    })
}

/// Unlike a title or a thread's name, which may start with letters that are digits in hex.
pub fn is_plain_frame(line: &str) -> bool {
    (line.starts_with('\t') || line.ends_with(')'))
        && frame(line)
            .is_some_and(|it| line.starts_with('\t') || it.module.is_some() || it.is_inlined)
}

/// With `-F +srcline`, such a line follows each frame.
pub fn is_source_line(line: &str) -> bool {
    let text = line.strip_suffix(" (inlined)").unwrap_or(line);
    let has_place = text.rsplit_once(':').is_some_and(|it| is_digits(it.1)) || text.ends_with(']');
    text::indentation(line) == 2 && has_place
}

/// The same for a sample without a stack, whose later fields follow the place.
pub fn starts_with_source(line: &str) -> bool {
    let (place, _) = first_word(line);
    let is_place = place.contains("][") || place.rsplit_once(':').is_some_and(|it| is_digits(it.1));
    text::indentation(line) == 2 && is_place
}

/// What follows a user address, which differs from one process to the next and seldom matters.
fn after_user_address(line: &str) -> Option<&str> {
    let (address, rest) = line.split_at_checked(ADDRESS_WIDTH)?;
    let is_user = address.starts_with('\t') && !address.starts_with("\tffff");
    // Other tools do not pad an address, and then a name reaches into these columns.
    let is_padded = address.trim_ascii_start().bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_user && is_padded && rest.starts_with(' ')).then_some(rest)
}

#[derive(Default)]
pub struct FrameLines {
    remembered: HashMap<Box<str>, SmallVec<[FrameId; 2]>>,
    bytes: usize,
}

impl FrameLines {
    pub fn push(
        &mut self,
        line: &str,
        stack: &mut Vec<FrameId>,
        into: &mut Collector,
    ) -> Result<(), Unreadable> {
        let rest = after_user_address(line);
        let known =
            rest.and_then(|rest| self.remembered.get(rest)).or_else(|| self.remembered.get(line));
        match known.map(|ids| &ids[..]) {
            Some(&[id]) => stack.push(id),
            Some(ids) => stack.extend(ids),
            None => stack.extend(self.learn(line, rest, into)?),
        }
        into.check_depth(stack.len());
        Ok(())
    }

    fn learn(
        &mut self,
        line: &str,
        rest: Option<&str>,
        into: &mut Collector,
    ) -> Result<SmallVec<[FrameId; 2]>, Unreadable> {
        let printed = frame(line).ok_or(Unreadable)?;
        let (side, named) = (printed.side(), printed.frames(into).into_iter());
        let ids: SmallVec<_> = named.map(|it| frames::intern(it, side, into)).collect();
        let is_named = printed
            .symbol
            .is_some_and(|it| it != "[unknown]" || printed.module == Some("[unknown]"));
        let key = rest.filter(|_| is_named && side == Side::User).unwrap_or(line);
        self.bytes += key.len() + ENTRY_BYTES + size_of_val(&*ids);
        if self.bytes > MOST_REMEMBERED_BYTES {
            self.remembered.clear();
            self.bytes = 0;
        }
        self.remembered.insert(key.into(), ids.clone());
        Ok(ids)
    }
}
