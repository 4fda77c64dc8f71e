/* arm64. A call leaves its return address in the link register, which the walk keeps as its `base`. */
#pragma once

/* Words of struct pt_regs. DWARF numbers those up to SP alike. */
enum { X0, X1, X2, X3, FP = 29, LINK, SP, PC, PSTATE, ORIG_X0, CALL_NUMBER, PT_WORDS };
/* Offsets in the frame that a signal handler returns to. */
enum { SIGNAL_REGISTERS = 312 };

#define PSTATE_32_BIT 0x10
#define ARCH_RED_ZONE 0
/* The kernel has frame pointers, so its own unwinder is cheap. */
#define ARCH_HOPS false
/* Where Go keeps the running goroutine: in a register, and this far from the thread pointer. */
#define ARCH_GO_REGISTER 28
#define ARCH_GO_SLOT 16
#define ARCH_GO_ARGUMENT X0
/* The bits above these may hold a pointer's signature. */
#define ADDRESS_BITS ((1ULL << 48) - 1)

/* The address in a pointer of HotSpot's ZGC. */
INLINE u64 arch_uncolour(u64 pointer)
{
	return pointer >> 16;
}

/* Starts a walk at the thread's user registers. False for a 32-bit program. */
INLINE bool arch_begin_walk(struct scratch *s, u64 *raw)
{
	s->walk.pc = raw[PC];
	s->walk.sp = raw[SP];
	s->walk.fp = (struct saved_register){ raw[FP], REGISTER_AT_START };
	s->walk.base = (struct saved_register){ raw[LINK], REGISTER_AT_START };
	return !(raw[PSTATE] & PSTATE_32_BIT);
}

enum {
	CALL_FCNTL = 25,
	CALL_FLOCK = 32,
	CALL_PPOLL = 73,
	CALL_FUTEX = 98,
	CALL_RESTART = 128,
	CALL_SEMTIMEDOP = 192,
	CALL_SEMOP = 193,
	CALL_LISTEN = 201,
	CALL_ACCEPT = 202,
	CALL_CONNECT = 203,
	CALL_ACCEPT4 = 242,
	CALL_WAITID = 95,
};

const volatile u8 CALL_CLASSES[CLASSIFIED_CALLS] = {
	/* read, fstat, ioctl, pread64, readv, accept, recvfrom, recvmsg, fcntl, flock, getdents64, accept4, preadv,
	 * recvmmsg, preadv2 */
	[63] = CALL_READS, [80] = CALL_READS, [29] = CALL_READS, [67] = CALL_READS, [65] = CALL_READS,
	[202] = CALL_READS, [207] = CALL_READS, [212] = CALL_READS, [25] = CALL_READS, [32] = CALL_READS,
	[61] = CALL_READS, [242] = CALL_READS, [69] = CALL_READS, [243] = CALL_READS, [286] = CALL_READS,
	/* write, pwrite64, writev, sendfile, connect, sendto, sendmsg, fsync, fdatasync, ftruncate,
	 * sync_file_range, fallocate, pwritev, syncfs, sendmmsg, pwritev2 */
	[64] = CALL_WRITES, [68] = CALL_WRITES, [66] = CALL_WRITES, [71] = CALL_WRITES, [203] = CALL_WRITES,
	[206] = CALL_WRITES, [211] = CALL_WRITES, [82] = CALL_WRITES, [83] = CALL_WRITES, [46] = CALL_WRITES,
	[84] = CALL_WRITES, [47] = CALL_WRITES, [70] = CALL_WRITES, [267] = CALL_WRITES, [269] = CALL_WRITES,
	[287] = CALL_WRITES,
	/* truncate, chdir, statfs */
	[45] = CALL_PATH, [49] = CALL_PATH, [43] = CALL_PATH,
	/* openat, mkdirat, newfstatat, unlinkat, renameat, readlinkat, faccessat, renameat2, statx */
	[56] = CALL_PATH_AT, [34] = CALL_PATH_AT, [79] = CALL_PATH_AT, [35] = CALL_PATH_AT, [38] = CALL_PATH_AT,
	[78] = CALL_PATH_AT, [48] = CALL_PATH_AT, [276] = CALL_PATH_AT, [291] = CALL_PATH_AT,
	/* pselect6, ppoll */
	[72] = CALL_POLLS, [CALL_PPOLL] = CALL_POLLS,
	/* epoll_pwait */
	[22] = CALL_EPOLLS,
	/* nanosleep, clock_nanosleep */
	[101] = CALL_NAPS, [115] = CALL_NAPS,
	/* wait4, waitid */
	[260] = CALL_REAPS, [95] = CALL_REAPS,
	/* openat2, faccessat2, epoll_pwait2 */
	NEWER_CALL_CLASSES,
};

