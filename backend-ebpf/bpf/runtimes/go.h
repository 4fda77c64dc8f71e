/* Go. A thread has a system stack beside that of its goroutine, and a walk can lead from either to the other.
 * So a copy comes with the other stack, and with what the runtime's structs say about both. Those are recognised
 * by how they point to each other, which works from a process's first sample on, in any version.
 * support/runtimes/src/go/stacks.rs has the twin, for threads that user space reads. */
#pragma once
#include "kernel/arch.h"

/* Offsets in a goroutine's struct. A thread's struct begins with a pointer to that of its system stack. */
enum { G_STACK_LOW = 0, G_STACK_HIGH = 8, G_THREAD = 48, G_SAVED_SP = 56, G_SAVED_PC = 64, G_SAVED_SELF = 72 };
/* Of a thread's goroutine and of a goroutine's saved link register. Before Go 1.25 both are a word larger. */
enum { M_GOROUTINE = 184, G_SAVED_LINK = 88 };

/* The struct of the thread that `g` belongs to, or zero if `g` is no goroutine. */
INLINE u64 go_thread_of(u64 g)
{
	u64 thread = g ? user_word(g + G_THREAD) : 0, system = thread ? user_word(thread) : 0;

	return system && user_word(system + G_THREAD) == thread ? thread : 0;
}

INLINE void note_goroutine(struct go_stacks *go, u64 thread, u64 shift)
{
	u64 g = user_word(thread + M_GOROUTINE + shift);

	if (!g || user_word(g + G_THREAD) != thread)
		return;
	go->goroutine = g;
	go->low = user_word(g + G_STACK_LOW);
	go->high = user_word(g + G_STACK_HIGH);
	go->saved_sp = user_word(g + G_SAVED_SP);
	go->saved_pc = user_word(g + G_SAVED_PC);
	go->saved_link = user_word(g + G_SAVED_LINK + shift);
}

/* Fills in `copy.go` if the running thread is Go's, and then corrects `walk.stack_top` to that of the system stack. */
GLOBAL long find_go_stacks(struct scratch *s)
{
	if (!s)
		return 0;

	u64 pointer = s->copy.thread_pointer;
	u64 thread = go_thread_of(user_word(pointer + ARCH_GO_SLOT)) ?:
			     go_thread_of(kernel_word(s->walk.registers + ARCH_GO_REGISTER * 8));

	if (!thread)
		return 0;

	u64 system = user_word(thread);

	s->copy.go.system_sp = user_word(system + G_SAVED_SP);
	s->walk.system_low = user_word(system + G_STACK_LOW);
	note_goroutine(&s->copy.go, thread, 0);
	if (!s->copy.go.goroutine)
		note_goroutine(&s->copy.go, thread, 8);
	/* Without a C library, the thread pointer is unused or lies in the thread's struct. */
	if (!pointer || pointer - thread < PAGE_BYTES)
		s->walk.stack_top = user_word(system + G_STACK_HIGH);
	return 0;
}
