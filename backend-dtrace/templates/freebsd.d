{# All that the scripts for FreeBSD 13, 14 and 15 do not share with those for Linux. #}
{% set halves = [""] %}
{% set has_message = true %}
{% set keeps_woken_message = true %}
{% set off_cpu = "sched:::off-cpu" %}
{% set wakeup = "sched:::wakeup" %}
{% set thread_exit = "proc:::lwp-exit" %}
{% set is_exiting = "" %}
{% set task = "struct thread" %}
{% set child_pid = "((struct proc *)arg0)->p_pid" %}
{% set signal_sent = "proc:::signal-send" %}
{% set signal = "(int)arg2" %}
{% set signalled_pid = "((struct proc *)arg1)->p_pid" %}
{% set woken_pid = "this->task->td_proc->p_pid" %}
{% set woken_tid = "this->task->td_tid" %}
{% set woken_name = "stringof(this->task->td_proc->p_comm)" %}
{% set lock_calls = ["_umtx_op", "semop", "flock", "fcntl", "kevent", "poll"] %}
{% set kernel_lock_probes = ["lockstat:::adaptive-block", "lockstat:::rw-block", "lockstat:::sx-block",
	"lockstat:::lockmgr-block", "lockstat:::adaptive-spin", "lockstat:::rw-spin", "lockstat:::sx-spin",
	"lockstat:::spin-spin", "lockstat:::thread-spin"] %}
{% set accepted = ["fbt::soaccept:entry"] %}

{% set user_stack = "ustack()" %}
{# A sleeper whose process is stopped is woken, and yet stays off the CPU. #}
{% set was_woken = "woken_at[tid] && woken_from[tid] != STOPPED" %}
{% set may_print = "" %}

{# A leaf without a frame has its return address at the top of the stack. #}
{% macro take_stacks() %}
{% if reads_memory %}
{{ open_memory("curthread") }}
{{ peek("this->table ? curthread->td_frame->tf_rsp : 0") }}
	this->top = this->word >> 47 ? 0 : this->word;
{% elif live %}
	this->top = 0;
{% endif %}
{% endmacro %}

{% macro options() %}
{% if live %}
#pragma D option temporal
{% else %}
/* With room for fewer processes than are traced, dtrace reads their symbols again and falls behind. */
#pragma D option pgmax=1024
{% endif %}
#pragma D option aggrate=20hz
#pragma D option dynvarsize=32m
{% if queues %}
/* FreeBSD 13 has no solisten_enqueue. */
#pragma D option zdefs
#pragma D depends_on provider fbt
{% endif %}
{% endmacro %}

{% macro definitions() %}
/* A walk of a user stack can fault, which ends its clause. The next clause then keeps the leaf alone. */
this int faulted;
{% if live %}
int image[pid_t];		/* changes whenever the process's code does */
struct proc *tracer;
uint64_t serial;
this uint64_t top, object;
{% endif %}
{% if reads_memory %}
{{ memory_definitions() -}}
{% endif %}
inline string process_name = execname;
inline string thread_name = stringof(curthread->td_name);
inline int is_idle = (curthread->td_flags & 0x20) != 0;		/* TDF_IDLETD */
{% if switches %}
inline int has_run = curthread->td_runtime != 0;
inline int is_last_thread = curthread->td_proc->p_numthreads == 1;
{% endif %}
{% endmacro %}

{% macro state_of(td) %}
	    !{{ td }}->td_inhibitors ? RUNNABLE :
	    ({{ td }}->td_inhibitors & 0x1) ? STOPPED :		/* TDI_SUSPENDED */
	    ({{ td }}->td_inhibitors & 0x8) ? BLOCKED :		/* TDI_LOCK */
	    ({{ td }}->td_flags & 0x8) ? SLEEP :		/* TDF_SINTR */
	    ({{ td }}->td_proc->p_flag & 0x4) ? SLEEP : BLOCKED;	/* P_KPROC */
{%- endmacro %}

{% macro own_state() %}
{{ state_of("curthread") }}
{%- endmacro %}

{% macro message_of(td) %}
	    ({{ td }}->td_inhibitors & 0x8) && {{ td }}->td_lockname != NULL ? stringof({{ td }}->td_lockname) :
	    ({{ td }}->td_inhibitors & 0x2) && {{ td }}->td_wmesg != NULL ? stringof({{ td }}->td_wmesg) : "";
{%- endmacro %}

{% macro user_locks() %}
syscall::_umtx_op:entry
/traced/
{
	/* The upper bits say how wide the caller's words are. */
	this->operation = arg1 & 0x3fffffff;
	self->lock =
	    this->operation == 5 || this->operation == 17 ? MUTEX :
	    this->operation == 12 ? READ_LOCK :
	    this->operation == 13 ? WRITE_LOCK :
	    this->operation == 19 || this->operation == 23 ? SEMAPHORE :
	    this->operation == 8 ? CONDVAR :
	    this->operation == 2 || this->operation == 11 || this->operation == 15 ? WORD : 0;
	self->address = arg0;
}

syscall::fcntl:entry
/arg1 == 13 && traced/	/* F_SETLKW */
{
	self->lock = FCNTL;
}
{% endmacro %}

{% macro kernel_locks() %}
/*
 * lockstat times a wait for a kernel lock once it is over. So a sleep that may be for one matters
 * only if it is still going on at the end.
 */
sched:::on-cpu
/self->noted && self->kind == BLOCKED/
{
{{ forget_wait() }}
}

{{ kernel_lock_probes | join(",\n") }}
{
	this->now = timestamp;
	this->epoch = epoch;
	/* A wait from before the trace is counted as its thread first runs. */
	this->ends = arg1 > 0 && traced && !self->since && arg1 <= this->now - opened;
}

{{ kernel_lock_probes | join(",\n") }}
/this->ends/
{
	self->since = this->now - arg1;
	self->kind = LOCKSTAT;
	self->message = strjoin(strjoin(probename, " "), stringof(((struct lock_object *)arg0)->lo_name));
	this->ready = this->now;
}

lockstat:::rw-block, lockstat:::sx-block, lockstat:::lockmgr-block,
lockstat:::rw-spin, lockstat:::sx-spin
/this->ends/
{
	self->object = arg2 ? READ_LOCK : WRITE_LOCK;
}
{% endmacro %}

{% macro queue_hooks() %}
/* Which of the two makes a connection ready depends on the version and on the protocol. */
fbt::solisten_enqueue:entry
{
	this->connection = (int)arg1 ? arg0 : 0;
}

fbt::soisconnected:entry
{
	/* SQ_INCOMP */
	this->connection = ((struct socket *)arg0)->so_qstate == 0x800 ? arg0 : 0;
}

fbt::solisten_enqueue:entry, fbt::soisconnected:entry
/this->connection/
{
	this->listener = (uintptr_t)((struct socket *)arg0)->so_listen;
}

fbt::solisten_dequeue:entry
{
	self->listener = arg0;
}

/* soabort may be inlined, but not the function of the protocol that it calls. */
fbt::soaccept:entry, fbt::soabort:entry, fbt::uipc_abort:entry, fbt::tcp_usr_abort:entry
{
	this->connection = arg0;
}
{% endmacro %}
{% set arrived = ["fbt::solisten_enqueue:entry", "fbt::soisconnected:entry"] %}
{% set aborted = ["fbt::soabort:entry", "fbt::uipc_abort:entry", "fbt::tcp_usr_abort:entry"] %}
{% set listener_type = "struct socket" %}
{% set family = "this->socket->so_proto->pr_domain->dom_family" %}
{% set inet6 = 28 %}
{% set depth = "this->socket->sol_qlen" %}
{% set backlog = "this->socket->sol_qlimit" %}
{% set port = "((struct inpcb *)this->socket->so_pcb)->inp_inc.inc_ie.ie_lport" %}
{% set address6 = "&((struct inpcb *)this->socket->so_pcb)->inp_inc.inc_ie.ie_dependladdr.id6_addr" %}
{# It is the last word of the same union, under a name that differs between versions. #}
{% set address4 = "(in_addr_t *)((uintptr_t)" ~ address6 ~ " + 12)" %}

{% macro unix_path() %}
	this->unix = ((struct unpcb *)this->socket->so_pcb)->unp_addr;
	this->address = substr(stringof(this->unix->sun_path), 0, this->unix->sun_len - 2);
{%- endmacro %}
