profile-{{ hz }}hz
{
	this->epoch = epoch;
}

{% call(half) adding(["profile-" ~ hz ~ "hz"], "traced") %}
	@all_samples = count();
	@sample{{ half }}[{{ who }}, {{ stacks }}] = count();
{% endcall %}
