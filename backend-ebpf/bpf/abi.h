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
/* That follow a copy, each of as many pages: at first, and once a thread has proved to need more. */
#define USUAL_PIECES 6
#define MAX_PIECES 20
#define HOLLOW_SLOTS 512
#define MAX_RETURN_PROBES 8
#define MAX_BINARIES 64
#define MAX_TOTALS 65536
#define SEEN_BUCKETS 65536
#define CODE_EPOCHS 4096
#define MAX_LANDMARKS 12
#define MAX_HIDDEN_CALLS 32
#define MAX_SERVERS 64
#define MAX_RUNTIMES 4096
#define MAX_PYTHON_FRAMES 512
#define MAX_CODE_HEAPS 3
#define MAX_GOROUTINES 65536
#define MAX_RETAKES 4096
#define FILE_NAME_BYTES 48
#define QUERY_BYTES 1024
#define TITLE_BYTES 2048
#define PATH_BYTES 1024
#define HISTORY_TURNS 32
#define GROUP_SLOTS 4096
#define MAX_WANTED 16384
#define MAX_PORTRAITS 256
#define MAX_ARRIVALS 200000
/* Blame for accept latency is reckoned in ticks of 2^TICK_SHIFT ns. */
#define TICK_SHIFT 10
#define ADDRESS_BYTES 112
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
/* For each CPU, where probes can be interrupted or preempted. */
#define SPARE_SCRATCHES 2

/* Once woken, user space reads the ring again after this long. */
#define BUSY_ROUND_NS 20000000

/* ---- Settings ---- */

enum filter {
	FILTER_TREE = 1,
	FILTER_NAME = 2,
	FILTER_BINARY = 4,
	FILTER_CGROUP = 8,
};

enum watch {
	WATCH_KERNEL_LOCKS = 1,
	WATCH_USER_LOCKS = 2,
	WATCH_FUNCTIONS = 4,
	WATCH_WAKERS = 8,
	WATCH_TIMELINE = 16,
	WATCH_QUERIES = 32,
	WATCH_UNIX_QUEUES = 64,
	WATCH_TCP_QUEUES = 128,
	WATCH_ACCEPTORS = 256,
	WATCH_OBJECTS = 512,
	WATCH_PATH = 1024, /* every wait is sent with its last waker, and calls are timed beside the waits */
};

/* The tracepoints of a wake-up, which are attached on request. */
enum hook {
	HOOK_WAKING = 1,
	HOOK_WAKEUP = 2,
};

/* How each thread's time on a CPU is measured. */
enum cpu_timing {
	CPU_UNTIMED,
	CPU_BY_SWITCHES,
	CPU_BY_CLOCK, /* the scheduler's count, for a plan that follows no switches */
};

/* Constant once loaded, so the verifier removes what a plan does not use. */
struct config {
	u64 min_ns;
	u64 cgroup_id;
	u64 pinned_binaries; /* bit n says that user space keeps file n open */
	u8 name[NAME_BYTES];
	u32 filters;
	u32 follow_children;
	u32 held_pid;	   /* a launched command: traced from its exec on */
	u32 wanted_states; /* bit n stands for enum state n */
	u32 time_cpu;	   /* enum cpu_timing */
	u32 ring_bytes;
	u32 cpus;
	u32 watch;
	u32 port; /* of the TCP listeners, or zero for all */
	u32 budget_ppm; /* --overhead in millionths, or zero */
	u32 has_seams;	/* --every */
	u32 binary_count;
	u32 guards_queue_stamps; /* see wakeups.h */
	u32 trail_mask;		 /* the number of their buckets, less one */
	s32 binary_fds[MAX_BINARIES];
};

/* What a kernel function says about the frames between it and the leaf. */
enum landmark_kind {
	LANDMARK_NONE,
	LANDMARK_INTERRUPT,
	LANDMARK_SOFTIRQ,
	LANDMARK_TASK,	   /* the way back from an interrupt, which is the task's own work */
	LANDMARK_LOOPBACK, /* a softirq that delivers what the task has just sent */
};

