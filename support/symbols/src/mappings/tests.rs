use super::*;

const P: Pid = Pid(10);
const CHILD: Pid = Pid(11);

fn file(name: &str, start: u64, length: u64, since: u64) -> Mapping {
    Mapping::new(start, length, 0, Source::new(name.as_bytes(), (8, 1), 5), Nanos(since))
}

fn seen(mappings: &Mappings, pid: Pid, time: u64, address: u64) -> Option<(String, u64)> {
    let mapping = mappings.at(pid, Nanos(time))?.find(address, Nanos(time))?;
    let Source::File(file) = &mapping.source else { return Some(("anonymous".into(), 0)) };
    Some((file.path.display().to_string(), mapping.offset_of(address)))
}

#[test]
fn an_address_means_what_it_meant_at_the_time() {
    let mut mappings = Mappings::default();
    assert!(!mappings.map(P, file("/a", 0x1000, 0x3000, 10)));
    assert!(mappings.map(P, file("/b", 0x2000, 0x1000, 20)));
    assert_eq!(seen(&mappings, P, 5, 0x2010), None);
    assert_eq!(seen(&mappings, P, 15, 0x2010), Some(("/a".into(), 0x1010)));
    assert_eq!(seen(&mappings, P, 25, 0x2010), Some(("/b".into(), 0x10)));
    assert_eq!(seen(&mappings, P, 25, 0x1010), Some(("/a".into(), 0x10)));
    assert_eq!(seen(&mappings, P, 25, 0x3010), Some(("/a".into(), 0x2010)));
}

#[test]
fn fork_copies_and_exec_and_pid_reuse_start_afresh() {
    let mut mappings = Mappings::default();
    mappings.map(P, file("/a", 0x1000, 0x1000, 10));
    mappings.fork(P, CHILD, Nanos(20));
    mappings.map(P, file("/b", 0x1000, 0x1000, 30));
    mappings.exec(CHILD, Nanos(40));
    mappings.fork(P, CHILD, Nanos(50));
    assert_eq!(seen(&mappings, CHILD, 35, 0x1000), Some(("/a".into(), 0)));
    assert_eq!(seen(&mappings, CHILD, 45, 0x1000), None);
    assert_eq!(seen(&mappings, CHILD, 55, 0x1000), Some(("/b".into(), 0)));
}

#[test]
fn a_snapshot_fills_in_only_what_was_not_reported() {
    let maps = b"1000-2000 r-xp 00003000 08:01 7       /my dir/a \xff (deleted)\n\
                 2000-3000 rw-p 00000000 08:01 7       /data\n\
                 4000-5000 r-xp 00000000 08:01 5       /late\n\
                 6000-7000 rwxp 00000000 00:00 0 \n";
    let mut mappings = Mappings::default();
    assert!(mappings.wants_snapshot(P, Nanos(5)));
    mappings.map(P, file("/late", 0x4000, 0x1000, 9));
    mappings.add_snapshot(P, Nanos(5), maps);
    assert!(!mappings.wants_snapshot(P, Nanos(5)));
    assert_eq!(seen(&mappings, P, 5, 0x1001), Some(("/my dir/a \u{fffd}".into(), 0x3001)));
    assert_eq!(seen(&mappings, P, 5, 0x2001), None);
    assert_eq!(seen(&mappings, P, 5, 0x4001), None);
    assert_eq!(seen(&mappings, P, 5, 0x6001), Some(("anonymous".into(), 0)));
}

#[test]
fn a_snapshot_taken_after_an_exec_is_not_used_for_the_program_before() {
    let mut mappings = Mappings::default();
    mappings.exec(P, Nanos(9));
    mappings.add_snapshot(P, Nanos(5), b"1000-2000 r-xp 00000000 08:01 7 /new\n");
    assert_eq!(seen(&mappings, P, 5, 0x1001), None);
}

#[test]
fn lost_records_void_what_was_known() {
    let mut mappings = Mappings::default();
    mappings.exec(P, Nanos(1));
    mappings.map(P, file("/a", 0x1000, 0x1000, 2));
    mappings.lose_track(Nanos(10));
    assert!(seen(&mappings, P, 5, 0x1000).is_some());
    assert_eq!(seen(&mappings, P, 15, 0x1000), None);
    assert!(mappings.wants_snapshot(P, Nanos(15)));
}

#[test]
fn a_process_is_forgotten_only_after_all_its_threads_and_stacks() {
    let mut mappings = Mappings::default();
    mappings.map(P, file("/a", 0x1000, 0x1000, 1));
    mappings.main_thread_exited(P);
    for (handled, now, running, known) in
        [(10, 11, true, true), (20, 21, false, true), (20, 30, false, true), (31, 40, false, false)]
    {
        mappings.prune(Nanos(handled), Nanos(now), |_| running);
        assert_eq!(seen(&mappings, P, handled, 0x1000).is_some(), known, "at {now}");
    }
}

#[test]
fn mappings_outlast_a_gap_only_if_the_code_is_the_same() {
    for (version, expected) in [(7, Some(("/a".into(), 0))), (8, None)] {
        let mut mappings = Mappings::default();
        mappings.exec(P, Nanos(5));
        mappings.map(P, file("/a", 0x1000, 0x1000, 10));
        mappings.confirm(P, Nanos(15), 7);
        mappings.lose_track(Nanos(20));
        mappings.confirm(P, Nanos(30), version);
        assert_eq!(seen(&mappings, P, 30, 0x1000), expected);
    }
}
