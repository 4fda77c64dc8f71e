{# Reads the memory of any thread on FreeBSD for amd64, through its page tables. Unlike copyin, this works
   from another thread, and a page that is absent is no error. #}
{% macro memory_definitions() %}
inline uint64_t PAGE_FRAME = 0xffffffffff000;
this uint64_t table;		/* the entry that leads to a process's page tables; 0 if it has none */
this uint64_t physical;		/* where the kernel sees all memory */
this uint64_t peeked, entry, word, frame, callers;
{% endmacro %}

{% macro open_memory(td) %}
	this->table = {{ td }}->td_proc->p_flag & 0x4 ? 0 :	/* P_KPROC */
	    {{ td }}->td_proc->p_vmspace->vm_pmap.pm_cr3 | 1;
	this->physical = this->table ?
	    (uint64_t){{ td }}->td_proc->p_vmspace->vm_pmap.pm_pmltop - (this->table & PAGE_FRAME) : 0;
	this->table = this->table && `la57 ? *(uint64_t *)(this->physical + (this->table & PAGE_FRAME)) : this->table;
{%- endmacro %}

{% macro next_entry(shift) %}
*(uint64_t *)(this->physical + (this->entry & PAGE_FRAME) + (this->peeked >> {{ shift }} & 511) * 8)
{%- endmacro %}

{# Sets this->word, to 0 if it cannot be read. In an entry, bit 0 means present and bit 7 a large page. #}
{% macro peek(address) %}
	this->peeked = {{ address }};
	this->entry = this->peeked >> 47 || this->peeked & 3 ? 0 : this->table;
	this->entry = this->entry & 1 ? {{ next_entry(39) }} : 0;
	this->entry = this->entry & 1 ? {{ next_entry(30) }} : 0;
	this->entry = (this->entry & 0x81) == 1 ? {{ next_entry(21) }} : 0;
	this->entry = !(this->entry & 1) ? 0 :
	    this->entry & 0x80 ? (this->entry & 0xfffffffe00fff) + (this->peeked & 0x1ff000) :
	    {{ next_entry(12) }};
	this->word = this->entry & 1 ?
	    *(uint64_t *)(this->physical + (this->entry & PAGE_FRAME) + (this->peeked & 0xfff)) : 0;
{%- endmacro %}

{# Sets this->object to what a sleeping thread waits for: PostgreSQL's wait event, or else a lock's address. #}
{% macro find_object(td) %}
	this->object = {{ td }}->td_sa.code == 454 || {{ td }}->td_sa.code == 222 ?	/* _umtx_op, semop */
	    {{ td }}->td_sa.args[0] & 0x7fffffffffff : 0;
{%- if live.servers +%}
	this->server ={% for server in live.servers %} {{ td }}->td_proc->p_vmspace->vm_tsize == {{ server.pages }} ? {{ loop.index }} :{% endfor %} 0;
{{ open_memory(td) }}
{% set distance %}{% for server in live.servers %}this->server == {{ loop.index }} ? {{ server.distance }} : {% endfor %}0{% endset %}
{{ peek("this->server ? (uint64_t)" ~ td ~ "->td_proc->p_vmspace->vm_taddr + (" ~ distance ~ ") : 0") }}
{{ peek("this->word") }}
	this->object = this->server && (uint32_t)this->word ?
	    (uint64_t)this->server << 48 | (uint32_t)this->word : this->object;
{%- endif %}
{%- endmacro %}
