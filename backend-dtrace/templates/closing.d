{% set emptied = ([("callers", "%x" ~ " %a" * live.kernel_callers)] if hz and reads_memory else [])
	+ ([("sample", who_format ~ stacks_format ~ ("#under %x\\n" if reads_memory else "") ~ "#value")] if hz else [])
	+ ([("began", who_format ~ " " ~ why_format ~ stacks_format ~ ("#value 0" if live else "#value %u"))] if waits else [])
	+ ([("waits", who_format ~ " " ~ why_format ~ stacks_format ~ "#value")] if waits and not singly else [])
	+ ([("waker", who_format ~ " %d" ~ stacks_format ~ "#value %u")] if blame else [])
	+ ([("running", who_format)] if switches else [])
	+ ([("ran", who_format)] if measures_cpu else []) %}
{% macro print(half) %}
{% for name, format in emptied %}
	printa("#{{ name }} {{ format }} %@d\n{{ "#done\\n" if name == "waits" }}", @{{ name }}{{ half }});
	trunc(@{{ name }}{{ half }});
{% endfor %}
{% endmacro %}
{% if target.tree %}
{% if switches %}
{{ thread_exit }}
/is_last_thread{{ is_exiting }}/
{% else %}
proc:::exit
{% endif %}
{
	standing[pid] = 0;
}

{% endif %}
{% if may_print %}
{{ pacing() }}
{% endif %}
/* User frames get their names as they are printed, and only while their process lives. */
{{ tick }}
{
	this->prints = opened{{ " && (" ~ may_print ~ ")" if may_print }}
{{- " && tracer->p_limit->pl_rlimit[8].rlim_cur == 0" if live }};{{ "\t/* RLIMIT_NOFILE */" if live }}
}

{{ tick }}
/this->prints/
{
	epoch++;
{% if may_print %}
	rounds = 0;
	printed_at = timestamp;
{% endif %}
}

{% for half in halves %}
{{ tick }}
/this->prints{% if half %} && (epoch & 1) != {{ loop.index0 }}{% endif %}/
{
{{ print(half) -}}
}

{% endfor %}
{{ tick }}
/opened{{ " && timestamp < closes" if live }}/
{
	printf("#tick %u\n", timestamp);
}

/* dtrace heeds Ctrl-C only once it has caught up with its printing, which a busy target can prevent. */
{% if live %}
/* xprof itself closes the window with SIGURG, which dtrace ignores. */
{% endif %}
{{ signal_sent }}
/{{ "(" ~ signal ~ " == 2 || " ~ signal ~ " == 16)" if live else signal ~ " == 2" }} && {{ signalled_pid }} == $pid && in_window/
{
	closes = timestamp;
}

{% if live %}
/* END's records are dropped if the buffer is full. So xprof sends SIGWINCH once it has read this far. */
{{ signal_sent }}
/{{ signal }} == 28 && {{ signalled_pid }} == $pid && timestamp >= closes/
{
	is_drained = 1;
}

{{ tick }}
/has_looked && timestamp >= closes/
{
	printf("#over\n");
}

{% endif %}
{{ tick }}
/{{ "is_drained" if live else "opened && timestamp >= closes" }}/
{
	exit(0);
}

dtrace:::END
{
	closes = timestamp < closes ? timestamp : closes;
	printf("#closed %u\n", closes);
{% for half in halves %}
{{ print(half) -}}
{% endfor %}
{% if hz %}
	printa("#all_samples %@d\n", @all_samples);
{% endif %}
{% if waits %}
	printa("#all %d %@d\n", @all);
{% if min and not singly %}
	printa("#short {{ why_format }} %@d %@d\n", @short, @short_ns);
{% endif %}
{% endif %}
{% if queues %}
	printa("#queue {{ why_format }} %@d %@d %@d %@d %@d\n",
	    @queued, @unaccepted, @unaccepted_ns, @depth, @backlog);
{% endif %}
	printf("#finished\n");
}
