/* Working memory that does not fit on the BPF stack. */
#pragma once
#include "accounting/maps.h"

#define BLOCK_BYTES 1024
#define RAW_REGISTERS 36
#define FILE_NAME_LIMIT 256
#define TRAIL_WORDS 116
/* Both are powers of two. */
#define KERNEL_WORDS 512
#define FRAME_SLOTS (MAX_KERNEL_FRAMES + 1)
#define PYTHON_FRAME_WORDS 3
/* The most that a stack's frames take, which is in a Python process. */
#define STACK_WORDS (MAX_PYTHON_FRAMES * PYTHON_FRAME_WORDS + MAX_USER_FRAMES * 2)

/* A callee-saved register. It is read from the stack only if a rule needs it. */
struct saved_register {
	u64 word;
	enum { REGISTER_UNKNOWN, REGISTER_AT_START, REGISTER_VALUE, REGISTER_ADDRESS } holds;
};

struct walk {
	u64 pc; /* inside the current instruction */
	u64 sp;
	struct saved_register fp;
	struct saved_register base; /* a second register that frames may be based on, or the link register */
	u64 hash;
	u64 block_address;
	u64 stack_top;
	u64 system_low; /* of a Go thread's system stack */
	u64 middle_start; /* of the part of a large stack that a copy does without first */
	u64 middle_end;
	u64 skips_middle;
	u64 registers; /* their address */
	u64 code_version;
	u64 replaced; /* the address of the innermost return_instance, or zero */
	u32 copied_bytes;
	u32 readable_bytes;
	u32 after_frame_pointer;
	u32 is_urgent;
};

enum { USED_FP = 1, USED_BASE = 2 };

/* What a walk has read: see trails.h. */
struct trail {
	u64 check;
	u64 id;
	u16 tag;
	u16 length;
	u16 top;       /* the highest of the places */
	u16 registers; /* USED_FP and USED_BASE */
	u16 places[TRAIL_WORDS];
};

struct walk_start {
	u64 key;
	u64 floor; /* a trail's places count words from here */
	u64 fp;
	u64 base;
	u64 read_from;
	u64 read_words;
};

/* The state of a walk by hops, or of learning them. Places count words from `base`. */
struct hopping {
	u64 base;
	u64 last; /* the place of the root frame */
	u64 at;
	u64 read;
	u64 hash;
	u32 first_frame;
	u32 in_call;
	u16 places[FRAME_SLOTS];
};

/* The state of a pass over a kernel stack. */
struct frame_scan {
	u64 address;
	u64 found;
	u64 in_loopback;
	u64 sought;
};

/* The state of a pass over an accept queue. */
struct queue_walk {
	u64 listener_sock;
	u64 id;
	u64 owner;
	u64 node;
	u64 now;
	u64 is_last;
};

/* The state of dividing a wait: see shares.h. */
struct division {
	u64 history;   /* of the lock, or zero */
	u64 cpu;       /* the key of that history */
	u64 throttled; /* of the runnable part */
	u64 unplaced;  /* what is left of that */
	u64 from;
	u64 cursor;
	u64 count;
	u64 longest;
	u64 main;
	struct key part;
	struct history copy;
	struct {
		u64 ns;
		u64 who;
	} shares[HISTORY_TURNS + 1];
};

/* The state of a walk from a file to the root. */
struct path_walk {
	u64 dentry;
	u64 mount;
	/* Of a path that the program gave, which leads on from there. */
	u64 text_hash;
	u64 folder_hash;
	u64 folder_bytes;
};

/* The state of a pass over the files that a thread polls. */
struct poll_scan {
	u64 table;
	u64 files;
	u64 last;
	u64 ready;
	u64 remote; /* a connection that this process has made */
	u64 opaque; /* a file whose readiness the probes cannot tell */
	u64 opaque_files;
	u64 last_sends;
};

/* The state of a search for the running thread in its runtime's list. */
struct thread_search {
	u64 thread_pointer;
	u64 sp;
	u64 list; /* the interpreter, or the array */
	u64 next;
	u64 found;
};

struct python_walk {
	u64 frame;
	u64 cframe;
	u64 hash;
	u32 count;
	u32 end;
	u64 words[16];
};

/* The top of a frame of HotSpot's interpreter. */
struct interpreted_frame {
	u64 method;
	u64 last_sp;
	u64 callers_sp;
	u64 callers_fp; /* the frame pointer leads here */
	u64 return_address;
};

struct scratch {
	struct walk walk;
	struct hollow hollow;
	struct walk_start start;
	struct trail trail;
	u64 raw_registers[RAW_REGISTERS];
	u64 block[BLOCK_BYTES / 8];
	u64 claimed;
	u32 index;
	u32 has_resumer;
	struct thread found;
	struct waits_record waits;
	struct single_wait_record single;
	struct waker_record waker;
	struct listener_record listener;
	struct accept_record accept;
	struct queue_walk queue_walk;
	struct division division;
	struct poll_scan polls;
	struct path_walk path;

