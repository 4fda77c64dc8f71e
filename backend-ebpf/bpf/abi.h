/* Everything that the probes and user space share. scripts/build-bpf generates
 * src/abi/generated.rs from this file. No struct here has implicit padding. */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int s32;
typedef unsigned long long u64;
typedef long long s64;

#define NAME_BYTES 16
#define MAX_USER_FRAMES 512
#define MAX_KERNEL_FRAMES 127
#define MAX_REGISTERS 33
#define MAX_COPY_PAGES 9
#define MAX_BINARIES 64
#define MAX_TOTALS 65536
#define CODE_EPOCHS 4096

/* ---- Settings ---- */

enum filter {
	FILTER_TREE = 1,
	FILTER_NAME = 2,
	FILTER_BINARY = 4,
	FILTER_CGROUP = 8,
};

/* Constant once loaded, so the verifier removes what a plan does not use. */
struct config {
	u64 min_ns;
	u64 cgroup_id;
	u8 name[NAME_BYTES];
	u32 filters;
	u32 follow_children;
	u32 held_pid;	   /* a launched command: traced from its exec on */
	u32 wanted_states; /* bit n stands for enum state n */
	u32 time_cpu;	   /* measure each thread's time on a CPU */
	u32 ring_bytes;
	u32 cpus;
	u32 binary_count;
	s32 binary_fds[MAX_BINARIES];
};

/* Mapped into user space, and written by both sides while tracing. */
struct control {
	u64 window_start;
	u64 window_end;
	u64 rescan_asked; /* when blocked threads may have joined the target */
	u64 rescan_since; /* that time, for the sweep that answers */
	u64 own_pid_namespace;
	u32 own_pid_level;
	u32 own_tgid;
	u64 cache_line_gap[2];
	u64 last_id;
	u64 cache_line_gap2[7];
	/* User space counts up slot pid % CODE_EPOCHS when code is mapped over code. */
	u32 code_epochs[CODE_EPOCHS];
};

/* ---- Accounting ---- */

enum state {
	STATE_ON_CPU,
	STATE_RUNNABLE,
	STATE_SLEEP,
	STATE_IO,
	STATE_BLOCKED,
	STATE_STOPPED,
	STATE_UNKNOWN,	/* a switch was missed, so the thread did either */
	STATE_CPU_TIME, /* in `counts`: nanoseconds rather than samples */
	STATE_COUNT,
};

/* A stack's id is a hash of its frames, one of these two, or a ticket. A ticket has
 * the top bit set and stands for one stack that user space has to finish. */
#define STACK_NONE 0
#define STACK_LOST 1
#define TICKET_BIT 63

struct key {
	u64 thread;
	u64 user_stack;
	u64 kernel_stack;
	u64 state;
};

/* Bucket 0 holds waits below 2^HISTOGRAM_SHIFT ns; each later one is twice as wide. */
#define HISTOGRAM_BUCKETS 32
#define HISTOGRAM_SHIFT 10

struct tally {
	u64 count;
	u64 total;
	u64 min;
	u64 max;
	u32 buckets[HISTOGRAM_BUCKETS];
};

/* The two parts of a wait: until the wake-up, and from there until it has a CPU. */
struct wait_totals {
	struct tally asleep;
	struct tally runnable;
};

struct thread {
	struct key key; /* what the thread is doing */
	u64 since;
	u64 woken_at;
	u64 exec_at;
	u64 cpu_ns;
	u64 fingerprint; /* of all that a thread_record says */
	u32 pid;
	u32 tid;
	u32 announced;
	u32 ran_after_window;
};

/* A process of the tree under --pid or a command. */
struct member {
	u64 held_exec_id;
	u32 pid;
	u32 held;
};

struct counters {
	u64 walked;
	u64 copied;
	u64 untracked;
	u64 totals_added;
	u64 short_waits;
	u64 short_ns;
	u64 lost_events[STATE_COUNT];
	u64 lost_amount[STATE_COUNT];
};

/* ---- Unwind rules, taught by user space ---- */

enum rule_kind {
	RULE_NONE,
	RULE_OUTERMOST,
	RULE_BROKEN,
	RULE_CFA_SP,
	RULE_CFA_FP,
	RULE_CFA_BASE,
	RULE_REALIGNED, /* the CFA is stored at fp + offset, the caller's fp at fp */
	RULE_FRAME_POINTER,
	RULE_SIGNAL,
};

/* Other slot values count words below the CFA. */
#define SLOT_UNCHANGED 0
#define SLOT_UNKNOWN 255

struct rule {
	s32 offset;
	u8 kind;
	u8 fp_slot;
	u8 base_slot;
	u8 unused;
};

/* `check` is the key XOR the rule, so a half-written entry matches nothing. */
struct rule_entry {
	u64 check;
	u64 rule;
};

#define RULE_WAYS 4
#define RULE_BUCKETS 65536
/* A rule is taught for one address, or for an aligned span of this many bits. */
#define RULE_SPAN_SHIFT 6
#define RULE_SPAN_BIT 63
#define MIX_FACTOR 0x2545f4914f6cdd1d

struct rule_bucket {
	struct rule_entry ways[RULE_WAYS];
};

/* ---- Ring buffer records. Each starts with its kind. ---- */

enum record_kind {
	RECORD_THREAD,
	RECORD_KERNEL_STACK,
	RECORD_USER_STACK,
	RECORD_COPY,
	RECORD_WAITS,
	RECORD_COUNT,
	RECORD_RESCAN,
};

struct thread_record {
	u32 kind;
	u32 pid;
	u32 tid;
	u32 has_memory;
	u64 id;
	u64 time;
	u64 cgroup_id;
	u8 name[NAME_BYTES];
	u8 process[NAME_BYTES];
};

enum kernel_origin {
	ORIGIN_SWITCH, /* starts with the probe's own frames */
	ORIGIN_SAMPLE, /* starts with the interrupted instruction */
	ORIGIN_SWEEP,
};

/* Followed by the frames, leaf first. */
struct kernel_stack_record {
	u32 kind;
	u32 origin;
	u64 id;
};

enum walk_end {
	END_MISS,
	END_WHOLE,
	END_BROKEN,
	END_TOO_DEEP,
	END_COPY_SKIPPED,
	END_FOREIGN, /* a 32-bit program */
};

/* Followed by the frames, leaf first. Each is an address inside the instruction that
 * was running, which for a caller is its return address less one. */
struct user_stack_record {
	u32 kind;
	u32 pid;
	u32 tid;
	u16 frame_count;
	u16 end;
	u64 id;
	u64 time;
};

/* Followed by a user_stack_record, its frames and the copied bytes. The registers,
 * in DWARF's order, are those of the last frame. */
struct copy_record {
	u32 kind;
	u32 after_frame_pointer;
	u64 task; /* key into `threads`, or 0 if the thread is not waiting here */
	u64 space;
	u64 stack_address;
	u64 known_registers;
	u64 registers[MAX_REGISTERS];
};

struct waits_record {
	u64 kind;
	struct key key;
	struct wait_totals totals;
};

struct count_record {
	u64 kind;
	struct key key;
	u64 amount;
};
