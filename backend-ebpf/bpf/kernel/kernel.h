/* The few kernel types that the probes read. Only names matter: the loader finds
 * each field's place in the running kernel's BTF. */
#pragma once
#include "kernel/helpers.h"

#define TASK_RUNNING 0x0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

#define JOBCTL_STOP_PENDING (1 << 17)
#define JOBCTL_TRAP_STOP (1 << 19)
#define JOBCTL_TRAP_FREEZE (1 << 23)

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

#define PAGE_BYTES 4096

BEGIN_KERNEL_TYPES

struct pid_namespace;

struct list_head {
	struct list_head *next;
};

typedef struct {
	long counter;
} atomic_long_t;

struct mutex {
	atomic_long_t owner;
};

struct rw_semaphore {
	atomic_long_t owner;
};

struct rt_mutex_base {
	struct task_struct *owner;
};

/* Of these, only the places are used. */
typedef struct spinlock {} spinlock_t;
typedef struct raw_spinlock {} raw_spinlock_t;

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	u32 i_generation;
	struct super_block *i_sb;
	s64 i_size;
	struct address_space *i_mapping;
	struct rw_semaphore i_rwsem;
};

struct address_space {
	struct inode *host;
};

struct qstr {
	u64 hash_len;
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
};

struct super_block {
	u32 s_dev;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct fs_struct {
	struct path root;
	struct path pwd;
};

struct file {
	unsigned int f_mode;
	struct inode *f_inode;
	struct path f_path;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	struct uprobes_state uprobes_state;
	unsigned long exec_vm;
	unsigned long start_code;
	unsigned long start_stack;
	unsigned long arg_start;
	unsigned long arg_end;
	struct file *exe_file;
	struct task_struct *owner;
	struct rw_semaphore mmap_lock;
	spinlock_t page_table_lock;
};

struct sighand_struct {
	spinlock_t siglock;
};

struct rq {
	raw_spinlock_t __lock;
	union {
		struct task_struct *curr;
		struct task_struct *donor;
	};
	struct task_struct *idle;
	struct task_struct *stop;
	u64 clock;
	u64 clock_pelt;
	unsigned long lost_idle_time;
};

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	u64 throttled_clock_pelt;
	u64 throttled_clock_pelt_time;
	u64 throttled_clock_self;
	u64 throttled_clock_self_time;
};

struct thread_info {
	u32 cpu;
};

