/* x86-64. */
#pragma once

/* Words of struct pt_regs, whose layout is ABI. */
enum { R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI, ORIG_RAX, RIP, CS, FLAGS, RSP, PT_WORDS };
enum { DWARF_RBX = 3, DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16, DWARF_REGISTERS };
/* Offsets in the ucontext that a signal handler returns to. */
enum { SIGNAL_RBP = 120, SIGNAL_RBX = 128, SIGNAL_RSP = 160, SIGNAL_RIP = 168 };

#define USER32_CS 0x23
/* Below the stack pointer, where an epilogue's saved registers still lie. */
#define ARCH_RED_ZONE 128
#define ARCH_HOPS true
/* Where Go keeps the running goroutine: in a register, and this far from the thread pointer. */
#define ARCH_GO_REGISTER R14
#define ARCH_GO_SLOT -8
#define ARCH_GO_ARGUMENT RAX
#define ADDRESS_BITS -1ULL

/* The address in a pointer of HotSpot's ZGC. One of four bits says how far it is shifted. */
INLINE u64 arch_uncolour(u64 pointer)
{
	return pointer >> (pointer & 1 << 12 ? 13 : pointer & 1 << 13 ? 14 : pointer & 1 << 14 ? 15 : 16);
}

/* Starts a walk at the thread's user registers. False for a 32-bit program. */
INLINE bool arch_begin_walk(struct scratch *s, u64 *raw)
{
	s->walk.pc = raw[RIP];
	s->walk.sp = raw[RSP];
	s->walk.fp = (struct saved_register){ raw[RBP], REGISTER_AT_START };
	s->walk.base = (struct saved_register){ raw[RBX], REGISTER_AT_START };
	return (u16)raw[CS] != USER32_CS;
}

enum {
	CALL_CONNECT = 42,
	CALL_ACCEPT = 43,
	CALL_LISTEN = 50,
	CALL_SEMOP = 65,
	CALL_FCNTL = 72,
	CALL_FLOCK = 73,
	CALL_PPOLL = 271,
	CALL_FUTEX = 202,
	CALL_RESTART = 219,
	CALL_SEMTIMEDOP = 220,
	CALL_ACCEPT4 = 288,
	CALL_WAITID = 247,
};

const volatile u8 CALL_CLASSES[CLASSIFIED_CALLS] = {
	/* read, fstat, ioctl, pread64, readv, accept, recvfrom, recvmsg, fcntl, flock, getdents64, accept4, preadv,
	 * recvmmsg, preadv2 */
	[0] = CALL_READS, [5] = CALL_READS, [16] = CALL_READS, [17] = CALL_READS, [19] = CALL_READS,
	[43] = CALL_READS, [45] = CALL_READS, [47] = CALL_READS, [72] = CALL_READS, [73] = CALL_READS,
	[217] = CALL_READS, [288] = CALL_READS, [295] = CALL_READS, [299] = CALL_READS, [327] = CALL_READS,
	/* write, pwrite64, writev, sendfile, connect, sendto, sendmsg, fsync, fdatasync, ftruncate,
	 * sync_file_range, fallocate, pwritev, syncfs, sendmmsg, pwritev2 */
	[1] = CALL_WRITES, [18] = CALL_WRITES, [20] = CALL_WRITES, [40] = CALL_WRITES, [42] = CALL_WRITES,
	[44] = CALL_WRITES, [46] = CALL_WRITES, [74] = CALL_WRITES, [75] = CALL_WRITES, [77] = CALL_WRITES,
	[277] = CALL_WRITES, [285] = CALL_WRITES, [296] = CALL_WRITES, [306] = CALL_WRITES, [307] = CALL_WRITES,
	[328] = CALL_WRITES,
	/* open, stat, lstat, access, truncate, chdir, rename, mkdir, rmdir, unlink, readlink, statfs */
	[2] = CALL_PATH, [4] = CALL_PATH, [6] = CALL_PATH, [21] = CALL_PATH, [76] = CALL_PATH, [80] = CALL_PATH,
	[82] = CALL_PATH, [83] = CALL_PATH, [84] = CALL_PATH, [87] = CALL_PATH, [89] = CALL_PATH, [137] = CALL_PATH,
	/* openat, mkdirat, newfstatat, unlinkat, renameat, readlinkat, faccessat, renameat2, statx */
	[257] = CALL_PATH_AT, [258] = CALL_PATH_AT, [262] = CALL_PATH_AT, [263] = CALL_PATH_AT, [264] = CALL_PATH_AT,
	[267] = CALL_PATH_AT, [269] = CALL_PATH_AT, [316] = CALL_PATH_AT, [332] = CALL_PATH_AT,
	/* poll, select, pselect6, ppoll */
	[7] = CALL_POLLS, [23] = CALL_POLLS, [270] = CALL_POLLS, [CALL_PPOLL] = CALL_POLLS,
	/* epoll_wait, epoll_pwait */
	[232] = CALL_EPOLLS, [281] = CALL_EPOLLS,
	/* nanosleep, clock_nanosleep */
	[35] = CALL_NAPS, [230] = CALL_NAPS,
	/* wait4, waitid */
	[61] = CALL_REAPS, [247] = CALL_REAPS,
	/* openat2, faccessat2, epoll_pwait2 */
	NEWER_CALL_CLASSES,
};