struct landmark {
	u64 start;
	u32 length;
	u32 kind;
};

/* Where a PostgreSQL executable keeps its variables, counted from the start of its code.
 * Zero for one that is not to be read. */
struct server {
	s64 wait_event;
	s64 query;
	s64 backend;	  /* the pointer to its PGPROC */
	u64 awaited_lock; /* the place in that of the pointer to the lock that it waits for */
	u64 stamp; /* as in program_record */
};

/* The top byte of a PostgreSQL wait event. */
#define EVENT_CLASS_SHIFT 24
#define EVENT_CLASS_LWLOCK 1
#define EVENT_CLASS_LOCK 3
#define EVENT_CLASS_TIMEOUT 9

enum runtime_kind {
	RUNTIME_NONE,
	RUNTIME_PYTHON,
	RUNTIME_HOTSPOT,
};

/* The Layout types of support/runtimes explain the fields of the next three. */
struct python_layout {
	u64 interpreters;
	u64 code_type;
	u64 gil;
	u32 minor;
	u32 next_interpreter;
	u32 first_thread;
	u32 interpreter_gil;
	u32 next_thread;
	u32 thread_interpreter;
	u32 thread_id;
	u32 thread_frame;
	u32 thread_cframe;
	u32 previous_cframe;
	u32 previous_frame;
	u32 frame_code;
	u32 frame_instruction;
	u32 frame_mark;
	u32 code_name;
	u32 code_file;
	u32 code_lines;
	u32 ascii_text;
};

struct code_heap {
	u64 start;
	u64 end;
	u64 segment_map;
};

struct hotspot_layout {
	struct code_heap heaps[MAX_CODE_HEAPS];
	u64 interpreter_start;
	u64 interpreter_end;
	u64 threads;
	u64 object_base;
	u64 class_base;
	u32 major;
	u32 segment_shift;
	u32 block_header;
	u32 compile_id;
	u32 deopt_handlers;
	u32 original_pc_slot;
	u32 bytecode_slot;
	u32 const_method;
	u32 constants;
	u32 pool_holder;
	u32 class_name;
	u32 symbol_hash;
	u32 next_thread;
	u32 thread_count;
	u32 thread_array;
	u32 stack_base;
	u32 stack_size;
	u32 pending_monitor;
	u32 thread_object;
	u32 monitor_object;
	u32 park_blocker;
	u32 object_shift;
	u32 class_shift;
	u32 has_narrow_objects;
	u32 has_narrow_classes;
	u32 header_class_shift;
	u32 has_coloured_pointers;
	u32 unused;
};

/* The runtime of one process. Only the layout of its kind is filled in. */
struct runtime {
	u32 kind;
	u32 instance; /* user space's number for it. A forked child keeps its parent's */
	struct python_layout python;
	struct hotspot_layout hotspot;
};

/* In the cookie of a function's entry probe, beside its number. */
#define COOKIE_JUMPED_TO_BIT 32 /* a timed function, perhaps itself, can end by jumping there */
/* In a Go program, these stand in place of a timed function's number. */
#define COOKIE_SEMAPHORE 0x10000
#define COOKIE_PARK 0x10001
/* Set in the key of a goroutine's entry in `threads`, whose top bit is clear. */
#define GOROUTINE_BIT 62

/* The inside of a huge frame, which an earlier walk of a thread's stack did not read. Copies leave it
 * out for as long as the last word that was read below it stays the same. */
struct hollow {
	u64 below; /* that word's address */
	u64 word;
	u64 end; /* a page boundary */
	u64 tid; /* of a thread whose stack is large, even if it has no hollow */
};

/* What a wait was for. An object's id has its kind in the lowest bits. The kind alone is an id too,
 * for an object without a name. */
