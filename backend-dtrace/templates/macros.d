{# What the other templates repeat. #}
{% set who = "ids, process_name, thread_name" %}
{# The owner of a stack. For xprof's own naming this includes the state of its mappings. #}
{% set whose = "(uint64_t)image[pid] << 49 | " ~ who if live else who %}
{% set message = "self->message" if has_message else '""' %}
{% set why = "reason, " ~ message %}
{% set stacks = "stack(), " ~ user_stack ~ (", this->top" if live else "") %}
{% set who_format = '%x \\"%S\\" \\"%S\\"' %}
{% set why_format = '%x \\"%S\\"' %}
{% set stacks_format = "%k#user%k" ~ ("#top %x\\n" if live else "") %}

{# A clause that adds to the aggregations that are emptied at each tick. #}
{% macro adding(probes, condition) %}
{% for half in halves %}
{{ probes | join(",\n") }}
/{{ condition }}{% if half %} && (this->epoch & 1) == {{ loop.index0 }}{% endif %}/
{
{% set body = caller(half) %}
{% set may_fault = os == "FreeBSD" and stacks in body %}
{{ take_stacks() if stacks in body }}{{ "\tthis->faulted = 1;\n" if may_fault }}{{ body -}}
{{ "\tthis->faulted = 0;\n" if may_fault -}}
}

{% if may_fault %}
{{ probes | join(",\n") }}
/{{ condition }} && this->faulted/
{
{{ body | replace("ustack()", "ustack(1)") -}}
}

{% endif %}
{% endfor %}
{% endmacro %}

{% macro forget_wait() %}
	self->since = 0;
	self->noted = 0;
	self->kind = 0;
{%- if has_message +%}
	self->message = NULL;
{%- endif %}
{%- if locks or queues +%}
	self->object = 0;
{%- endif %}
{%- endmacro %}

{% macro matches_names(name) %}
{%- for choices in target.names %} &&
    ({% for choice in choices %}{{ " || " if not loop.first }}{{ name }} == {{ choice }}{% endfor %})
{%- endfor %}
{%- endmacro %}
