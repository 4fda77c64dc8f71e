/* --blame for accept latency. Each stretch of a thread is charged with the time that connections
 * waited meanwhile, at each listener of its process. User space keeps the charges of the threads
 * that accept, and divides the measured latency by them. */
#pragma once
#include "queues/listeners.h"

#define MAX_POSTS 32

/* A listener that a process holds. */
struct post {
	u64 queue;
	u64 id;
	u64 since; /* in ticks */
	u64 waited_before;
	u64 accepts_here;
};

struct posts {
	u64 exec_id;
	u64 count;
	struct post list[MAX_POSTS];
};

/* For each post, how much waiting a thread has been charged with. */
struct charges {
	struct charged {
		u64 id;
		u64 waited;
	} list[MAX_POSTS];
};

/* By the address of the signal_struct, and of the task_struct. */
DEFINE_MAP(posts, MAP_HASH, F_NO_PREALLOC, MAX_PROCESSES, u64, struct posts);
DEFINE_MAP(charges, MAP_HASH, F_NO_PREALLOC, MAX_THREADS, u64, struct charges);

const volatile union {
	struct posts posts;
	struct charges charges;
} BLANK = { .posts.exec_id = 0 };

INLINE struct posts *posts_of(struct task_struct *task)
{
	struct posts *found = watches(WATCH_ACCEPTORS) ? lookup_by_address(&posts, task->signal) : NULL;

	return found && found->exec_id == task->self_exec_id ? found : NULL;
}

INLINE void inherit_posts(struct task_struct *parent, struct task_struct *child)
{
	struct posts *inherited = posts_of(parent);
	void *process = child->signal;

	delete_by_address(&posts, process);
	if (inherited)
		map_update(&posts, &process, inherited, UPDATE_ANY);
}

struct vacancy {
	struct posts *posts;
	u64 id;
	u64 place;
};

/* Stops at the listener's own post. On the way it notes one that can be given up. */
static long find_place(u64 index, struct vacancy *search)
{
	u64 at = index % MAX_POSTS;
	struct post *post = &search->posts->list[at];

	if (post->id == search->id) {
		search->place = at;
		return LOOP_STOP;
	}
	if (search->place >= MAX_POSTS && (!post->accepts_here || !live_listener(post->queue)))
		search->place = at;
	return LOOP_GO_ON;
}

GLOBAL long take_post(u64 process, u64 exec_id, u64 queue, u64 id, u64 accepts_here)
{
	struct listener *listener = listener_with_id(queue, id);
	struct posts *own = map_lookup(&posts, &process);

	if (!own || own->exec_id != exec_id) {
		map_update(&posts, &process, (void *)&BLANK, UPDATE_ANY);
		own = map_lookup(&posts, &process);
	}
	if (!own || !listener)
		return 0;
	own->exec_id = exec_id;

	struct vacancy search = { own, id, own->count };

	loop(own->count, find_place, &search, 0);

	u64 at = search.place, now = monotonic_ns();

	PIN(at);
	if (at >= MAX_POSTS)
		return 0;

	struct post *post = &own->list[at];

	if (post->id != id)
		*post = (struct post){ queue, id, ticks(now), waited(listener, now), false };
	post->accepts_here |= accepts_here;
	if (at >= own->count)
		own->count = at + 1;
	return 0;
}

INLINE void hold_listener(struct task_struct *task, u64 queue, u64 id, bool accepts_here)
{
	if (watches(WATCH_ACCEPTORS))
		take_post(as_number(task->signal), task->self_exec_id, queue, id, accepts_here);
}

struct round {
	struct scratch *s;
	struct posts *posts;
	struct charges *charges;
	u64 since;
	u64 now;
};

INLINE u64 in_ns(u64 waiting)
{
	return waiting >> LENGTH_BITS << TICK_SHIFT;
}

static long charge_post(u64 index, struct round *round)
{
	struct post *post = &round->posts->list[index % MAX_POSTS];
	struct charged *charged = &round->charges->list[index % MAX_POSTS];
	struct listener *listener = listener_with_id(post->queue, post->id);

	if (!listener)
		return LOOP_GO_ON;

	u64 total = waited(listener, round->now);

	if (charged->id != post->id) {
		struct key from = { .thread = round->s->waits.key.thread, .state = STATE_CHARGE_FROM, .cause = post->id };

		*charged = (struct charged){ post->id, round->since <= post->since ? post->waited_before : total };
		from.kernel_stack = (s64)charged->waited > 0 ? in_ns(charged->waited) : 0;
		add_count(&from, 1);
	}
	if ((s64)(total - charged->waited) > 0) {
		round->s->waits.key.cause = post->id;
		add_count(&round->s->waits.key, in_ns(total - charged->waited));
		charged->waited = total;
	}
	return LOOP_GO_ON;
}

GLOBAL long charge_stretch(struct scratch *s, struct thread *thread, u64 task, u64 process, u64 now)
{
	struct charges *own = map_lookup(&charges, &task);

	if (!own) {
		map_update(&charges, &task, (void *)&BLANK, UPDATE_NOEXIST);
		own = map_lookup(&charges, &task);
	}

	struct round round = { s, map_lookup(&posts, &process), own, 0, now };

	if (!s || !thread || !round.posts || !own)
		return 0;
	round.since = ticks(thread->since);
	s->waits.key = thread->key;
	s->waits.key.state = STATE_CHARGE_WAITING;
	if (thread->key.state == STATE_ON_CPU)
		s->waits.key = (struct key){ .thread = thread->key.thread, .state = STATE_CHARGE_RUNNING };
	loop(round.posts->count, charge_post, &round, 0);
	return 0;
}

/* As a stretch of the thread ends. */
INLINE void charge(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now)
{
	if (posts_of(task))
		charge_stretch(s, thread, as_number(task), as_number(task->signal), now);
}

struct weighing {
	struct posts *posts;
	struct key *key; /* null only to ask */
	u64 queued;
};

static long weigh_post(u64 index, struct weighing *weighing)
{
	struct post *post = &weighing->posts->list[index % MAX_POSTS];
	struct listener *listener = listener_with_id(post->queue, post->id);
	u64 length = listener ? listener->waiting & LENGTH_MASK : 0;

	weighing->queued |= length;
	if (length && weighing->key) {
		weighing->key->cause = post->id;
		add_count(weighing->key, length);
	}
	return LOOP_GO_ON;
}

/* Counts a sample once for each connection that waits, and says whether any does. */
INLINE bool weigh_sample(struct task_struct *task, struct key *key)
{
	struct weighing weighing = { posts_of(task), key, 0 };

	if (weighing.posts)
		loop(weighing.posts->count, weigh_post, &weighing, 0);
	return weighing.queued;
}
