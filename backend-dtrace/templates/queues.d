{% set all = arrived + accepted + aborted %}
{% set alive = arrived + accepted %}
{% set queue = "this->queue, this->address" %}
/* For each connection in an accept queue. */
uint64_t queued_at[uintptr_t];
uint64_t queued_on[uintptr_t];
string queued_name[uintptr_t];
self uintptr_t listener;
this uintptr_t connection, listener;
this uint64_t arrival;
this uint64_t queue;		/* the port and the kind, like `reason`; 0 if not watched */
this int family;
this string address;
this {{ listener_type }} *socket;

{{ queue_hooks() }}
{{ all | join(",\n") }}
{
	this->now = timestamp;
	this->epoch = epoch;
	this->connection = in_window ? this->connection : 0;
	this->arrival = this->connection ? queued_at[this->connection] : 0;
	this->queue = 0;
	this->family = 0;
}

{{ accepted | join(",\n") }}
{
	this->listener = this->arrival ? 0 : self->listener;
	self->listener = 0;
}

/* The listener's name. */
{{ alive | join(",\n") }}
/this->connection && this->listener/
{
	this->socket = ({{ listener_type }} *)this->listener;
	this->family = {{ family }};
}

{% if queues.unix %}
{{ alive | join(",\n") }}
/this->family == 1/
{
{{ unix_path() }}
	this->queue = UNIX_QUEUE;
}

{% endif %}
{% if queues.tcp %}
{{ alive | join(",\n") }}
/this->family == 2 || this->family == {{ inet6 }}/
{
	this->address = this->family == 2 ?
	    inet_ntoa({{ address4 }}) :
	    inet_ntoa6({{ address6 }});
	this->queue = (uint64_t)ntohs({{ port }}) << 8 | TCP_QUEUE;
}

{% endif %}
/* By now the listener may have been freed, or the accept may have begun before the trace. */
{{ (accepted + aborted) | join(",\n") }}
/this->arrival/
{
	this->address = queued_name[this->connection];
	this->queue = queued_on[this->connection];
}

/*
 * D cannot list an array, so sums stand for the connections that are never accepted. They waited
 * for @unaccepted_ns, and those still @queued for the whole window more. An accept filter makes a
 * connection ready a second time, which takes back the first.
 */
{{ alive | join(",\n") }}
/this->queue && this->arrival/
{
	@queued[{{ queue }}] = sum(-1);
	@unaccepted[{{ queue }}] = sum(-1);
	@unaccepted_ns[{{ queue }}] = sum(this->arrival - opened);
}

{{ arrived | join(",\n") }}
/this->queue/
{
	queued_at[this->connection] = this->now;
	queued_on[this->connection] = this->queue;
	queued_name[this->connection] = this->address;
	@queued[{{ queue }}] = sum(1);
	@unaccepted[{{ queue }}] = sum(1);
	@unaccepted_ns[{{ queue }}] = sum(opened - this->now);
	@depth[{{ queue }}] = max({{ depth }} + 1);
	@backlog[{{ queue }}] = max({{ backlog }});
}

{{ aborted | join(",\n") }}
/this->queue/
{
	@queued[{{ queue }}] = sum(-1);
	@unaccepted_ns[{{ queue }}] = sum(this->now - opened);
}

{{ (accepted + aborted) | join(",\n") }}
/this->arrival/
{
	queued_at[this->connection] = 0;
	queued_on[this->connection] = 0;
	queued_name[this->connection] = NULL;
}

{{ accepted | join(",\n") }}
{
	this->ends = this->queue && in_target;
}

{{ accepted | join(",\n") }}
/this->ends/
{
	self->since = this->arrival ? this->arrival : opened;
	self->kind = this->arrival ? this->queue & 0xff : this->family == 1 ? UNIX_EARLIER : TCP_EARLIER;
	self->message = this->address;
	self->object = this->queue >> 8;
	this->now = this->now > self->since ? this->now : self->since;
	this->ready = this->now;
{% if events %}
	printf("#accept {{ who_format }} {{ why_format }} %u %u\n", {{ who }},
	    {{ why }}, self->since, this->now);
{% endif %}
}