struct rt_mutex_waiter {
	struct rt_mutex_base *lock;
};

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned int depth;
	struct return_instance *return_instances;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct kernfs_node {
	u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

typedef struct {
	unsigned long sig[1];
} sigset_t;

struct sigpending {
	sigset_t signal;
};

struct signal_struct {
	struct sigpending shared_pending;
	int nr_threads;
};

struct sched_entity {
	unsigned char sched_delayed;
	u64 sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};

struct sched_info {
	u64 run_delay;
	u64 last_queued;
};

struct cpu_context {
	unsigned long sp;
};

/* The first two are x86-64's, and the others arm64's. */
struct thread_struct {
	unsigned long sp;
	unsigned long fsbase;
	struct cpu_context cpu_context;
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	unsigned int flags;
	void *stack;
	int on_cpu;
	int on_rq;
	int exit_state;
	int pid;
	int tgid;
	unsigned int in_iowait : 1;
	unsigned int frozen : 1;
	unsigned long jobctl;
	unsigned long nvcsw;
	unsigned long nivcsw;
	u64 self_exec_id;
	u64 start_time;
	char comm[NAME_BYTES];
	struct sched_entity se;
	struct sched_info sched_info;
	struct thread_struct thread;
	struct mm_struct *mm;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct sigpending pending;
	sigset_t blocked;
	struct files_struct *files;
	struct fs_struct *fs;
	int *clear_child_tid;
	struct css_set *cgroups;
	struct sighand_struct *sighand;
	struct uprobe_task *utask;
	struct rt_mutex_waiter *pi_blocked_on;
	struct mutex *blocked_on;
	unsigned long blocker;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	struct file *file;
	u32 fd;
};

END_KERNEL_TYPES

#define TYPE_HAS(type, field) HAS_FIELD(((struct type *)0)->field)
/* For structs whose address is only a number, which the verifier will not follow. */
#define WORD_OF(address, type, field) kernel_word((u64)(address) + OFFSET(type, field))

/* Zero if it cannot be read. */
INLINE u64 kernel_word(u64 address)
{
	u64 word;

	read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

INLINE u64 user_word(u64 address)
{
	u64 word;

	read_user(&word, sizeof(word), address);
	return word;
}

/* Passing a pointer through memory turns it into a number. */
INLINE u64 as_number(void *pointer)
{
	u64 number;

	read_kernel(&number, sizeof(number), &pointer);
	return number;
}

/* Kernel threads, and threads that are between two programs or past their exit, have
 * no user stack. An exec fills in start_code just before it sets the new registers. */
INLINE bool has_user_stack(struct task_struct *task)
{
	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) && task->mm && FOLLOW(task->mm, start_code);
}

INLINE bool has_return_probe(struct task_struct *task)
{
	return HAS_FIELD(task->utask) && FOLLOW(task->utask, depth);
}

INLINE struct inode *program_inode(struct task_struct *task)
{
	struct file *file = FOLLOW(task->mm, exe_file);

	return FOLLOW(file, f_inode);
}

/* Names a file whether or not its inode stays in memory. */
INLINE u64 file_number(u32 device, u64 number, u32 generation)
{
	return mix(mix(0, number), (u64)device << 32 | generation);
}

/* The address of the task's file `fd`, or zero. */
INLINE u64 open_file(struct task_struct *task, u32 fd)
{
	struct fdtable *table = FOLLOW(task->files, fdt);

	return fd < FOLLOW(table, max_fds) ? kernel_word((u64)FOLLOW(table, fd) + fd * 8ULL) : 0;
}

INLINE u64 name_word(struct task_struct *task, int index)
{
	return ((u64 *)task->comm)[index];
}

INLINE u64 cgroup_id(struct task_struct *task)
{
	return task->cgroups->dfl_cgrp->kn->id;
}

/* States are bit sets: killable, freezable and idle waits add flags to the basic ones. */
INLINE enum state sleep_state(struct task_struct *task, u32 bits)
{
	if (bits & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN))
		return STATE_STOPPED;
	/* The cgroup freezer. A parent in vfork has `frozen` set as well, with no trap. */
	if (task->jobctl & JOBCTL_TRAP_FREEZE && HAS_FIELD(task->frozen) && READ_BITS(task, frozen))
		return STATE_STOPPED;
	if (READ_BITS(task, in_iowait))
		return STATE_IO;
	if (bits & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT) && !(bits & TASK_NOLOAD))
		return STATE_BLOCKED;
	return STATE_SLEEP;
}

/* The thread's flag for this would be simpler, but its bit differs between kernels. */
INLINE bool has_signal(struct task_struct *task)
{
	u64 pending = task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0];

	return pending & ~task->blocked.sig[0] || task->jobctl & (JOBCTL_STOP_PENDING | JOBCTL_TRAP_STOP | JOBCTL_TRAP_FREEZE);
}

/* What some other thread is doing right now. */
INLINE enum state observed_state(struct task_struct *task)
{
	u32 bits = task->__state;

	if (READ_BITS(task, on_cpu))
		return STATE_ON_CPU;
	if (bits == TASK_RUNNING || bits == TASK_WAKING)
		return STATE_RUNNABLE;
	/* Since 6.12 a sleeping thread may linger on the run queue. Under proxy execution a mutex's waiter stays there. */
	bool lingers = (HAS_FIELD(task->se.sched_delayed) && READ_BITS(task, se.sched_delayed)) ||
		       (HAS_FIELD(task->blocked_on) && task->blocked_on);

	if (READ_BITS(task, on_rq) && !lingers)
		return STATE_RUNNABLE;
	return sleep_state(task, bits);
}
