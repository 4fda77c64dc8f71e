#!/usr/sbin/dtrace -s
/*
 * xprof {{ command }}, for DTrace on {{ os }}.{% if functions +%}
 *
 * It attaches to the processes with ptrace, and puts breakpoints in their code.
{% if os == "Linux" %}
 * That can crash Go, and code that throws an exception through a timed function.
{% endif %}
{% else %} It only reads, and changes nothing.
{% endif %}
 *
 *   dtrace -s SCRIPT > capture.txt 2>&1     as root; Ctrl-C ends it{{ " early" if duration }}
 *   xprof report capture.txt                on any machine
 */

#pragma D option quiet
#pragma D option switchrate=20hz
#pragma D option bufsize=4m
#pragma D option aggsize=8m
#pragma D option strsize={{ 128 if queues else 64 if has_message else 32 }}
#pragma D option stackframes={{ kernel_frames }}
#pragma D option ustackframes={{ user_frames }}
{{ options() }}
uint64_t opened, closes;
uint64_t epoch;			/* counts the ticks */
this uint64_t now, epoch;
this int prints;
{% if waits %}

/* What a wait is for. */
{% for name, number in kinds %}
inline int {{ name }} = {{ number }};
{% endfor %}

/* A thread's present wait. */
self uint64_t since;
self uint64_t noted;		/* the epoch in which its stacks were taken, if they were */
self int kind;
{% if has_message %}
self string message;
{% endif %}
{% if locks or queues %}
self uint64_t object;
{% endif %}
this int ends, alone;
this uint64_t length;
this uint64_t ready;		/* when the thread was woken */
{% endif %}

{{ definitions() }}
/* An aggregation may have only eight keys, so some numbers share one. */
inline uint64_t ids = (uint64_t)pid << 32 | (uint64_t)tid;
{% if waits %}
inline uint64_t reason = {{ "self->object << 8 | " if locks or queues }}(uint64_t)self->kind;
{% endif %}

{% if target.tree %}
inline int MEMBER = 1;
inline int STRANGER = 2;
int standing[pid_t];
inline int in_tree = standing[pid] == MEMBER
{%- if target.tree.adopts %} ||
    (!standing[pid] && ({% for root in target.tree.roots %}{{ " || " if not loop.first }}progenyof({{ root }}){% endfor %}))
{%- endif %};
{% endif %}
inline int in_target = !is_idle && pid != $pid
{%- if target.own_pid %} && pid != {{ target.own_pid }}{% endif %}
{%- if target.tree %} && in_tree{% endif %}{{ matches_names("process_name") }};
inline int in_window = timestamp < closes && timestamp >= opened;
inline int traced = in_window && in_target;

dtrace:::BEGIN
{
{% if target.tree %}
{% for member in target.tree.members %}
	standing[{{ member }}] = MEMBER;
{% endfor %}
{% endif %}
	epoch = 1;
	opened = timestamp;
	closes = {{ "opened + " ~ duration if duration else "0x7fffffffffffffff" }};
	printf({{ header }});
	printf("#opened %u %d\n", opened, walltimestamp);
{% if not switches %}
	printf("#ready\n");
{% endif %}
}

{% if target.tree and target.tree.held %}
/* The command counts from its exec. */
proc:::exec-success
/pid == {{ target.tree.roots[0] }}/
{
	standing[pid] = MEMBER;
}

{% endif %}
{% if target.tree and target.tree.follow %}
/* A child stays a member when its parent has gone. */
proc:::create
/in_tree/
{
	standing[{{ child_pid }}] = MEMBER;
{% if target.tree.adopts %}
	printf("#joined %d\n", {{ child_pid }});
{% endif %}
}

{% endif %}
