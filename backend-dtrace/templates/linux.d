{# All that the scripts for Oracle's DTrace on Linux do not share with those for FreeBSD. #}
{# There trunc() deletes entries that probes are still adding to, so two sets take turns. #}
{% set halves = ["_even", "_odd"] %}
{% set has_message = functions or queues %}
{% set keeps_woken_message = false %}
{% set off_cpu = "rawtp:sched::sched_switch" %}
{% set wakeup = "rawtp:sched::sched_waking" %}
{% set thread_exit = off_cpu %}
{% set is_exiting = " && curthread->__state == TASK_DEAD" %}
{% set task = "struct task_struct" %}
{% set child_pid = "((struct task_struct *)arg0)->tgid" %}
{% set signal_sent = "rawtp:signal::signal_generate" %}
{% set signal = "(int)arg0" %}
{% set signalled_pid = "((struct task_struct *)arg2)->tgid" %}
{% set woken_pid = "this->task->tgid" %}
{% set woken_tid = "this->task->pid" %}
{% set woken_name = "stringof(this->task->group_leader->comm)" %}
{% set lock_calls = ["futex", "sem*op", "flock", "fcntl", "epoll_*wait"] %}
{% set kernel_lock_probes = [] %}
{% set accepted = ["fbt::security_sock_graft:entry"] %}

{% set user_stack = "this->user" %}
{% set was_woken = "woken_at[tid]" %}
{% set may_print = "rounds >= 2 || timestamp - printed_at > 10000000000" %}

{# DTrace would look for names in the thread, which may be gone before its process is. #}
{% macro take_stacks() %}
	this->user = ustack();
	this->user.pid = pid;
{% endmacro %}

{% macro pacing() %}
/* A set of aggregations may be used again once dtrace has been round its loop, and so printed it. */
int rounds;
uint64_t printed_at;

syscall::epoll_*wait:entry
/pid == $pid/
{
	rounds++;
}
{% endmacro %}

{% macro options() %}
#pragma D option pgmax=32
#pragma D option dynvarsize={{ "4m" if has_message else "512k" }}
{% endmacro %}

{% macro definitions() %}
inline string process_name = stringof(curthread->group_leader->comm);
inline string thread_name = execname;
inline int is_idle = pid == 0;
{% if switches %}
inline int has_run = curthread->nvcsw + curthread->nivcsw != 0;
inline int is_last_thread = curthread->signal->live.counter == 0;
inline int TASK_DEAD = 0x80;
{% endif %}
{% endmacro %}

{% macro state_of(task) %}
	    !{{ task }}->__state ? RUNNABLE :
	    ({{ task }}->__state & 0x800c) ? STOPPED :	/* frozen, traced or stopped */
	    {{ task }}->in_iowait ? IO :
	    ({{ task }}->__state & 0x401) ? SLEEP : BLOCKED;	/* idle or interruptible */
{%- endmacro %}

{% macro own_state() %}
	    arg0 ? RUNNABLE :	/* preempted */
{{ state_of("curthread") }}
{%- endmacro %}

{% macro message_of(task) %}
	    "";
{%- endmacro %}

{% macro user_locks() %}
syscall::futex:entry
/traced/
{
	this->operation = arg1 & 0x7f;
	self->lock =
	    this->operation == 6 || this->operation == 13 ? MUTEX :
	    this->operation == 11 ? CONDVAR :
	    this->operation == 0 && (int)arg2 == 2 ? CONTENDED_WORD :
	    this->operation == 0 || this->operation == 9 ? WORD : 0;
	self->address = arg0;
}

syscall::fcntl:entry
/((int)arg1 == 7 || (int)arg1 == 38) && traced/	/* F_SETLKW, F_OFD_SETLKW */
{
	self->lock = FCNTL;
}
{% endmacro %}

{% macro kernel_locks() %}
{% endmacro %}

{% macro queue_hooks() %}
/* This comes after a connect's wait for room in the queue. */
fbt::security_unix_stream_connect:entry
{
	this->connection = arg2;
	this->listener = arg1;
}

fbt::inet_csk_complete_hashdance:entry
{
	this->connection = (uint8_t)arg3 ? arg1 : 0;
	this->listener = arg0;
}

/* SYN cookies and Fast Open come only by here. The function above may have it inlined. */
fbt::inet_csk_reqsk_queue_add:entry
{
	this->connection = arg2;
	this->listener = arg0;
}

fbt::unix_accept:entry
{
	self->listener = (uintptr_t)((struct socket *)arg0)->sk;
}

fbt::inet_csk_accept:entry
{
	self->listener = arg0;
}

fbt::unix_accept:return
{
	self->listener = 0;
}

fbt::inet_csk_accept:return
/!arg1/
{
	self->listener = 0;
}

fbt::security_sock_graft:entry, fbt::unix_release_sock:entry, fbt::inet_csk_destroy_sock:entry
{
	this->connection = arg0;
}
{% endmacro %}
{% set arrived = ["fbt::security_unix_stream_connect:entry", "fbt::inet_csk_complete_hashdance:entry",
	"fbt::inet_csk_reqsk_queue_add:entry"] %}
{% set aborted = ["fbt::unix_release_sock:entry", "fbt::inet_csk_destroy_sock:entry"] %}
{% set listener_type = "struct sock" %}
{% set family = "this->socket->__sk_common.skc_family" %}
{% set inet6 = 10 %}
{% set depth = "(this->family == 1 ? this->socket->sk_receive_queue.qlen : this->socket->sk_ack_backlog)" %}
{% set backlog = "this->socket->sk_max_ack_backlog" %}
{% set port = "((struct inet_sock *)this->socket)->inet_sport" %}
{% set address4 = "&((struct inet_sock *)this->socket)->inet_saddr" %}
{% set address6 = "&this->socket->__sk_common.skc_v6_rcv_saddr" %}

{% macro unix_path() %}
	/* An abstract name starts with a zero byte, and need not end with one. */
	this->unix = ((struct unix_sock *)this->socket)->addr;
	this->path = (char *)this->unix + sizeof (struct unix_address) + 2;
	this->address = *this->path ? stringof(this->path) :
	    strjoin("@", substr(stringof(this->path + 1), 0, this->unix->len - 3));
{%- endmacro %}
