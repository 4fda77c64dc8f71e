{# For a trace that xprof runs itself on FreeBSD for amd64. #}
/* A thread that waits throughout fires no probe. Its user stack is walked as xprof asks for its kernel stack. */
this struct thread *sleeper;

fbt::stack_save_td:entry
{
	this->sleeper = (struct thread *)arg1;
	this->frame = 0;
	this->table = 0;
}

fbt::stack_save_td:entry
/pid == {{ target.own_pid }} && this->sleeper->td_inhibitors/
{
	this->object = 0;
{% if locks %}
{{ find_object("this->sleeper") }}
{% endif %}
{{ open_memory("this->sleeper") }}
}

fbt::stack_save_td:entry
/this->table/
{
{{ peek("this->sleeper->td_frame->tf_rsp") }}
	printf("#asleep %x %x %x %x\n",
	    (uint64_t)image[this->sleeper->td_proc->p_pid] << 49 |
	    (uint64_t)this->sleeper->td_proc->p_pid << 32 | this->sleeper->td_tid,
	    this->object, this->word, this->sleeper->td_frame->tf_rip);
	this->frame = this->sleeper->td_frame->tf_rbp;
}

{% for _ in range(live.sleeper_frames - 1) %}
fbt::stack_save_td:entry
/this->frame/
{
{{ peek("this->frame + 8") }}
	printf("#caller %x\n", this->word);
{{ peek("this->word ? this->frame : 0") }}
	this->frame = this->word;
}

{% endfor %}
fbt::stack_save_td:entry
/this->table/
{
	printf("#walked\n");
}