enum object_kind {
	OBJECT_NONE,
	OBJECT_FILE,
	OBJECT_TCP,
	OBJECT_UDP,
	OBJECT_UNIX,
	OBJECT_PIPE,
	OBJECT_CHILD,
	OBJECT_POLL,
	OBJECT_TIMER,
	/* These two are no kinds of ids. They have quotas of their own: see quota.h. */
	OBJECT_FOLDER,
	OBJECT_LOCK,
	OBJECT_KINDS = 16,
};

/* How many objects have got names, by kind and by the hash of a group, such as a folder. */
struct quotas {
	u32 of_kind[OBJECT_KINDS];
	u32 of_group[GROUP_SLOTS];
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
	u64 servers_known;
	u64 timeline_min; /* shorter waits are only added up */
	u64 closing_time; /* unlike `window_end`, never zero */
	u64 hooks_calls;  /* accept queues are watched from system calls */
	u64 hooks_resume; /* xprof_resume is attached */
	u64 has_skipped;  /* a wait has gone without stacks since user space last looked */
	u64 wrong_hops;	  /* a check of hops.h has failed, so it is no longer used */
	u64 revisit_after; /* the age at which xprof_revisit gives a wait stacks */
	u64 seams[2];	  /* the start of the latest even interval, and of the latest odd one */
	u64 trail_epoch;  /* user space counts it up to void all trails */
	/* Every CPU writes these four, so they have a cache line to themselves. */
	u64 last_id;
	u64 joined; /* how many processes have joined the tree */
	u64 goroutines; /* how many have entries */
	u64 last_urged; /* when a stack's copy last woke user space */
	u64 gap_after[2];
	u64 hooks_asked; /* bits of enum hook */
	u64 hooks_attached;
	u64 runtimes_known;
	u64 freezer_since; /* the time that the next run of xprof_freezer stands for */
	u64 freezer_until;
	struct landmark landmarks[MAX_LANDMARKS];
	u64 binaries[MAX_BINARIES]; /* the address of a pinned file's inode, and the `file_number` of another's */
	/* User space counts up slot pid % CODE_EPOCHS when code is mapped over code. */
	u32 code_epochs[CODE_EPOCHS];
	struct hollow hollows[HOLLOW_SLOTS]; /* by tid % HOLLOW_SLOTS */
	struct quotas quotas;
};

/* ---- Accounting ---- */

enum state {
	STATE_ON_CPU,
	STATE_RUNNABLE,
	STATE_SLEEP,
	STATE_IO,
	STATE_BLOCKED,
	STATE_STOPPED,
	STATE_LOCK,	/* not split at the wake-up */
	STATE_UNKNOWN,	/* a switch was missed, so the thread did either */
	STATE_CPU_TIME, /* in `counts`: nanoseconds rather than samples */
	STATE_ENDED,	/* in `counts`, for a timeline: when the thread ended or left the target */
	STATE_BORN,	/* a single wait of no length, for a path: its waker made the thread */
	/* In the keys of the rest, `cause` is the id of a listener. */
	STATE_ACCEPTED,
	STATE_UNACCEPTED,
	STATE_ACCEPTED_OLD, /* the same two, queued before the window */
	STATE_UNACCEPTED_OLD,
	STATE_ARRIVED_UNSEEN, /* accepted, after an unknown time */
	STATE_LEFT_UNSEEN,    /* in `counts`, as are the rest */
	STATE_CHARGE_WAITING, /* see acceptors.h */
	STATE_CHARGE_RUNNING,
	STATE_CHARGE_SAMPLE,
	STATE_CHARGE_FROM, /* `kernel_stack` holds the waiting that there had been before */
	STATE_COUNT,
};

/* Added to a key's state for a part of a wait, which leaves the key's tickets to the rest of that wait. */
#define STATE_PART 256

/* A stack's id is a hash of its frames, one of these three, or a ticket. A ticket has
 * the top bit set and stands for one stack that user space has to finish. */
#define STACK_NONE 0
#define STACK_LOST 1
#define STACK_SKIPPED 2
#define TICKET_BIT 63

