//! Runs cases. A case that cannot run here is listed as ignored, by name and with the reason. Where
//! CI is set, a missing program or privilege fails the case instead.

use std::cell::RefCell;
use std::fs::File;
use std::process::{Command, ExitCode};
use std::sync::RwLock;
use std::time::Instant;

use libtest_mimic::{Arguments, Trial};

use crate::sandbox::workloads_folder;
use crate::{Need, Sandbox, is_emulated};

/// Most cases spend most of their time asleep.
const CASES_AT_ONCE: usize = 4;

pub struct Case {
    pub name: &'static str,
    pub needs: &'static [Need],
    pub run: fn(&Sandbox),
}

/// Lists a module's cases: `cases![Root: first, second; Root, Disk, Able(Unwinding): third]`.
#[macro_export]
macro_rules! cases {
    ($($($need:ident $(($ability:ident))?),*: $($case:ident),+);+ $(;)?) => {
        pub fn cases() -> Vec<$crate::Case> {
            let mut all = Vec::new();
            $(
                let needs = &[$($crate::Need::$need $(($crate::Ability::$ability))?),*];
                all.extend([$($crate::Case {
                    name: concat!(module_path!(), "::", stringify!($case)),
                    needs,
                    run: $case,
                }),+]);
            )+
            all
        }
    };
}

thread_local! {
    static FIGURES: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Keeps a comparison's numbers for the end of the case.
pub(crate) fn note(figures: &str) {
    FIGURES.with_borrow_mut(|all| *all += &format!("    {figures}\n"));
}

/// Prints a case's time and its figures if it fails, or if XPROF_TEST_FIGURES is set.
struct Notes(&'static str, Instant);

impl Drop for Notes {
    fn drop(&mut self) {
        let figures = FIGURES.take();
        if std::thread::panicking() || std::env::var_os("XPROF_TEST_FIGURES").is_some() {
            eprint!("\n  {} took {:.1} s\n{figures}", self.0, self.1.elapsed().as_secs_f64());
        }
    }
}

fn build_workloads() {
    let lock = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/Makefile")).unwrap();
    lock.lock().unwrap();
    let mut make = Command::new(if cfg!(target_os = "freebsd") { "gmake" } else { "make" });
    make.args(["-s", "-C", concat!(env!("CARGO_MANIFEST_DIR"), "/workloads")]);
    let status = make.arg(format!("OUT={}", workloads_folder().display())).status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "the workloads do not build: use scripts/test"
    );
}

impl Case {
    fn short_name(&self) -> &'static str {
        self.name.split_once("::").map_or(self.name, |(_suite, name)| name)
    }

    fn runs_alone(&self) -> bool {
        self.needs.iter().any(|need| matches!(need, Need::Alone))
    }

    fn run_in_turn(&self) {
        static MACHINE: RwLock<()> = RwLock::new(());
        // A case that failed leaves the lock poisoned, but it is held all the same.
        let _whole = self.runs_alone().then(|| MACHINE.write());
        let _shared = (!self.runs_alone()).then(|| MACHINE.read());
        let _notes = Notes(self.short_name(), Instant::now());
        (self.run)(&Sandbox::default());
    }

    fn into_trial(self) -> Trial {
        let name = self.short_name();
        // A case for another system is ignored, whatever else it lacks.
        let unmet = self.needs.iter().filter_map(|need| Some((need.is_optional(), need.unmet()?)));
        let Some((is_optional, reason)) = unmet.min_by_key(|&(is_optional, _)| !is_optional) else {
            return Trial::test(name, move || {
                self.run_in_turn();
                Ok(())
            });
        };
        let failure = format!("cannot run: {reason}");
        let trial = Trial::test(name, move || Err(failure.into())).with_kind(reason);
        trial.with_ignored_flag(is_optional || std::env::var_os("CI").is_none())
    }
}

/// The filter on the command line may be several, with commas between them.
pub fn run_suite(mut cases: Vec<Case>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    if let Some(filters) = arguments.filter.take_if(|filter| filter.contains(',') || is_emulated())
    {
        // Otherwise a guest would pass without a case that has been renamed.
        for filter in filters.split(',').filter(|_| is_emulated()) {
            let is_used = cases.iter().any(|case| case.short_name().contains(filter));
            assert!(is_used, "no case matches {filter}");
        }
        cases.retain(|case| filters.split(',').any(|filter| case.short_name().contains(filter)));
    }
    // A guest's cases trace and change the whole machine, and it cannot write to the build folder.
    if is_emulated() {
        arguments.test_threads = Some(1);
    } else if !arguments.list {
        arguments.test_threads.get_or_insert(CASES_AT_ONCE);
        if std::env::var_os("XPROF_TEST_BUILT").is_none() {
            build_workloads();
        }
    }
    cases.sort_by_key(Case::runs_alone);
    libtest_mimic::run(&arguments, cases.into_iter().map(Case::into_trial).collect()).exit_code()
}
