{% set entries = functions.entries %}
{% set returns = functions.returns %}
/* The outermost call of a timed function is one wait, whatever happens within it. */
self int depth;

{{ (entries + returns) | join(",\n") }}
{
	this->now = timestamp;
	this->epoch = epoch;
	this->traced = traced;
}

{{ entries | join(",\n") }}
{
	this->begins = this->traced && !self->depth;
	self->depth++;
}

{{ entries | join(",\n") }}
/this->begins/
{
	self->kind = FUNCTION;
	self->message = probefunc;
	self->mark = this->now;
}

{{ returns | join(",\n") }}
{
	self->depth = self->depth > 0 ? self->depth - 1 : 0;
	this->ends = !self->depth && self->since && in_window;
	this->ready = this->now;
}

