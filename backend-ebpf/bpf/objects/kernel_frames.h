/* Structs that the kernel keeps on a waiting thread's stack, and nowhere else: the files that it
 * polls, and its page fault. Each is known by pointers that lead back to the thread. */
#pragma once
#include "objects/object_names.h"

#define SEARCHED_WORDS 192
#define MAX_POLLED 32
#define POLL_IN 1
#define RECEIVE_SHUTDOWN 1

BEGIN_KERNEL_TYPES

struct wait_queue_entry {
	void *private;
};

struct poll_table_entry {
	struct file *filp;
	unsigned int key;
	struct wait_queue_entry wait;
	struct wait_queue_head *wait_address; /* the last */
};

struct poll_table_page {
	struct poll_table_entry *entry;
	struct poll_table_entry entries[1];
};

struct poll_wqueues {
	struct poll_table_page *table;
	struct task_struct *polling_task;
	int triggered;
	int inline_index;
	struct poll_table_entry inline_entries[1];
};

struct eventpoll {
	struct list_head rdllist;
};

struct epitem {
	struct list_head rdllink;
	struct {
	} ffd; /* begins with the file */
};

struct pipe_inode_info {
	unsigned int head;
	unsigned int tail;
	unsigned int writers;
};

struct vm_area_struct {
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

END_KERNEL_TYPES

#define POLL_ENTRY_BYTES (OFFSET(poll_table_entry, wait_address) + 8)
/* In struct vm_fault, the page's address and then the exact one come this many words after the area. */
#define FAULT_PAGE_WORD 3

static long find_poll_table(u64 index, struct scratch **context)
{
	struct scratch *s = *context;

	if (s->kernel_words[index % KERNEL_WORDS] != s->scan.sought)
		return LOOP_GO_ON;

	u64 table = s->scan.address + (u32)index * 8 - OFFSET(poll_wqueues, polling_task);

	if (WORD_OF(table + OFFSET(poll_wqueues, inline_entries), poll_table_entry, wait.private) != table)
		return LOOP_GO_ON;
	s->scan.found = table;
	return LOOP_STOP;
}

/* The address of the poll_wqueues of `task`, a little above `sp`. Zero if it polls no file. */
GLOBAL u64 poll_table_of(struct scratch *s, u64 task, u64 sp, u64 top)
{
	struct scratch *context = s;
	u64 bytes = top - sp < SEARCHED_WORDS * 8 ? top - sp : SEARCHED_WORDS * 8;

	PIN(bytes);
	if (!s || bytes > SEARCHED_WORDS * 8 || read_kernel(s->kernel_words, bytes, (void *)sp))
		return 0;
	s->scan = (struct frame_scan){ .address = sp, .sought = task };
	loop(bytes / 8, find_poll_table, &context, 0);
	return s->scan.found;
}

/* Zero after the last. The first few lie in the table itself. */
INLINE u64 poll_entry(u64 table, u32 index)
{
	u32 inside = WORD_OF(table, poll_wqueues, inline_index);

	if (index < inside)
		return table + OFFSET(poll_wqueues, inline_entries) + index * POLL_ENTRY_BYTES;

	u64 page = WORD_OF(table, poll_wqueues, table);
	u64 entry = page + OFFSET(poll_table_page, entries) + (index - inside) * POLL_ENTRY_BYTES;

	return page && entry < WORD_OF(page, poll_table_page, entry) ? entry : 0;
}

INLINE bool has_input(u64 sock)
{
	return (u32)WORD_OF(sock, sock, sk_receive_queue.qlen) || (u32)WORD_OF(sock, sock, sk_ack_backlog) ||
	       WORD_OF(sock, sock, sk_shutdown) & RECEIVE_SHUTDOWN;
}

INLINE bool is_remote(u64 sock)
{
	bool is_connected = family_of(sock) == AF_UNIX ? WORD_OF(WORD_OF(sock, unix_sock, peer), unix_sock, addr) :
							 (u16)WORD_OF(sock, sock, __sk_common.skc_dport);

	return is_connected && !is_accepted(sock);
}

static long weigh_polled(u32 index, struct scratch **context)
{
	struct poll_scan *scan = &(*context)->polls;
	u64 entry = poll_entry(scan->table, index), file = WORD_OF(entry, poll_table_entry, filp);

	/* A pipe may be there twice. */
	if (!file || file == scan->last)
		return file ? LOOP_GO_ON : LOOP_STOP;

	u32 type = type_of_file(file);
	u64 pipe = WORD_OF(file, file, private_data);

	scan->files++;
	scan->last = file;
	scan->last_sends = !(WORD_OF(entry, poll_table_entry, key) & POLL_IN);
	if (type == FILE_TYPE_SOCKET && !scan->remote && is_remote(sock_of_file(file)))
		scan->remote = file;
	if (scan->last_sends || (type != FILE_TYPE_SOCKET && type != FILE_TYPE_PIPE)) {
		scan->opaque = file;
		scan->opaque_files++;
	} else if (type == FILE_TYPE_SOCKET ? has_input(sock_of_file(file)) :
		   (u32)WORD_OF(pipe, pipe_inode_info, head) != (u32)WORD_OF(pipe, pipe_inode_info, tail) ||
			   !(u32)WORD_OF(pipe, pipe_inode_info, writers)) {
		scan->ready = file;
	}
	return scan->ready ? LOOP_STOP : LOOP_GO_ON;
}

/* The file that has ended a poll. While none has, it is the only one, or else a connection whose reply may be due. */
GLOBAL u64 polled_file(struct scratch *s, u64 table)
{
	struct scratch *context = s;

	if (!s)
		return 0;
	s->polls = (struct poll_scan){ .table = table };
	loop(MAX_POLLED, weigh_polled, &context, 0);
	if (s->polls.ready || s->polls.files == 1)
		return s->polls.last;
	s->polls.last_sends = false;
	if (!(u32)WORD_OF(table, poll_wqueues, triggered))
		return s->polls.remote;
	return s->polls.opaque_files == 1 ? s->polls.opaque : 0;
}

/* The first file that an epoll file has ready, or zero. */
INLINE u64 epolled_file(u64 epoll)
{
	u64 list = WORD_OF(epoll, file, private_data) + OFFSET(eventpoll, rdllist), first = kernel_word(list);

	return first && first != list ? kernel_word(first - OFFSET(epitem, rdllink) + OFFSET(epitem, ffd)) : 0;
}

static long find_fault(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	u64 *words = &s->kernel_words[(SEARCHED_WORDS - FAULT_PAGE_WORD - 2 - index) % (KERNEL_WORDS / 2)];
	u64 page = words[FAULT_PAGE_WORD];

	if (!page || page != (words[FAULT_PAGE_WORD + 1] & -PAGE_BYTES) || WORD_OF(words[0], vm_area_struct, vm_mm) != s->scan.sought)
		return LOOP_GO_ON;
	s->scan.found = WORD_OF(words[0], vm_area_struct, vm_file);
	return LOOP_STOP;
}

/* The file of the page that a thread with the memory `mm` has faulted on, or zero. */
GLOBAL u64 faulted_file(struct scratch *s, u64 mm, u64 top)
{
	struct scratch *context = s;

	if (!s || read_kernel(s->kernel_words, SEARCHED_WORDS * 8, (void *)(top - SEARCHED_WORDS * 8)))
		return 0;
	s->scan = (struct frame_scan){ .sought = mm };
	loop(SEARCHED_WORDS - FAULT_PAGE_WORD - 1, find_fault, &context, 0);
	return s->scan.found;
}