/* Under --overhead, a wait this long keeps its stacks: see budget.h. */
#define LONG_WAIT_NS 1000000
#define SITE_KNOWN 1
#define SITE_LONG 2
#define SITE_FLAG_BITS 2

/* Under --every, this bit of a key's thread keeps the totals of two intervals apart. */
#define ODD_INTERVAL_BIT 63

/* Wakers that have no record. */
#define WAKER_UNKNOWN 1
#define WAKER_THROTTLED 2
#define WAKER_IDLE 3

/* The ids of causes, wakers and objects are hashes or tickets too, or zero for none. */
struct key {
	u64 thread;
	u64 user_stack;
	u64 kernel_stack;
	u32 state;
	u16 site;
	u16 halvings; /* of the chance that the stacks were taken */
	u64 cause;
	u64 waker;
	u64 object;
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

/* The totals of a frequent key, where no call is needed to find them. */
#define HOT_SLOTS 2048

struct hot_totals {
	u64 owner; /* the key's hash, or zero */
	struct key key;
	struct wait_totals totals;
};

enum span_phase {
	SPAN_NONE,
	SPAN_BUSY, /* a probe is working on it, and may have been interrupted */
	SPAN_OPEN,
	SPAN_ENDED, /* and not yet added to the totals */
};

/* A wait with a beginning and an end of its own, on the CPU or off it. */
struct span {
	struct key key;
	u64 since;
	u64 ended_at;
	u64 address; /* of the lock, or of the function's return address */
	u64 witness; /* stays the same for as long as the wait can be going on */
	u64 exec_id;
	u8 phase;
	u8 lock; /* LOCK_KERNEL to LOCK_UNSEEN */
	u16 nested;
	u32 flags; /* of a kernel lock */
};

/* The part of a user lock's wait before a signal or a timeout. Both times are zero if there is none. */
struct interrupted {
	struct key key;
	u64 since;
	u64 ended_at;
	u64 history;
};

/* Stacks that were taken after all, for the wait that began at `since`. */
struct late_stacks {
	u64 since;
	u64 user_stack;
	u64 kernel_stack;
};

/* User space asks for new stacks for the wait that began at `since`. */
struct retake {
	u64 since;
	u64 kernel_stack; /* zero unless the wait has a good one */
};

/* What a thread owes for its stacks under --overhead, in 2^-EARNING_SHIFT ns. */
struct debts {
	u64 drawn; /* for the waits that chance picked */
	u64 fixed; /* for all other stacks */
	u32 usual_ns; /* of a drawn stack */
	u32 is_drawn; /* its latest wait */
};

/* A time for which the waker `who` had a lock or a CPU. It began as the turn before it ended. */
struct turn {
	u64 end;
	u64 who;
};

/* The latest turns of a lock or a CPU: see turns.h. A CPU's key is its number plus one. */
#define PAST_HOLDERS 4

/* A thread that has had a turn at the GIL, as it was at the end of its latest. */
struct past_holder {
	u64 pthread;
	u64 who;
};

struct history {
	u64 count;
	u64 grain;   /* turns are merged up to this length */
	u64 present; /* who has the CPU, or has last released a Go semaphore */
	u64 holder;  /* of the GIL, as a waiter has seen it since the latest turn: a pthread_t, or zero */
	struct past_holder past[PAST_HOLDERS];
	struct turn turns[HISTORY_TURNS];
};

/* In the key of a lock's history: it is one of PostgreSQL's heavyweight locks. */
#define HISTORY_OF_SERVER 1
/* In place of that key: a sweep found the wait, and could not read the server's memory. */
#define HISTORY_UNREAD 1

/* A backend's latest wait for a heavyweight lock, and whose fault most of it was. */
struct blockage {
	u64 from;
	u64 until;
	u64 who;
};

/* What the inspector has seen of a thread that waits for a lock, or of a PostgreSQL backend that blocks others. */
struct thread_note {
	u64 switches; /* in the wait that the next three are about */
	u64 history;
	u64 holder; /* the address of its task */
	u64 holder_tid;
	u64 doing;    /* the number of what it did while it blocked others, or zero */
	u64 seen_at;  /* when it last blocked others */
};

/* The process that has woken a thread, and so is at the far end of its pipe, or is its child. */
struct peer {
	u64 name[2];
	u64 title; /* these three are only for a child */
	u64 start_time;
	u32 pid;
	u32 is_own; /* it is the woken thread's own process */
};

/* Where a thread waits for a CPU. */
struct run_queue {
	u64 address;	      /* of its cgroup's cfs_rq */
	u64 throttled_before; /* how long that had been throttled in all */
	u64 throttled_ns;     /* of this wait, as last noted */
	u64 cpu;
	u64 delay_before; /* the scheduler's sum of the thread's waits for a CPU, as this wait began */
	u64 clock_offset; /* from that queue's clock to the probes', as the thread left it. Else zero */
	u64 woke_early;	  /* sched_waking came while the thread was still on its CPU */
};

struct thread {
	struct key key; /* what the thread is doing */
	struct span span;
	u64 pending_waker;
	u64 since;
	u64 woken_at;
	u64 exec_at;
	u64 cpu_ns;
	u64 runtime;  /* the scheduler's count of its CPU time, when the wait began or `cpu_ns` last grew */
	u64 switches; /* and of its switches */
	u64 final_runtime; /* under CPU_BY_CLOCK, that count just after the window's end, or zero */
	u64 frozen_ns;	   /* of the present wait, by the version 1 freezer */
	u64 first_sp;	   /* where a thread began, if that was on a stack of its own */
	u64 first_pc;
	u64 fingerprint; /* of all that a thread_record says */
	u32 pid;
	u32 tid;
	u32 announced;
	u32 ran_after_window;
	u64 lock_hash; /* of the user lock that it waits for */
	u64 goes_on;   /* that wait is not over when the thread next runs */
	u64 deadline;  /* it polls for its lock, and will wait again if it wakes from then on. Else zero */
	struct debts debts;
	u64 resumed_at; /* its wait ended then, and is left for xprof_resume */
	struct late_stacks late;
	u64 seam; /* the last that it has crossed */
	struct interrupted interrupted;
	u64 history; /* of the user lock that it waits for, or zero */
	struct blockage blockage;
	struct run_queue queue;
	struct peer peer;
	u64 polled; /* the address of its poll_wqueues, or of its epoll file with the lowest bit set */
	u64 events; /* switches and samples */
};

/* The deadline of a wait that is only a step on the way to a lock, and ends without a release. */
#define DEADLINE_PASSED 1
/* The deadline of a wait with a timeout that a sweep has found. */
#define DEADLINE_UNREAD 2

struct crossing {
	u64 task;
	u64 seam;
};

struct seen_bucket {
	u64 ids[2];
};

struct listener {
	u64 id;
	u64 sock;
	u64 inode_number;
	u64 owner;   /* the id of a thread that holds it */
	u64 waiting; /* see listeners.h */
	u64 announced;
	u64 emptied; /* its queue has been reported after the window */
};

/* A process of the tree under --pid or a command. */
struct member {
	u64 held_exec_id;
	u32 pid;
	u32 held;
};

/* A connection in an accept queue. */
struct arrival {
	u64 since;
	u64 queue; /* key into `listeners` */
	u64 listener_sock;
	u64 listener; /* its id, if the target holds it */
};

struct meter {
	u64 ns;
	u64 runs; /* since the last reading */
	u64 gap;
	u64 readings;
};

struct counters {
	struct meter work;
	struct meter stacks; /* a part of that work */
	u64 target_ns;	     /* of CPU time */
	u64 walked;
	u64 copied;
	u64 hopped;
	u64 unhopped;
	u64 untracked;
	u64 unfinished;
	u64 unsent; /* single waits for which the ring had no room */
	u64 entries; /* runs of the hooks that fire often, apart from the next two and sched_switch */
	u64 mappings;
	u64 interrupts;
	u64 totals_added;
	u64 short_waits;
	u64 short_ns;
	u64 lost_events[STATE_COUNT];
	u64 lost_amount[STATE_COUNT];
};

/* ---- Inspection: see inspection.h ---- */

/* The waits that some particular thread may have to end. */
enum awaited {
	AWAITS_NOTHING,
	AWAITS_FUTEX,
	AWAITS_FLOCK,
	AWAITS_FCNTL,
	AWAITS_WRITER, /* of a pipe */
	AWAITS_READER,
	AWAITS_CHILD, /* the first argument is its pid, or zero for any */
	AWAITS_KERNEL_LOCK,
	AWAITS_LATCH, /* PostgreSQL's, so perhaps a heavyweight lock */
};

/* Zero and a pid; a pid namespace and a thread's id in it; or the address of an inode, and zero. */
struct wanted {
	u64 within;
	u64 number;
};

/* A thread, as an iterator has found it. */
struct sighting {
	u64 task;
	u64 switches;
	u64 pid_namespace; /* its innermost */
	u64 process_start_time;
	u64 thread_pointer;
	u64 sp;
	u64 instance; /* of its runtime, or zero */
	u64 exit_futex; /* which the kernel wakes as it ends */
	u64 server;	/* key into `servers`, or zero */
	u64 code_start;
	u64 arguments[4]; /* of its system call */
	u64 file;	  /* of the first */
	u64 inode;
	u32 pid;
	u32 tid;
	u32 inner_tid;
	u32 parent;
	u32 awaited;
	u32 is_asleep;
	u32 owner_pid; /* of a kernel lock */
	u32 owner_tid;
	u8 name[NAME_BYTES];
	u8 process[NAME_BYTES];
};

/* A descriptor of a wanted inode. */
struct opener {
	u64 file;
	u64 inode;
	u32 pid;
	u32 tid;
	u32 fd;
	u32 mode;
};

#define MODE_READS 1
#define MODE_WRITES 2

/* What a thread is doing now, by its tid. User space adds it blank. */
struct portrait {
	struct key key;
	u64 is_own; /* the thread has run, and has taken its stacks itself */
};

/* In place of a copy's `task`: the thread may have no entry that tells whether it still waits. */
#define TASK_PORTRAYED 1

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
	RULE_FROM_LEAF, /* only user space can follow it, and it may need any register */
};

