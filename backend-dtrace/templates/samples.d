this int sampled;

profile-{{ hz }}hz
{
	this->epoch = epoch;
	this->sampled = traced;
}

profile-{{ hz }}hz
/this->sampled/
{
	@all_samples = count();
{% if reads_memory %}
	/* stack() leaves out kern.dtrace.profile.aframes frames, which may be more than the interrupt has. */
	this->frame = arg0 && curthread->td_intr_frame != NULL ? curthread->td_intr_frame->tf_rbp : 0;
	this->callers = 0;
{% for depth in range(live.kernel_callers) %}
	this->frame = this->frame - curthread->td_kstack < curthread->td_kstack_pages * 4096 - 16 ? this->frame : 0;
	this->caller{{ depth }} = this->frame ? *(uint64_t *)(this->frame + 8) : 0;
	this->frame = this->frame ? *(uint64_t *)this->frame : 0;
	this->callers = this->callers * 0x100000001b3 + this->caller{{ depth }};
{% endfor %}
	@callers[this->callers{% for depth in range(live.kernel_callers) %}, this->caller{{ depth }}{% endfor %}] = count();
{% endif %}
}

{% call(half) adding(["profile-" ~ hz ~ "hz"], "this->sampled") %}
	@sample{{ half }}[{{ whose }}, {{ stacks }}{{ ", this->callers" if reads_memory }}] = count();
{% endcall %}
