use super::*;

/// The stack pointer's depth before each of `instructions`, whose first begins a function: `?` without a frame,
/// `fp` if only the frame pointer tells, and `root` for the start of a thread.
fn depths(processor: &Processor, instructions: &[&[u8]]) -> String {
    const START: u64 = 0x1000;
    let code = instructions.concat();
    let derived = Derived::on(processor, [(START, &code[..])].into_iter(), &[START], None);
    let mut address = START;
    let depth = |bytes: &&[u8]| {
        let frame = derived.0[derived.0.partition_point(|row| row.0 <= address) - 1].1;
        address += bytes.len() as u64;
        match frame {
            Some(Frame::ROOT) => "root".into(),
            Some(Frame { sp: Some(sp), .. }) => (-sp).to_string(),
            Some(Frame { fp: Some(_), .. }) => "fp".into(),
            _ => "?".to_owned(),
        }
    };
    Vec::from_iter(instructions.iter().map(depth)).join(" ")
}

fn x86(instructions: &[&[u8]]) -> String {
    depths(&x86_64::PROCESSOR, instructions)
}

fn arm(words: &[u32]) -> String {
    let bytes = Vec::from_iter(words.iter().map(|word| word.to_le_bytes()));
    depths(&aarch64::PROCESSOR, &Vec::from_iter(bytes.iter().map(|it| &it[..])))
}

const PUSH_RBX: &[u8] = &[0x53];
const POP_RBX: &[u8] = &[0x5b];
const RET: &[u8] = &[0xc3];
const CALL_RAX: &[u8] = &[0xff, 0xd0];
const JMP_RAX: &[u8] = &[0xff, 0xe0];

#[test]
fn a_frame_grows_and_shrinks() {
    let (sub, add) = (&[0x48, 0x83, 0xec, 0x20], &[0x48, 0x83, 0xc4, 0x20]);
    assert_eq!(x86(&[PUSH_RBX, sub, CALL_RAX, add, POP_RBX, RET]), "8 16 48 48 16 8");
}

#[test]
fn the_frame_pointer_takes_over_from_an_aligned_stack() {
    let (enter, align, leave) = (&[0x48, 0x89, 0xe5], &[0x48, 0x83, 0xe4, 0xc0], &[0xc9]);
    assert_eq!(x86(&[&[0x55], enter, align, CALL_RAX, leave, RET]), "8 16 16 fp fp 8");
}

#[test]
fn the_function_after_a_call_that_never_returns_has_its_own_frame() {
    let (call_last, spin) = (&[0xe8, 4, 0, 0, 0], &[0xeb, 0xfe]);
    assert_eq!(
        x86(&[PUSH_RBX, call_last, PUSH_RBX, POP_RBX, RET, &[0x90], spin]),
        "8 16 8 16 8 ? 8"
    );
}

#[test]
fn a_case_gets_the_frame_of_its_switch_and_the_next_function_does_not() {
    assert_eq!(x86(&[PUSH_RBX, JMP_RAX, POP_RBX, RET, PUSH_RBX, POP_RBX, RET]), "8 16 16 8 8 16 8");
}

#[test]
fn code_that_contradicts_itself_gets_no_frames() {
    assert_eq!(x86(&[PUSH_RBX, PUSH_RBX, POP_RBX, RET]), "? ? ? ?");
}

#[test]
fn only_the_child_of_clone_is_a_root() {
    let (syscall, skip, zero_rbp, halt) = (&[0x0f, 0x05], &[0x75, 5], &[0x31, 0xed], &[0xf4]);
    assert_eq!(x86(&[syscall, skip, zero_rbp, CALL_RAX, halt, RET]), "8 8 8 root root 8");
    assert_eq!(x86(&[zero_rbp, RET]), "8 8");
    let (svc, cbz, ret, pop, blr) =
        (0xd400_0001, 0xb400_0040, 0xd65f_03c0, 0xa8c1_03e1, 0xd63f_0020);
    assert_eq!(arm(&[svc, cbz, ret, pop, blr]), "0 0 0 0 root");
}