/* Other slot values count words: see each processor's arch_step. */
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
	RECORD_PIECE,
	RECORD_WAITS,
	RECORD_COUNT,
	RECORD_REQUEST, /* it only wakes user space, to look at `control` */
	RECORD_PROGRAM,
	RECORD_CAUSE,
	RECORD_WAKER,
	RECORD_SINGLE_WAIT,
	RECORD_LISTENER,
	RECORD_ACCEPT,
	RECORD_FULL_QUEUE,
	RECORD_OBJECT,
	RECORD_TITLE,
	RECORD_CODE,
};

struct thread_record {
	u32 kind;
	u32 pid;
	u32 tid;
	u32 has_memory;
	u64 id;
	u64 time;
	u64 cgroup_id;
	u64 start_time;
	u64 process_start_time;
	u8 name[NAME_BYTES];
	u8 process[NAME_BYTES];
};

enum kernel_origin {
	ORIGIN_SWITCH, /* starts with the probe's own frames */
	ORIGIN_PROBE,  /* so does this, from any other tracepoint */
	ORIGIN_SAMPLE, /* starts with the interrupted instruction */
	ORIGIN_SWEEP,  /* lacks the scheduler's functions */
};

/* Followed by the frames, leaf first, and then by pairs of a return address and the function
 * called there: all such words from the part of the stack that a sweep's frames leave out. */
