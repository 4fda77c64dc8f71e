//! The methods that were inlined into a compiled one. The JVM describes only the places at which it may stop a thread:
//! calls, and the turns of loops.

use super::Vm;
use super::numbers::Numbers;
use crate::SourceFrame;
use crate::reader::Struct;

const MOST_INLINED: usize = 128;
const MOST_SEARCHED: u64 = 4096;
/// The six numbers at the start of a scope take no more.
const SCOPE_BYTES: usize = 30;

/// Offsets count from the start of the code.
#[derive(Clone, Copy)]
pub enum Position {
    /// In the compiled method itself, as far as is known.
    Anywhere,
    /// A sampled instruction. The next described place stands for it.
    Running(u64),
    /// The last byte of a call. Calls of some of the JVM's helpers are not described.
    Call(u64),
    /// The call of one such helper, which releases a monitor. It lies in the method that holds one.
    Release,
}

/// The parts of a compiled method that describe its instructions.
struct Parts<'a> {
    /// A table of instructions, each with its innermost *scope*. That is a method, a bytecode and the caller's scope.
    places: Struct<'a>,
    places_end: u64,
    scopes: Struct<'a>,
    methods: Struct<'a>,
}

struct Scope {
    /// Zero for none.
    caller: u32,
    /// Its position among the compiled method's, from 1.
    method: u32,
    /// Likewise from 1. Zero stands for the method's entry.
    bytecode: u32,
    holds_monitor: bool,
}

impl Vm {
    fn parts<'a>(&self, blob: Struct<'a>) -> Option<Parts<'a>> {
        let (part, pointer) = (
            |field, base| self.part(blob, field, base),
            |field| blob.follow(self.tables.offset(field)?),
        );
        if self.layout.major < 25 {
            return Some(Parts {
                places: part("nmethod::_scopes_pcs_offset", blob)?,
                places_end: part("nmethod::_dependencies_offset", blob)?.address,
                scopes: pointer("CompiledMethod::_scopes_data_begin")?,
                methods: part("nmethod::_metadata_offset", blob)?,
            });
        }
        let data = pointer("nmethod::_immutable_data")?;
        let scopes = part("nmethod::_scopes_data_offset", data)?;
        Some(Parts {
            places: part("nmethod::_scopes_pcs_offset", data)?,
            places_end: scopes.address,
            scopes,
            methods: part("CodeBlob::_relocation_size", pointer("CodeBlob::_mutable_data")?)?,
        })
    }

    fn count_places(&self, parts: &Parts) -> Option<u64> {
        parts
            .places_end
            .checked_sub(parts.places.address)?
            .checked_div(self.tables.offset("PcDesc")?.into())
    }

    /// Its offset, and its innermost scope.
    fn place(&self, parts: &Parts, at: u64) -> Option<(i64, u32)> {
        let place = parts.places.after(at * u64::from(self.tables.offset("PcDesc")?));
        let [offset, scope] = ["PcDesc::_pc_offset", "PcDesc::_scope_decode_offset"]
            .map(|it| place.int(self.tables.offset(it)?));
        Some(((offset? as i32).into(), scope?))
    }

    /// That scope and its callers, outermost first.
    fn chain(&self, parts: &Parts, mut at: u32) -> Option<Vec<Scope>> {
        let mut chain = Vec::new();
        while at != 0 && chain.len() < MOST_INLINED {
            let bytes = (parts.scopes.memory)(parts.scopes.after(at.into()).address, SCOPE_BYTES)?;
            let mut numbers = Numbers::new(&bytes, self.layout.major);
            let [caller, method, bytecode, _locals, _stack, monitors] =
                [(); 6].map(|()| numbers.unsigned());
            let scope = Scope {
                caller: caller?,
                method: method?,
                bytecode: bytecode?,
                holds_monitor: monitors? != 0,
            };
            at = scope.caller;
            chain.insert(0, scope);
        }
        (at == 0 && !chain.is_empty()).then_some(chain)
    }

    /// Of the first described place after `offset`, with that place's own.
    fn chain_after(&self, parts: &Parts, offset: u64) -> Option<(i64, Vec<Scope>)> {
        let count = self.count_places(parts)?;
        let (mut start, mut end) = (0u64, count);
        while start < end {
            let middle = start.midpoint(end);
            if self.place(parts, middle)?.0 > offset as i64 {
                end = middle
            } else {
                start = middle + 1
            }
        }
        let (found, scope) = self.place(parts, Some(start).filter(|&it| it < count)?)?;
        Some((found, self.chain(parts, scope)?))
    }

    /// The calls that lead to every method that holds a monitor somewhere.
    fn chain_of_holders(&self, parts: &Parts) -> Option<Vec<Scope>> {
        let count = self.count_places(parts).filter(|&it| it <= MOST_SEARCHED)?;
        let holders = (0..count).filter_map(|at| {
            let mut chain = self.chain(parts, self.place(parts, at)?.1)?;
            chain.truncate(chain.iter().rposition(|it| it.holds_monitor)? + 1);
            Some(chain)
        });
        holders.reduce(|mut shared, other| {
            shared.truncate(
                shared.iter().zip(&other).take_while(|(a, b)| a.method == b.method).count(),
            );
            shared
        })
    }

    /// Whether a described call ends with the byte at `offset`.
    pub(super) fn describes(&self, blob: Struct, offset: u64) -> bool {
        self.parts(blob)
            .and_then(|parts| self.chain_after(&parts, offset))
            .is_some_and(|it| it.0 - 1 == offset as i64)
    }

    /// Outermost first.
    pub(super) fn compiled_frames(
        &self,
        blob: Struct,
        position: Position,
    ) -> Option<Vec<SourceFrame>> {
        let method = |address| self.method(self.stamped(address, blob.memory)?, blob.memory);
        let inlined = || {
            let parts = self.parts(blob)?;
            let chain = match position {
                Position::Anywhere => return None,
                Position::Running(offset) => self.chain_after(&parts, offset)?.1,
                Position::Call(offset) => {
                    self.chain_after(&parts, offset).filter(|it| it.0 - 1 == offset as i64)?.1
                }
                Position::Release => self.chain_of_holders(&parts)?,
            };
            let frame = |scope: Scope| {
                let address =
                    parts.methods.after(8 * u64::from(scope.method.checked_sub(1)?)).word(0)?;
                let bytecode = Some(scope.bytecode.saturating_sub(1).into())
                    .filter(|_| !matches!(position, Position::Release));
                Some(method(address)?.frame(bytecode))
            };
            chain.into_iter().map(frame).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
        };
        inlined().or_else(|| {
            let own = blob.word(self.tables.offset("nmethod::_method|CompiledMethod::_method")?)?;
            Some(vec![method(own)?.frame(None)])
        })
    }
}