#[test]
fn arm64_frames_are_made_by_indexing_and_by_subtracting() {
    let (push, pop, call, ret) = (0xa9be_7bfd, 0xa8c2_7bfd, 0xd63f_0020, 0xd65f_03c0);
    let (mov_x12, sub_x12, add_4096, add_16) = (0xd282_020c, 0xcb2c_63ff, 0x9140_07ff, 0x9100_43ff);
    assert_eq!(
        arm(&[push, mov_x12, sub_x12, call, add_4096, add_16, pop, ret]),
        "0 32 32 4144 4144 48 32 0"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_rule_tells_where_the_callers_registers_are() {
    let code = [PUSH_RBX, &[0x55], &[0x31, 0xed], CALL_RAX, &[0x5d], POP_RBX, RET].concat();
    let row = Derived::new([(100, &code[..])].into_iter(), &[100], None).row(105).unwrap();
    let Rule::Step(step) = row.rule else { panic!("{row:?}") };
    assert_eq!(step.cfa, Cfa::Offset { register: arch::SP, offset: 24 });
    assert_eq!(
        [arch::RETURN_ADDRESS, arch::BASE, arch::FP, 12].map(|it| step.place_of(it).unwrap()),
        [Place::AtCfa(-8), Place::AtCfa(-16), Place::AtCfa(-24), Place::Unknown]
    );
}

/// How many instructions of a file have rules from its compiler, how many of those also get derived ones, and
/// the addresses at which the two put the CFA in different places. The symbols are not used, as if stripped.
#[cfg(target_os = "linux")]
fn compare_with_compiler(path: &std::path::Path) -> (usize, usize, Vec<u64>) {
    let loaded =
        crate::module::Loaded::read(&std::fs::File::open(path).unwrap(), crate::files::Extent::All)
            .unwrap();
    let parts = Vec::from_iter(loaded.image.code().map(|it| (it.start, loaded.code(&it).unwrap())));
    let derived = Derived::new(parts.iter().copied(), &[], None);
    let mut listing = Listing::default();
    parts.iter().for_each(|&(address, code)| (PROCESSOR.decode)(code, address, &mut listing));
    let (mut described, mut found, mut wrong) = (0, 0, Vec::new());
    for it in
        listing.instructions.iter().filter(|it| !matches!(it.flow, Flow::Padding | Flow::Trap))
    {
        let is_described = loaded.table.function(&loaded.image, it.address).is_some()
            && !loaded.image.stubs.iter().any(|stubs| stubs.1.contains(&it.address));
        let rule =
            is_described.then(|| loaded.table.row(&loaded.image, it.address, &|_, _| None).rule);
        let Some(Rule::Step(Step { cfa: Cfa::Offset { register, offset }, .. })) = rule else {
            continue;
        };
        let frame = derived.0[derived.0.partition_point(|row| row.0 <= it.address) - 1].1;
        let distance = frame.map(|frame| if register == arch::SP { frame.sp } else { frame.fp });
        described += 1;
        found += usize::from(derived.row(it.address).is_some());
        let is_wrong = distance.flatten().is_some_and(|it| i64::from(it) != -offset)
            || frame == Some(Frame::ROOT);
        wrong.extend((is_wrong && [arch::SP, arch::FP].contains(&register)).then_some(it.address));
    }
    (described, found, wrong)
}

#[test]
#[cfg(target_os = "linux")]
fn the_c_librarys_own_unwind_data_agrees() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    let (described, found, wrong) = compare_with_compiler(libc.as_ref());
    assert!(described > 100_000 && found > described / 100 * 95, "{found} of {described}");
    assert!(wrong.len() < described / 200, "{} of {described}: {:x?}", wrong.len(), &wrong[..20]);
}