INLINE s32 arch_call_number(u64 *registers)
{
	return *(s32 *)&registers[CALL_NUMBER];
}

INLINE struct entry entry_from(u64 *raw)
{
	return (struct entry){
		.pc = raw[PC],
		.sp = raw[SP],
		.call = raw[PSTATE] & PSTATE_32_BIT ? CALL_NONE : arch_call_number(raw),
		.arguments = { raw[ORIG_X0], raw[X1], raw[X2], raw[X3] },
		.result = raw[X0],
	};
}

/* The stack pointer in a uprobe. */
INLINE u64 arch_probe_sp(u64 *registers)
{
	return registers[SP];
}

#define ARCH_RETURN_ADDRESS_BYTES 0
#define KERNEL_HALF (1ULL << 55)
#define BRANCH_AND_LINK 0x25

/* A word of a kernel stack as a code address. */
INLINE u64 arch_kernel_pc(u64 word)
{
	return word & KERNEL_HALF ? word | ~ADDRESS_BITS : 0;
}

/* The function that the kernel code before `return_address` calls, or zero. */
INLINE u64 arch_called_from(u64 return_address)
{
	if (!return_address || return_address % 4)
		return 0;

	u64 code = kernel_word(return_address - 8);

	return code >> 58 == BRANCH_AND_LINK ? return_address - 4 + ((s64)(code << 6) >> 38) * 4 : 0;
}

INLINE u64 arch_saved_kernel_sp(struct task_struct *task)
{
	return task->thread.cpu_context.sp;
}

/* The thread library keeps its control block just above a thread's stack. */
INLINE u64 arch_thread_block(struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

/* How far into the thread's own variables an address lies. */
INLINE u64 arch_thread_local_offset(struct task_struct *task, u64 address)
{
	return address - arch_thread_block(task);
}

INLINE void arch_export_leaf_registers(struct scratch *s)
{
#pragma unroll
	for (int i = 0; i <= PC; i++)
		s->copy.registers[i] = s->raw_registers[i];
	s->copy.known_registers = (2ULL << PC) - 1;
}

/* Above the leaf, only the registers that the walk follows are known. */
INLINE void arch_export_walk_registers(struct scratch *s)
{
	u64 known = 1ULL << SP;

	if (load_register(s, &s->walk.fp))
		known |= 1 << FP;
	if (load_register(s, &s->walk.base))
		known |= 1 << LINK;
	s->copy.registers[SP] = s->walk.sp;
	s->copy.registers[FP] = s->walk.fp.word;
	s->copy.registers[LINK] = s->walk.base.word;
	s->copy.known_registers = known;
}

/* The interrupted frame did not call anything, so its pc is exact. */
INLINE bool step_over_signal(struct scratch *s)
{
	u64 saved = s->walk.sp + SIGNAL_REGISTERS, sp, pc;

	if (!read_stack(s, saved + SP * 8, &sp) || !read_stack(s, saved + PC * 8, &pc))
		return false;
	s->walk.fp = (struct saved_register){ saved + FP * 8, REGISTER_ADDRESS };
	s->walk.base = (struct saved_register){ saved + LINK * 8, REGISTER_ADDRESS };
	s->walk.sp = sp;
	s->walk.pc = pc;
	return true;
}

/* Moves the walk to the caller. On failure the walk stays at the same frame. */
INLINE bool arch_step(struct scratch *s, struct rule rule)
{
	u64 from = s->walk.sp, return_address;

	if (rule.kind == RULE_SIGNAL)
		return step_over_signal(s);
	if (rule.kind != RULE_CFA_SP) {
		if (!load_register(s, &s->walk.fp))
			return false;
		from = s->walk.fp.word;
	}
	if (from + rule.offset - s->walk.sp > LARGEST_FRAME)
		return false;
	if (rule.base_slot == SLOT_UNCHANGED) {
		if (!load_register(s, &s->walk.base))
			return false;
		return_address = s->walk.base.word;
	} else if (!read_stack(s, from + (rule.base_slot - 1) * 8, &return_address)) {
		return false;
	}
	locate_register(&s->walk.fp, rule.fp_slot, from + (rule.fp_slot - 1) * 8);
	s->walk.base.holds = REGISTER_UNKNOWN;
	s->walk.sp = from + rule.offset;
	s->walk.pc = (return_address & ADDRESS_BITS) - 1;
	return true;
}