struct kernel_stack_record {
	u32 kind;
	u16 origin;
	u16 hidden_calls;
	u64 id;
};

enum walk_end {
	END_MISS,
	END_FROM_LEAF, /* the walk is to begin again in user space; never sent */
	END_WHOLE,
	END_BROKEN,
	END_TOO_DEEP,
	END_COPY_SKIPPED,
	END_FOREIGN, /* a 32-bit program */
};

/* One call of a Python function. */
struct python_frame {
	u64 code; /* the id of a code_record */
	u64 instruction;
	u64 anchor; /* for the first call that a native frame has made, an address in that frame. Else zero */
};

/* Followed by the Python frames and then by the native ones, both leaf first. A native frame begins with an
 * address inside the instruction that was running, which for a caller is its return address less one. In a
 * Python process its stack pointer follows. In a Java process two words do: see hotspot.h. */
struct user_stack_record {
	u32 kind;
	u32 pid;
	u32 tid;
	u16 frame_count;
	u16 end;
	u64 id;
	u64 time;
	u64 code_version; /* see struct space */
	u64 program;	  /* key into `runtimes` */
	u32 instance;
	u16 python_count;
	u8 python_end; /* END_MISS if the Python frames were not looked for */
	u8 frame_words;
};

/* A Python code object, and the objects that it points to, as they lie in memory. It ends where `lines` does. */
struct code_record {
	u32 kind;
	u32 instance;
	u64 id;
	u64 address;
	u32 name_bytes;
	u32 file_bytes;
	u64 header[18];
	u64 name[32];
	u64 file[64];
	u64 lines[512];
};