	struct runtime runtime; /* see find_runtime */
	struct thread_search search;
	struct python_walk python;
	struct code_record code;
	struct interpreted_frame interpreted;

	struct object_record object;
	/* A name may begin at the last byte of PATH_BYTES. */
	u64 object_text[(PATH_BYTES + FILE_NAME_LIMIT) / 8];

	struct cause_record cause;
	u8 query[QUERY_BYTES];

	struct hopping hopping;
	u64 kernel_words[KERNEL_WORDS];
	struct frame_scan scan;
	struct kernel_stack_record kernel;
	u64 kernel_frames[MAX_KERNEL_FRAMES + 2 * MAX_HIDDEN_CALLS];

	/* A copy is sent from `copy` on, a finished stack from `user` on. */
	struct copy_record copy;
	struct user_stack_record user;
	u64 user_words[STACK_WORDS + MAX_COPY_PAGES * PAGE_BYTES / 8];
};

/* One for each CPU, shared by the probes that run with interrupts off; one for the
 * sweep; and for lockwait, accept-latency and --overhead the spare ones. A per-CPU map would not allow
 * values of this size. */
DEFINE_MAP(scratches, MAP_ARRAY, 0, 1, u32, struct scratch);

INLINE struct scratch *scratch_at(u32 index)
{
	struct scratch *s = map_lookup(&scratches, &index);

	if (s)
		s->index = index;
	return s;
}

INLINE struct scratch *cpu_scratch(void)
{
	return scratch_at(current_cpu());
}

INLINE struct scratch *sweep_scratch(void)
{
	return scratch_at(config.cpus);
}

/* For a probe that others can interrupt. Null if those have taken all. */
INLINE struct scratch *claim_scratch(void)
{
#pragma unroll
	for (int spare = 0; spare < SPARE_SCRATCHES; spare++) {
		struct scratch *s = scratch_at(config.cpus + 1 + current_cpu() * SPARE_SCRATCHES + spare);

		if (s && !__sync_lock_test_and_set(&s->claimed, 1))
			return s;
	}
	return NULL;
}

INLINE void release_scratch(struct scratch *s)
{
	BARRIER();
	s->claimed = 0;
}

/* Of the frames that follow `user`. */
INLINE u64 frame_bytes(struct scratch *s)
{
	return (s->user.python_count * PYTHON_FRAME_WORDS + s->user.frame_count * s->user.frame_words) * 8ULL;
}

/* The words of the native frame at `depth`. */
INLINE u64 *frame_at(struct scratch *s, u64 depth)
{
	u64 at = s->user.python_count * PYTHON_FRAME_WORDS + depth * s->user.frame_words;

	PIN(at);
	if (at >= STACK_WORDS)
		return NULL;
	/* Or clang adds it to the pointer before the check. */
	PIN(at);
	return &s->user_words[at];
}

INLINE void drop_trail(struct scratch *s)
{
	s->trail.length = TRAIL_WORDS + 1;
}

INLINE void extend_trail(struct scratch *s, u64 address, u64 word)
{
	u64 place = (address - s->start.floor) / 8, length = s->trail.length;

	PIN(length);
	if (length >= TRAIL_WORDS || place != (u16)place) {
		drop_trail(s);
		return;
	}
	s->trail.places[length] = place;
	s->trail.length = length + 1;
	s->trail.check = mix(s->trail.check, word);
	if (place > s->trail.top)
		s->trail.top = place;
}

/* Reads the user stack in aligned blocks, which is several times faster than by word. */
INLINE bool read_stack(struct scratch *s, u64 address, u64 *word)
{
	u64 block = address & ~(u64)(BLOCK_BYTES - 1);

	if (address % 8 || !block)
		return false;
	if (block != s->walk.block_address) {
		s->walk.block_address = 0;
		if (read_user(s->block, BLOCK_BYTES, block))
			return false;
		s->walk.block_address = block;
	}
	*word = s->block[address % BLOCK_BYTES / 8];
	extend_trail(s, address, *word);
	return true;
}

INLINE bool load_register(struct scratch *s, struct saved_register *saved)
{
	if (saved->holds == REGISTER_AT_START) {
		s->trail.registers |= saved == &s->walk.fp ? USED_FP : USED_BASE;
		return true;
	}
	if (saved->holds == REGISTER_ADDRESS && read_stack(s, saved->word, &saved->word))
		saved->holds = REGISTER_VALUE;
	return saved->holds == REGISTER_VALUE;
}
