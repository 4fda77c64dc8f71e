{% set all = arrived + accepted + aborted %}
{% set queue = "this->queue, this->address" %}
/* For each connection in an accept queue. */
uint64_t queued_at[uintptr_t];
uintptr_t queued_on[uintptr_t];
self uintptr_t listener;
this uintptr_t connection, listener;
this uint64_t arrival, port, queue;
this int kind, family;
this string address;
this {{ listener_type }} *socket;

{{ queue_hooks() }}
{{ all | join(",\n") }}
{
	this->now = timestamp;
	this->epoch = epoch;
	this->connection = in_window ? this->connection : 0;
	this->arrival = this->connection ? queued_at[this->connection] : 0;
	this->kind = 0;
	this->family = 0;
}

{{ accepted | join(",\n") }}
{
	this->listener = self->listener;
	self->listener = 0;
}

{{ aborted | join(",\n") }}
{
	this->listener = this->arrival ? queued_on[this->connection] : 0;
}

/* The listener's name. */
{{ all | join(",\n") }}
/this->connection && this->listener/
{
	this->socket = ({{ listener_type }} *)this->listener;
	this->family = {{ family }};
}

{% if queues.unix %}
{{ all | join(",\n") }}
/this->family == 1/
{
	this->kind = UNIX_QUEUE;
{{ unix_path() }}
	this->port = 0;
	this->queue = UNIX_QUEUE;
}

{% endif %}
{% if queues.tcp %}
{{ all | join(",\n") }}
/this->family == 2 || this->family == {{ inet6 }}/
{
	this->kind = TCP_QUEUE;
	this->address = this->family == 2 ?
	    inet_ntoa({{ address4 }}) :
	    inet_ntoa6({{ address6 }});
	this->port = ntohs({{ port }});
	this->queue = this->port << 8 | TCP_QUEUE;
}

{% endif %}
/*
 * D cannot list an array, so sums stand for the connections that are never accepted. They waited
 * for @unaccepted_ns, and those still @queued for the whole window more. An accept filter makes a
 * connection ready a second time, which takes back the first.
 */
{{ (arrived + accepted) | join(",\n") }}
/this->kind && this->arrival/
{
	@queued[{{ queue }}] = sum(-1);
	@unaccepted[{{ queue }}] = sum(-1);
	@unaccepted_ns[{{ queue }}] = sum(this->arrival - opened);
}

{{ arrived | join(",\n") }}
/this->kind/
{
	queued_at[this->connection] = this->now;
	queued_on[this->connection] = this->listener;
	@queued[{{ queue }}] = sum(1);
	@unaccepted[{{ queue }}] = sum(1);
	@unaccepted_ns[{{ queue }}] = sum(opened - this->now);
	@depth[{{ queue }}] = max({{ depth }} + 1);
	@backlog[{{ queue }}] = max({{ backlog }});
}

{{ aborted | join(",\n") }}
/this->kind/
{
	@queued[{{ queue }}] = sum(-1);
	@unaccepted_ns[{{ queue }}] = sum(this->now - opened);
}

{{ (accepted + aborted) | join(",\n") }}
/this->arrival/
{
	queued_at[this->connection] = 0;
	queued_on[this->connection] = 0;
}

{{ accepted | join(",\n") }}
{
	this->ends = this->kind && in_target;
}

{{ accepted | join(",\n") }}
/this->ends/
{
	self->since = this->arrival ? this->arrival : opened;
	self->kind = this->arrival ? this->kind : this->kind == UNIX_QUEUE ? UNIX_EARLIER : TCP_EARLIER;
	self->message = this->address;
	self->object = this->port;
	this->now = this->now > self->since ? this->now : self->since;
	this->ready = this->now;
{% if events %}
	printf("#accept {{ who_format }} {{ why_format }} %u %u\n", {{ who }},
	    {{ why }}, self->since, this->now);
{% endif %}
}