/* A return address that another tool's return probe has taken off the stack. */
struct replaced_return {
	u64 sp; /* at the probed function's entry */
	u64 address;
};

/* What a Go thread's structs say: see go.h. All zero for other threads. */
struct go_stacks {
	u64 system_sp;
	u64 goroutine;
	u64 low; /* of the goroutine's stack */
	u64 high;
	u64 saved_sp;
	u64 saved_pc;
	u64 saved_link;
};

/* Followed by a user_stack_record, its frames and the copied bytes. The registers,
 * in DWARF's order, are those of the last frame. A RECORD_PIECE has the same form. It holds
 * more memory that the walk may need, and comes before the copy with its tid and time. */
struct copy_record {
	u32 kind;
	u32 after_frame_pointer;
	u64 task; /* key into `threads`, or 0 if the thread is not waiting here */
	u64 space;
	u64 stack_address;
	u64 stack_bytes;
	u64 known_registers;
	u64 registers[MAX_REGISTERS];
	u64 thread_pointer;
	struct go_stacks go;
	u64 trampoline; /* what return probes have put on the stack, or zero */
	struct replaced_return replaced[MAX_RETURN_PROBES];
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

/* A wait or a sample for the timeline, or the rest of a wait that a seam has cut. It is sent instead of being added to the totals. */
struct single_wait_record {
	u64 kind;
	struct key key;
	u64 start;
	u64 asleep;
	u64 woken_at;
	u64 runnable;
	u64 given; /* the part of `asleep` that is booked under other wakers */
};

/* An executable that a traced process runs. */
struct program_record {
	u64 kind;
	u64 inode; /* its address, the key into `servers` */
	u64 stamp; /* tells it from a later inode at that address */
	u64 program; /* key into `runtimes` */
	u64 time;
	u64 process_start_time;
	u64 code_start;
	u32 inode_number;
	u32 pid;
	u64 tid;
};

enum lock {
	LOCK_NONE,
	LOCK_KERNEL,
	LOCK_FUNCTION,
	LOCK_UNSEEN, /* began before the trace; only its stacks can tell if it is a lock wait */
	LOCK_FUTEX,
	LOCK_FUTEX_BITSET,
	LOCK_FUTEX_PI,
	LOCK_FUTEX_REQUEUE,
	LOCK_FUTEX_RESTARTED, /* or another restarted call: the kernel stack tells */
	LOCK_SYSV,
	LOCK_FLOCK,
	LOCK_FCNTL,
	LOCK_NAP, /* a server's short sleep, which only its stack can show to be for a spinlock */
	LOCK_GIL,
	LOCK_MONITOR,	/* `object` is the address of the Java class */
	LOCK_BLOCKER,	/* likewise, of what a Java thread has parked for */
	LOCK_GOROUTINE, /* `object` is the address of its semaphore, or zero */
};

/* Kernel locks that are known by where they lie. */
enum lock_name {
	NAMED_NOT,
	NAMED_MMAP_LOCK,
	NAMED_PAGE_TABLE_LOCK,
	NAMED_SIGLOCK,
	NAMED_RUN_QUEUE,
	NAMED_I_RWSEM, /* `object` is the inode's number */
};

/* The flags of contention_begin. */
enum lock_flag {
	FLAG_SPIN = 1,
	FLAG_READ = 2,
	FLAG_WRITE = 4,
	FLAG_RT = 8,
	FLAG_PERCPU = 16,
	FLAG_MUTEX = 32,
};

/* A futex's expected value is kept if it is below these. */
#define FUTEX_VALUE_LARGE 4
#define FUTEX_VALUE_MINUS_ONE 5

/* What a thread waits for, or works on. Followed by the query, with its final zero. */
struct cause_record {
	u32 kind;
	u32 pid;
	u64 tid;
	u64 id;
	u64 time;
	u64 task; /* from a sweep: key into `threads`, for user space to read the thread's memory */
	u64 thread_pointer; /* these two lead to the thread's state in its runtime */
	u64 sp;
	u64 site;   /* tells two waits for the GIL apart */
	u64 holder; /* of the GIL: a pthread_t, or zero */
	/* The id is a hash of the rest. */
	u64 scope;  /* the process, where `object` or `wait_event` means something only there */
	u64 server; /* key into `servers` */
	u64 code_start;
	u64 object;	/* an address, a semaphore set, a function's number, or a database and a relation */
	u64 parked_for; /* if the futex is a parking lot's, the lock's address */
	u8 lock;
	u8 name;
	u16 flags; /* of a kernel lock; for a futex its value */
	u32 wait_event;
	u32 query_bytes;
	u32 instance;
	u8 file[FILE_NAME_BYTES];
};

struct waker_record {
	u32 kind;
	u32 in_interrupt;
	u64 id;
	/* The id is a hash of the rest. */
	u64 pid;
	u64 user_stack;
	u64 kernel_stack;
	u64 tid; /* zero for a whole process */
	u64 process_start_time;
	u64 doing; /* as in thread_note */
	u8 name[NAME_BYTES];
	u8 process[NAME_BYTES];
};

enum object_flag {
	OBJECT_MERGED = 16, /* it stands for many. This flag is in its id too */
	OBJECT_SENDS = 32,
	OBJECT_LISTENS = 64,
	OBJECT_ACCEPTED = 128,
	OBJECT_ROOTED = 256, /* its path is whole */
};

/* Followed by the parts of its path, the last first, each with its zero; or by a unix socket's address. */
struct object_record {
	u32 kind;
	u32 flags;
	u64 id;
	u64 base; /* if not zero, it is that object with `peer` at its far end */
	struct peer peer;
	u16 family;
	u16 port;
	u16 own_port;
	u16 text_bytes;
	u8 address[16];
};

/* Followed by the command line. */
struct title_record {
	u32 kind;
	u32 pid;
	u64 process_start_time;
	u8 process[NAME_BYTES];
};

struct queue_state {
	u32 is_known;
	u32 depth;
	u32 backlog;
	u32 drops; /* TCP's, since the socket was made */
};

/* Sent when the listener is first seen, and again when it is last. */
struct listener_record {
	u32 kind;
	u16 family;
	u16 port;
	u64 id;
	u64 file_inode; /* of a unix socket's path */
	u64 file_device;
	struct queue_state queue;
	u8 address[ADDRESS_BYTES];
};

struct accept_record {
	u64 kind;
	struct key key;
	u64 since;
	u64 end;
	struct queue_state queue; /* without this connection */
};

/* A unix connect found no room. */
struct full_queue_record {
	u64 kind;
	u8 address[ADDRESS_BYTES];
};