INLINE struct entry entry_from(u64 *raw)
{
	return (struct entry){
		.pc = raw[RIP],
		.sp = raw[RSP],
		.call = (u16)raw[CS] == USER32_CS ? CALL_NONE : (s32)raw[ORIG_RAX],
		.arguments = { raw[RDI], raw[RSI], raw[RDX], raw[R10] },
		.result = raw[RAX],
	};
}

INLINE s32 arch_call_number(u64 *registers)
{
	return registers[ORIG_RAX];
}

/* The stack pointer in a uprobe. At a function's entry or its `ret` the return address lies there. */
INLINE u64 arch_probe_sp(u64 *registers)
{
	return registers[RSP];
}

#define ARCH_RETURN_ADDRESS_BYTES 8
#define KERNEL_TEXT_START 0xffffffff80000000
#define CALL_OPCODE 0xe8

/* A word of a kernel stack as a code address. */
INLINE u64 arch_kernel_pc(u64 word)
{
	return word;
}

/* The function that the kernel code before `return_address` calls, or zero. */
INLINE u64 arch_called_from(u64 return_address)
{
	if (return_address < KERNEL_TEXT_START)
		return 0;

	u64 code = kernel_word(return_address - 8);

	return (u8)(code >> 24) == CALL_OPCODE ? return_address + ((s64)code >> 32) : 0;
}

INLINE u64 arch_saved_kernel_sp(struct task_struct *task)
{
	return task->thread.sp;
}

/* The thread library keeps its control block just above a thread's stack. */
INLINE u64 arch_thread_block(struct task_struct *task)
{
	return task->thread.fsbase;
}

/* How far into the thread's own variables an address lies. */
INLINE u64 arch_thread_local_offset(struct task_struct *task, u64 address)
{
	return arch_thread_block(task) - address;
}

INLINE void arch_export_leaf_registers(struct scratch *s)
{
	u64 *raw = s->raw_registers, *out = s->copy.registers;

	out[0] = raw[RAX], out[1] = raw[RDX], out[2] = raw[RCX], out[3] = raw[RBX];
	out[4] = raw[RSI], out[5] = raw[RDI], out[6] = raw[RBP], out[7] = raw[RSP];
	out[8] = raw[R8], out[9] = raw[R9], out[10] = raw[R10], out[11] = raw[R11];
	out[12] = raw[R12], out[13] = raw[R13], out[14] = raw[R14], out[15] = raw[R15];
	out[DWARF_RIP] = raw[RIP];
	s->copy.known_registers = (1 << DWARF_REGISTERS) - 1;
}

/* Above the leaf, only the registers that the walk follows are known. */
INLINE void arch_export_walk_registers(struct scratch *s)
{
	u64 known = 1 << DWARF_RSP;

	if (load_register(s, &s->walk.fp))
		known |= 1 << DWARF_RBP;
	if (load_register(s, &s->walk.base))
		known |= 1 << DWARF_RBX;
	s->copy.registers[DWARF_RSP] = s->walk.sp;
	s->copy.registers[DWARF_RBP] = s->walk.fp.word;
	s->copy.registers[DWARF_RBX] = s->walk.base.word;
	s->copy.known_registers = known;
}

/* The interrupted frame did not call anything, so its pc is exact. */
INLINE bool step_over_signal(struct scratch *s)
{
	u64 context = s->walk.sp, sp, pc;

	if (!read_stack(s, context + SIGNAL_RSP, &sp) || !read_stack(s, context + SIGNAL_RIP, &pc))
		return false;
	s->walk.fp = (struct saved_register){ context + SIGNAL_RBP, REGISTER_ADDRESS };
	s->walk.base = (struct saved_register){ context + SIGNAL_RBX, REGISTER_ADDRESS };
	s->walk.sp = sp;
	s->walk.pc = pc;
	return true;
}

INLINE bool find_cfa(struct scratch *s, struct rule rule, u64 *cfa)
{
	struct saved_register *from = rule.kind == RULE_CFA_BASE ? &s->walk.base : &s->walk.fp;

	if (rule.kind == RULE_CFA_SP) {
		*cfa = s->walk.sp + rule.offset;
		return true;
	}
	if (!load_register(s, from))
		return false;
	*cfa = from->word + rule.offset;
	return rule.kind != RULE_REALIGNED || read_stack(s, *cfa, cfa);
}

/* Moves the walk to the caller. On failure the walk stays at the same frame. */
INLINE bool arch_step(struct scratch *s, struct rule rule)
{
	u64 cfa, return_address;

	if (rule.kind == RULE_SIGNAL)
		return step_over_signal(s);
	if (!find_cfa(s, rule, &cfa) || cfa - s->walk.sp > LARGEST_FRAME)
		return false;
	if (!read_stack(s, cfa - 8, &return_address))
		return false;
	if (rule.kind == RULE_REALIGNED)
		s->walk.fp.holds = REGISTER_ADDRESS;
	locate_register(&s->walk.fp, rule.fp_slot, cfa - rule.fp_slot * 8);
	locate_register(&s->walk.base, rule.base_slot, cfa - rule.base_slot * 8);
	s->walk.sp = cfa;
	s->walk.pc = return_address - 1;
	return true;
}
