{# For a trace that xprof runs itself on FreeBSD, and whose user frames it names. See src/live. #}
{# A full buffer drops a whole clause. The image changes in one that records nothing, so xprof still notices. #}
{% macro tell(probe, condition, word, format="", arguments="") %}
{{ probe }}
/{{ condition }}/
{
	this->image = image[pid];
	image[pid] = this->image % {{ live.images }} + 1;
}

{{ probe }}
/{{ condition }}/
{
	printf("#{{ word }} %d %d %d %d{{ format }}\n", pid, this->image, image[pid],
	    walltimestamp{{ arguments }});
}
{% endmacro %}
inline int is_in_exec = (curthread->td_proc->p_flag & 0x4000000) != 0;	/* P_INEXEC */
{# A process gets its new name only at the end of an exec, and a waker may be any process. #}
inline int is_watched = opened{% if not blame %} && (in_target || (is_in_exec
{%- if target.tree %} && (in_tree || pid == {{ target.tree.roots[0] }}){% endif %})){% endif %};
self uintptr_t vnode;		/* the file that is about to be mapped */
self uint64_t code_size, answer;
int has_looked, is_drained;
uint64_t opened_date;
this int image, maps;
this struct vnode *file, *vnode;
this struct namecache *name;
typedef struct { char text[64]; } xprof_name_t;
typedef struct { char text[256]; } xprof_path_t;

/* xprof takes dtrace's right to open files, after which it prints user frames as addresses. */
dtrace:::BEGIN
{
	tracer = curthread->td_proc;
	printf("#tracer %d\n", $pid);
}

/*
 * xprof asks for the time once it has looked at the waiting threads, before which the script must not end.
 * The answer is exact, where walltimestamp moves only with the clock's ticks.
 */
syscall::ntp_gettime:entry
/pid == {{ target.own_pid }}/
{
	self->answer = arg0;
	has_looked = 1;
}

syscall::ntp_gettime:return
/self->answer/
{
	this->time = (uint64_t *)copyin(self->answer, 16);
	/* Each answer is a little old by now, so the latest result is the best. */
	this->date = this->time[0] * 1000000000 + this->time[1] - (timestamp - opened);
	opened_date = this->date > opened_date ? this->date : opened_date;
	printf("#opened %u %u\n", opened, opened_date);
	self->answer = 0;
}

proc:::create
/is_watched/
{
	this->child = ((struct proc *)arg0)->p_pid;
	image[this->child] = timestamp % {{ live.images }} + 1;
}

proc:::create
/is_watched/
{
	printf("#fork %d %d %d %d %d\n", this->child, image[pid], image[this->child], walltimestamp, pid);
}

fbt::exec_new_vmspace:entry
/is_watched/
{
	self->vnode = (uintptr_t)((struct image_params *)arg0)->vp;
}

{{ tell("fbt::exec_new_vmspace:entry", "is_watched", "exec") }}
/* The dynamic loader, after the program. */
fbt::exec_check_permissions:entry
/self->vnode/
{
	self->vnode = (uintptr_t)((struct image_params *)arg0)->vp;
}

fbt::vn_mmap:entry
/self->code_size/
{
	self->vnode = (uintptr_t)((struct file *)arg0)->f_vnode;
}

syscall::mmap:entry
/arg2 & 4 && is_watched/	/* PROT_EXEC */
{
	self->code_size = arg1;
}

/*
 * Both the kernel and the loader map a file's code at a fixed address. FreeBSD 13 cannot read the sixth
 * argument, which is the protection, so an exec's data is reported too.
 */
fbt::vm_map_fixed:entry
{
	this->maps = self->vnode && arg1;
}

/* A memory object leads to the file below nullfs, but on tmpfs to none. */
fbt::vm_map_fixed:entry
/this->maps/
{
	this->file = ((struct vm_object *)arg1)->type == 2 ?	/* OBJT_VNODE */
	    (struct vnode *)((struct vm_object *)arg1)->handle : (struct vnode *)self->vnode;
	this->maps = this->file->v_bufobj.bo_object == (struct vm_object *)arg1;
	this->vnode = this->file;
}

/* The file's path from the name cache, last part first. Without a name, a part is the empty string at `none`. */
fbt::vm_map_fixed:entry
/this->maps/
{
	this->none = (uintptr_t)&this->file->v_mount->mnt_stat.f_mntonname[1023];
{% for part in range(live.path_parts) %}
	this->name = this->vnode == NULL || this->vnode->v_vflag & 1 ? NULL :	/* VV_ROOT */
	    {{ "this->vnode->v_cache_dst.tqh_first" if loop.first else "this->vnode->v_cache_dd" }};
	this->part{{ part }} = this->name != NULL ? (uintptr_t)this->name + offsetof(struct namecache, nc_nlen) + 1 : this->none;
	this->vnode = this->name != NULL && !(this->name->nc_flag & 2) ? this->name->nc_dvp : this->vnode;	/* NCF_ISDOTDOT */
{% endfor %}
	this->mount = this->vnode->v_vflag & 1 ? (uintptr_t)&this->file->v_mount->mnt_stat.f_mntonname[0] : this->none;
	self->code_size = 0;
}

{% set parts %}{% for part in range(live.path_parts) %},
	    (({{ "xprof_path_t" if loop.first else "xprof_name_t" }} *)this->part{{ part }})->text{% endfor %}{% endset %}
{{ tell("fbt::vm_map_fixed:entry", "this->maps", "map", ' %x %x %x %x' ~ ' \\"%S\\"' * (1 + live.path_parts),
	", arg3, arg4, arg2, this->file->v_hash, ((xprof_path_t *)this->mount)->text" ~ parts) }}
/* Any other code may lie where a library was. */
{{ tell("syscall::mmap:return", "self->code_size && !errno", "code", " %x %x",
	", curthread->td_uretoff.tdu_retval[0], self->code_size") }}
{% if reads_memory %}
/* mprotect can make code too. So a library is forgotten as it is unmapped, which ELF's first bytes show. */
syscall::munmap:entry
{
	this->word = 0;
}

syscall::munmap:entry
/is_watched/
{
{{ open_memory("curthread") }}
{{ peek("arg0") }}
}

{{ tell("syscall::munmap:entry", "(uint32_t)this->word == 0x464c457f", "code", " %x %x", ", arg0, arg1") }}
{% endif %}
syscall::mmap:return, proc:::exec-success, proc:::exec-failure
/self->vnode || self->code_size/
{
	self->vnode = 0;
	self->code_size = 0;
}

proc:::exit
/opened/
{
	this->image = image[pid];
	image[pid] = 0;
}

proc:::exit
/opened && (this->image || in_target)/
{
	printf("#exit %d\n", pid);
}

{{ tick }}
/opened/
{
	printf("#clock %d\n", walltimestamp);
}

