//! Wake-ups that come from no thread.

use crate::starts_with_any;

const ENTRIES: [&str; 7] = [
    "asm_sysvec_",
    "fred_extint",
    "asm_common_interrupt",
    "gic_handle_irq",
    "intr_event_handle",
    "ithread_loop",
    "handleevents$",
];
const TIMERS: [&str; 7] = [
    "hrtimer_interrupt",
    "hrtimer_run_",
    "hrtimer_wakeup",
    "call_timer_fn",
    "run_timer_softirq",
    "softclock",
    "sleepq_timeout",
];

/// Whether an interrupt's frames begin at this kernel function.
pub fn is_entry(name: &str) -> bool {
    starts_with_any(name, &ENTRIES)
}

/// Whether this kernel function runs expired timers.
pub fn is_timer(name: &str) -> bool {
    starts_with_any(name, &TIMERS)
}

/// What stands for the process of an interrupt with these frames.
pub fn waker_name<'a>(mut names: impl Iterator<Item = &'a str>) -> &'static str {
    if names.any(is_timer) { "[timer]" } else { "[interrupt]" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn going_to_sleep_on_a_timer_is_no_timer_interrupt() {
        let names = ["__hrtimer_run_queues", "hrtimer_nanosleep", "softclock_call_cc"];
        assert_eq!(
            names.map(|it| super::waker_name([it].into_iter())),
            ["[timer]", "[interrupt]", "[timer]"]
        );
    }
}
