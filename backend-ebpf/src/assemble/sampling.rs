//! Gives the waits that `--overhead` left without stacks to the stacks taken at the same site.
//! See `bpf/accounting/budget.h`.

use std::collections::{BTreeMap, HashMap};

use xprof_core::{Budget, Nanos, Sampling, Tally, Witness, apportion};

use crate::abi;
use crate::announced::Ref;
use crate::glossary::Account;
use crate::ledger::Accounts;

pub fn describe(accounts: &Accounts, budget_ppm: Budget) -> Sampling {
    let sum = |wanted: fn(&Account) -> bool| {
        let tallies = accounts.iter().filter(|(account, _)| wanted(account));
        tallies.fold((0, Nanos::ZERO), |sum, (_, it)| (sum.0 + it.count, sum.1 + it.total_ns))
    };
    let (waits, total_ns) =
        sum(|it| !matches!(it.state, abi::STATE_ON_CPU | abi::STATE_CPU_TIME | abi::STATE_ENDED));
    let (skipped, skipped_ns) = sum(Account::is_skipped);
    Sampling { budget_ppm, waits, total_ns, skipped, skipped_ns }
}

/// A thread, a state and a site; and where they are asked for, whether the wait was long, and its cause and object.
type Kind = (u64, u32, u16, Option<bool>, Option<[Ref; 2]>);

/// The kinds that a wait is of, the narrowest first.
fn kinds(it: &Account) -> [Kind; 4] {
    let site = it.site & !(abi::SITE_LONG as u16);
    let (is_long, cause) = (Some(site != it.site), Some([it.cause, it.object]));
    [(is_long, cause), (is_long, None), (None, cause), (None, None)]
        .map(|(is_long, cause)| (it.thread, it.state, site, is_long, cause))
}

/// Skipped waits at a site without any stack stay as they are.
pub fn fill_in(accounts: Accounts) -> Accounts {
    if accounts.keys().all(|account| account.site == 0) {
        return accounts;
    }
    let mut taken = HashMap::<Kind, BTreeMap<Account, Tally>>::new();
    for (account, tally) in accounts.iter().filter(|(it, _)| it.site != 0 && !it.is_skipped()) {
        let stacks = Account { cause: Ref::None, object: Ref::None, site: 0, ..*account };
        for kind in kinds(account) {
            taken.entry(kind).or_default().entry(stacks).or_default().merge(tally);
        }
    }
    let mut filled = Accounts::default();
    let mut add = |account: Account, tally: &Tally| {
        if tally.count > 0 || tally.total_ns > Nanos::ZERO {
            filled.entry(account.without_site()).or_default().merge(tally);
        }
    };
    for (account, tally) in &accounts {
        let alike = kinds(account).iter().find_map(|kind| taken.get(kind));
        let alike = alike.filter(|_| account.is_skipped()).into_iter().flatten();
        let witnesses: Vec<_> = alike
            .clone()
            .map(|(it, tally)| Witness { tally, stands_for: (1 << it.halvings) - 1 })
            .collect();
        let Some(parts) = apportion(tally, &witnesses) else {
            add(*account, tally);
            continue;
        };
        for ((witness, _), part) in alike.zip(&parts) {
            let waker = if account.waker == Ref::None { witness.waker } else { account.waker };
            add(Account { cause: account.cause, object: account.object, waker, ..*witness }, part);
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::glossary::SKIPPED;

    const LONG: u16 = abi::SITE_LONG as u16;

    fn filled(entries: &[(u64, Ref, u16, u16, u64)]) -> Vec<(u64, Ref, u64)> {
        let entry = |&(thread, user_stack, site, halvings, ns)| {
            let (cause, waker, state) = (Ref::None, Ref::None, abi::STATE_SLEEP);
            let (kernel_stack, listener) = (0, 0);
            let account = Account {
                thread,
                user_stack,
                kernel_stack,
                state,
                cause,
                waker,
                object: Ref::None,
                listener,
                site,
                halvings,
            };
            (account, Tally::of(Nanos(ns)))
        };
        let filled = fill_in(entries.iter().map(entry).collect());
        let mut times: Vec<_> =
            filled.iter().map(|(it, tally)| (it.thread, it.user_stack, tally.total_ns.0)).collect();
        times.sort();
        times
    }

    #[test]
    fn each_of_many_locks_keeps_its_own_time() {
        let account = |lock: u32| Account {
            thread: 1,
            user_stack: if lock.is_multiple_of(2) { SKIPPED } else { Ref::Known(0) },
            kernel_stack: 0,
            state: abi::STATE_LOCK,
            cause: Ref::Known(lock),
            waker: Ref::None,
            object: Ref::None,
            listener: 0,
            site: 5,
            halvings: 0,
        };
        let filled =
            fill_in((1..=100_000).map(|n| (account(n), Tally::of(Nanos(n.into())))).collect());
        assert_eq!(filled.len(), 100_000);
        assert!(
            filled
                .iter()
                .all(|(it, tally)| !it.is_skipped()
                    && it.cause == Ref::Known(tally.total_ns.0 as u32))
        );
    }

    #[test]
    fn time_stays_with_its_thread_its_site_and_its_length() {
        let [a, b, c] = [0, 1, 2].map(Ref::Known);
        let times = filled(&[
            (1, a, 5, 3, 10),
            (1, b, 5 | LONG, 0, 5000),
            (1, c, 9, 3, 10),
            (1, SKIPPED, 5, 0, 70),
            (1, SKIPPED, 5 | LONG, 0, 4000),
            (1, SKIPPED, 9 | LONG, 0, 3000),
            (2, SKIPPED, 5, 0, 33),
        ]);
        assert_eq!(times, [(1, a, 80), (1, b, 9000), (1, c, 3010), (2, SKIPPED, 33)]);
    }
}
