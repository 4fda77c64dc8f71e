{% set beginnings = ([off_cpu] if switches else []) + (entries if functions else []) %}
{% set endings = (["sched:::on-cpu"] if switches else accepted) + (returns if functions else [])
	+ (kernel_lock_probes if locks and locks.kernel else []) %}
{# An aggregation has room for eight keys. What keeps a thread's waits apart may have to share the last. #}
{% macro began(half, apart, value) %}
{% if live %}
	this->top |= {{ "this->epoch" if apart == "this->epoch" else "++serial" }} << 47;
{% endif %}
	@began{{ half }}[{{ whose }}, {{ why }},
	    {{ stacks }}{{ ", " ~ apart if not live }}] = max({{ value }});
{%- endmacro %}
{% if beginnings %}
/*
 * D cannot keep a stack in a variable. So each wait is noted with its stacks as it begins, and the
 * last one of each epoch is printed while the thread still waits and its frames can be named.
 */
{% call(half) adding(beginnings, "this->begins") %}
	self->since = this->now;
	self->noted = this->epoch;
{{ began(half, "this->now" if singly else "this->epoch", "this->now") }}
{% endcall %}
{% endif %}
{{ endings | join(",\n") }}
/this->ends/
{
	/* Whatever is dropped below, these sums tell how much. */
{% if splits %}
	@all[self->kind] = sum(this->ready - self->since);
	@all[RUNNABLE] = sum(this->now - this->ready);
{% else %}
	@all[self->kind] = sum(this->now - self->since);
{% endif %}
{% if singly %}
	this->alone = 1;
{% else %}
	this->alone = self->noted ? self->noted != this->epoch : this->now - self->since > {{ tick_ns }};
{% endif %}
}

/* {{ "Each wait" if singly else "A long wait" }} is printed by itself, and xprof finds its stacks by its start. */
{% call(half) adding(endings, "this->ends && this->alone && !self->noted") %}
{{ began(half, "self->since", "self->since") }}
{% endcall %}
{{ endings | join(",\n") }}
/this->ends && this->alone/
{
	printf("#ended {{ who_format }} {{ why_format }} %u %u %u\n", {{ who }},
	    {{ why }}, self->since, this->ready, this->now);
}

{% if not singly %}
/* The others are added up. To take the stacks only once, one number holds both count and time. */
inline uint64_t ONE_WAIT = {{ one_wait }};

{# These are never emptied, so they leave out a lock's address. #}
{% set brief = '(uint64_t)self->kind, ""' if locks else why %}
{% set parts = [("this->ready - self->since", why, brief),
	("this->now - this->ready", '(uint64_t)RUNNABLE, ""', '(uint64_t)RUNNABLE, ""')] if splits else [("this->now - self->since", why, brief)] %}
{% for length, reason, kind in parts %}
{{ endings | join(",\n") }}
{
	this->length = this->ends && !this->alone ? {{ length }} : 0;
}

{% call(half) adding(endings, "this->length >= " ~ ([min, 1] | max)) %}
	@waits{{ half }}[{{ whose }}, {{ reason }},
	    {{ stacks }}] = quantize(this->length, ONE_WAIT + this->length);
{% endcall %}
{% if min %}
{{ endings | join(",\n") }}
/this->length && this->length < {{ min }}/
{
	@short[{{ kind }}] = count();
	@short_ns[{{ kind }}] = sum(this->length);
}

{% endif %}
{% endfor %}
{% endif %}
{{ endings | join(",\n") }}
/this->ends/
{
{{ forget_wait() }}
}

{% if switches %}
/* A thread whose last wait began after this is still waiting. */
{% call(half) adding(["sched:::on-cpu", "proc:::exec-success"] + (returns if functions else []), "this->traced && !self->since") %}
	self->mark = this->now;
	@running{{ half }}[{{ who }}] = max(this->now);
{% endcall %}
{% endif %}
