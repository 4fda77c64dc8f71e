//! Takes in the ring's records as `Inbox` does, without its need for real processes and files.

use std::os::fd::AsFd;

use xprof_core::{LossKind, Request};
use xprof_simulator::Machine;
use xprof_symbols::Location;
use xprof_symbols::unwind::{End, Row, Rule, arch};

use crate::Ids;
use crate::abi::{self, Record, copy_record, user_stack_record};
use crate::causes::{Cause, Lock, Place};
use crate::glossary::Glossary;
use crate::interval::Interval;
use crate::kernel_stacks::RawStack;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::teacher::Teacher;

pub struct Reader {
    pub interval: Interval,
    pub listeners: Listeners,
    pub glossary: Glossary,
    pub ledger: Ledger,
    teacher: Teacher,
}

fn pcs(sent: &abi::Frames) -> Vec<u64> {
    sent.native.iter().map(|words| words[0]).collect()
}

impl Reader {
    pub fn new(machine: &Machine, request: &Request) -> Self {
        Self {
            interval: Interval::default(),
            listeners: Listeners::new(request),
            glossary: Glossary::default(),
            ledger: Ledger::new(request),
            teacher: Teacher::new(machine.array("rules").as_fd()).unwrap(),
        }
    }

    pub fn read_ring(&mut self, machine: &mut Machine) {
        machine.read_ring().iter().for_each(|bytes| self.take(bytes, machine));
    }

    pub fn begin_interval(&mut self, held: &Ids, machine: &mut Machine) {
        self.glossary = self.glossary.renewed(held);
        self.listeners.renew(held);
        self.interval.advance();
        self.take_early(machine);
    }

    pub fn take_early(&mut self, machine: &mut Machine) {
        self.interval.take_early().iter().for_each(|bytes| self.take(bytes, machine));
    }

    fn take(&mut self, bytes: &[u8], machine: &mut Machine) {
        if bytes == abi::RECORD_REQUEST.to_ne_bytes() {
            return;
        }
        let record = Record::decode(bytes).expect("a record that user space can read");
        if self.interval.puts_aside(&record, bytes) {
            return;
        }
        let Self { listeners, glossary, ledger, .. } = self;
        match record {
            Record::Thread(record) => glossary.threads.insert(&record),
            Record::UserStack(stack, sent) => self.add_stack(&stack, &pcs(&sent)),
            Record::Copy(copy, stack, sent, parts) => {
                let pcs = self.finish_walk(&copy, stack.tid, pcs(&sent), parts[0].1, machine);
                self.add_stack(&user_stack_record { end: abi::END_WHOLE as u16, ..stack }, &pcs);
            }
            Record::Piece(..) => unreachable!("simulated stacks are small"),
            Record::Cause(record, _) => {
                let lock = Lock::of(&record, 0, |address| Some(Place { address, in_module: None }));
                glossary
                    .causes
                    .insert(record.id, Cause { lock, event: None, locked: None, query: None });
            }
            Record::Waker(record) => glossary.add_waker(&record),
            Record::Waits(it) => ledger.add_waits(glossary.account(&it.key), &it.totals),
            Record::SingleWait(it) => ledger.add_single(glossary.account(&it.key), &it),
            Record::Count(it) => ledger.add_count(glossary.account(&it.key), it.amount),
            Record::Listener(record) => listeners.add_socket(&record),
            Record::Accept(it) => {
                listeners.add_connection(&it, glossary.account(&it.key), &glossary.threads, ledger)
            }
            Record::FullQueue(record) => listeners.add_full_queue(&record.address),
            Record::KernelStack(record, words) => {
                glossary.kernel_stacks.insert(record.id, RawStack::new(&record, words))
            }
            Record::Object(record, text) => glossary.add_object(&record, text),
            // Simulated processes are no servers, and have no command lines.
            Record::Program(_) | Record::Title(..) | Record::Code(..) => {}
        }
    }

    fn add_stack(&mut self, stack: &user_stack_record, pcs: &[u64]) {
        let frames = pcs.iter().map(|&offset| Location::File { module: 0, offset }).collect();
        let end = match stack.end.into() {
            abi::END_WHOLE => End::Whole,
            _ => End::Truncated(LossKind::CopySkipped),
        };
        self.glossary.stacks.insert(stack.id, (frames, end));
    }

    /// Finds the caller if the probe has not, and teaches the rules of both frames. A sweep's copy is
    /// empty, and then the thread's own stack is read.
    fn finish_walk(
        &mut self,
        copy: &copy_record,
        tid: u32,
        mut pcs: Vec<u64>,
        bytes: &[u8],
        machine: &mut Machine,
    ) -> Vec<u64> {
        if pcs.len() == 1 {
            let place = copy.registers[usize::from(arch::FP)] + 8;
            let copied = bytes.get((place - copy.stack_address) as usize..);
            let copied = copied.and_then(|mut bytes| abi::take::<u64>(&mut bytes));
            pcs.push(copied.unwrap_or_else(|| machine.read_user_word(tid, place)) - 1);
        }
        for (&pc, rule) in pcs.iter().zip([Rule::FramePointer, Rule::Outermost]) {
            self.teacher.teach(copy.space, pc, &Row { rule, before: 0, after: 1 }, false);
        }
        pcs
    }
}
