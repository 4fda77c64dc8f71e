{% if locks.user %}
/* The lock that a thread's system call may wait for. It costs a stack only if the thread sleeps. */
self int lock;
self uint64_t address;
this int operation;

{{ user_locks() }}
syscall::{{ lock_calls[1] }}:entry
/traced/
{
	self->lock = SYSV;
	self->address = (int)arg0;
}

syscall::flock:entry
/traced/
{
	self->lock = FLOCK;
}

/* PostgreSQL waits here for its heavyweight locks. Only the stack tells that from idleness. */
{% for call in lock_calls[4:] %}
syscall::{{ call }}:entry{{ "," if not loop.last }}
{% endfor %}
/traced{{ ' && (process_name == "postgres" || process_name == "postmaster")' if whole_machine }}/
{
	self->lock = LATCH;
}

{% for call in lock_calls %}
syscall::{{ call }}:return{{ "," if not loop.last }}
{% endfor %}
/self->lock || self->address/
{
	self->lock = 0;
	self->address = 0;
}

{% endif %}
