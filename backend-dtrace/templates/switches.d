{% set own = [off_cpu, "sched:::on-cpu", "proc:::exec-success"] + ([thread_exit] if thread_exit != off_cpu else []) %}
int armed;
/* For each thread that has been woken and has not yet run. */
uint64_t woken_at[int];
int woken_from[int];
{% if keeps_woken_message %}
string woken_for[int];
{% endif %}
self uint64_t mark;		/* when it was last seen; 0 if it has not been */
this int traced, begins, state, wakes;
this uint64_t woken;
this {{ task }} *task;

/* Where this probe exists and never fires, xprof says so. */
sched:::on-cpu
/!armed && opened && has_run/
{
	armed = 1;
	printf("#ready\n");
}

{% if target.tree and target.tree.adopts %}
sched:::on-cpu
/opened && !standing[pid]/
{
	standing[pid] = in_tree ? MEMBER : STRANGER;
}

{% endif %}
{{ own | join(",\n") }}
{
	this->now = timestamp;
	this->epoch = epoch;
	this->traced = traced;
	this->begins = 0;
	this->ends = 0;
}

{% if measures_cpu %}
{% call(half) adding([off_cpu] + own[2:], 'this->traced && (self->mark || probename != "exec-success")') %}
	this->length = this->now - (self->mark ? self->mark : opened);
	@all[ON_CPU] = sum(this->length);
	@ran{{ half }}[{{ who }}] = sum(this->length);
{% endcall %}
{% endif %}
/* A thread that exits, or that takes a name which is not in the target. */
{% for probe, condition in [(thread_exit, "this->traced" ~ is_exiting), ("proc:::exec-success,\n" ~ off_cpu, "!this->traced && self->mark && in_window")] %}
{{ probe }}
/{{ condition }}/
{
	printf("#gone %d %u\n", tid, this->now);
	this->traced = 0;
	self->mark = 0;
{% if locks and locks.user %}
	self->lock = 0;
	self->address = 0;
{% endif %}
{% if functions %}
	self->depth = 0;
{% endif %}
{{ forget_wait() }}
}

{% endfor %}
{{ off_cpu }}
/this->traced/
{
	self->mark = this->now;
	this->state =
{{ own_state() }}
{% if locks %}
	this->begins = !self->since && (
	    {{- "this->state == BLOCKED" if locks.kernel else "0" }} ||
	    {{ "(this->state == SLEEP && self->lock)" if locks.user else "0" }});
{% else %}
	this->begins = 1;
{% endif %}
}

{{ off_cpu }}
/this->begins/
{
{% if locks and locks.user %}
	self->kind = this->state == SLEEP ? self->lock : this->state;
	self->object = this->state == SLEEP ? self->address : 0;
{% else %}
	self->kind = this->state;
{% endif %}
{% if has_message %}
	self->message =
{{ message_of("curthread") }}
{% endif %}
}

{% if reads_memory and live.servers %}
/* PostgreSQL says itself what it waits for. A wait for a latch matters only within a heavyweight lock, class 3. */
{{ off_cpu }}
/this->begins && (self->kind == SEMAPHORE || self->kind == SYSV || self->kind == LATCH)/
{
{{ find_object("curthread") }}
	self->object = this->object;
	this->begins = self->kind != LATCH || !this->server || (uint32_t)this->object >> 24 == 3;
}

{{ off_cpu }}
/this->traced && !this->begins && self->kind == LATCH/
{
{{ forget_wait() }}
}

{% endif %}
{{ wakeup }}
{
	this->task = ({{ task }} *)arg0;
	this->wakes = in_window
{%- if target.tree %} && standing[{{ woken_pid }}] {{ "!= STRANGER" if target.tree.adopts else "== MEMBER" }}{% endif %}
{{- matches_names(woken_name) }};
}

{{ wakeup }}
/this->wakes/
{
	this->woken = timestamp;
	woken_at[{{ woken_tid }}] = this->woken;
	woken_from[{{ woken_tid }}] =
{{ state_of("this->task") }}
{% if keeps_woken_message %}
	woken_for[{{ woken_tid }}] =
{{ message_of("this->task") }}
{% endif %}
{% if blame %}
	this->epoch = epoch;
{% endif %}
}

{% if blame %}
{% call(half) adding([wakeup], "this->wakes") %}
	@waker{{ half }}[{{ whose }}, {{ woken_tid }}, {{ stacks }}, this->woken] = count();
{% endcall %}
{% endif %}
{% if locks and locks.kernel %}
{{ kernel_locks() }}
{% endif %}
/* A thread that has run before, and is first seen as it resumes, has waited since the start. */
sched:::on-cpu
/this->traced && !self->mark && has_run/
{
	self->since = opened;
	self->kind = woken_at[tid] ? woken_from[tid] : RUNNABLE;
{% if keeps_woken_message %}
	self->message = woken_at[tid] ? woken_for[tid] : "";
{% elif has_message %}
	self->message = "";
{% endif %}
{% if reads_memory and locks %}
{{ find_object("curthread") }}
	self->object = self->kind == SLEEP ? this->object : 0;
{% endif %}
}

sched:::on-cpu
/self->since && in_window{{ " && self->kind != FUNCTION" if functions }}/
{
	this->ends = 1;
	/* Two CPUs' clocks may differ a little. */
	this->now = this->now > self->since ? this->now : self->since;
	this->ready = self->kind != RUNNABLE && {{ was_woken }} ? woken_at[tid] : this->now;
	this->ready = this->ready < self->since ? self->since : this->ready;
	this->ready = this->ready > this->now ? this->now : this->ready;
}

sched:::on-cpu{{ ",\n" ~ thread_exit if thread_exit != off_cpu }}
/woken_at[tid]/
{
	woken_at[tid] = 0;
	woken_from[tid] = 0;
{% if keeps_woken_message %}
	woken_for[tid] = NULL;
{% endif %}
}

