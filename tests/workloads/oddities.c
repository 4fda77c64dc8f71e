/* Code that compilers do not write, and that has odd unwind data or none: oddities MODE. */
#include "doze.h"
#include <elf.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define PAGE 4096
#define STACK_BYTES (1 << 16)
#define FUNCTION(name, code) \
	void name();         \
	__asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": " code "; .size " #name ", . - " #name)

extern char __executable_start[], etext[];

FRAME void in_coroutine(void)
{
	doze();
	exit(0);
}

static void context(void)
{
	static ucontext_t coroutine;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES };
	makecontext(&coroutine, in_coroutine, 0);
	setcontext(&coroutine);
}

#ifdef __x86_64__
/* As Boost.Context does it: the return address follows a jump, and its code only exits. */
FUNCTION(plant_return, "mov %rsi, %rsp; lea 1f(%rip), %rax; push %rax; jmp *%rdi; 1: xor %edi, %edi; call _exit@plt; hlt");
FUNCTION(plant_zero, "mov %rsi, %rsp; push $0; jmp *%rdi");

/* As OpenSSL does it: the frame's base is in a register that a callee need not keep. */
FUNCTION(count_down, ".cfi_startproc; 1: dec %rdi; jnz 1b; ret; .cfi_endproc");
FUNCTION(based_on_rax, ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $128, %rsp; and $-128, %rsp;"
		       "call count_down; mov %rax, %rsp; .cfi_def_cfa_register %rsp; ret; .cfi_endproc");
FUNCTION(based_on_r12, ".cfi_startproc; push %r12; .cfi_def_cfa_offset 16; .cfi_offset %r12, -16; mov %rsp, %r12;"
		       ".cfi_def_cfa_register %r12; and $-128, %rsp; call *%rdi; mov %r12, %rsp; pop %r12;"
		       ".cfi_def_cfa %rsp, 8; ret; .cfi_endproc");
/* The CFA is the word at rsp + 8, times 2, plus 8. */
FUNCTION(based_on_expression, ".cfi_startproc; mov %rsp, %rax; shr %rax; sub $32, %rsp; and $-64, %rsp; mov %rax, 8(%rsp);"
			      ".cfi_escape 0x0f, 7, 0x77, 8, 0x06, 0x32, 0x1e, 0x23, 8; call *%rdi; mov 8(%rsp), %rsp;"
			      "add %rsp, %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc");
/* It has no unwind data, and pops in a loop what it pushed at once. */
FUNCTION(beyond_reason, "push %rbp; mov %rsp, %rbp; push %rax; push %rax; call *%rdi; mov $3, %ecx; 1: pop %rbp; loop 1b; ret");

static void planted(void)
{
	plant_return(in_coroutine, (char *)malloc(STACK_BYTES) + STACK_BYTES);
}

static void zero(void)
{
	plant_zero(in_coroutine, (char *)malloc(STACK_BYTES) + STACK_BYTES);
}

static void rax(void)
{
	based_on_rax(400000000L);
}

FRAME void under_expression(void)
{
	based_on_r12(doze);
}

static void expression(void)
{
	based_on_expression(under_expression);
}

static void guessed(void)
{
	beyond_reason(doze);
}
#endif

FRAME void probed(void)
{
	char *caller = __builtin_return_address(0);

	MUST(caller < __executable_start || caller > etext);
	doze();
}

static size_t offset_in_file(void (*function)(void))
{
	Elf64_Ehdr *file = (Elf64_Ehdr *)__executable_start;
	Elf64_Phdr *segment = (Elf64_Phdr *)(__executable_start + file->e_phoff);

	while (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
		segment++;
	return (char *)function - __executable_start - segment->p_vaddr + segment->p_offset;
}

/* Stands in for a tool such as funclatency, for this process alone. */
static void return_probe(void)
{
	struct perf_event_attr probe = { .size = sizeof(probe), .config = 1, .config1 = (size_t)"/proc/self/exe" };
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");

	probe.config2 = offset_in_file(probed);
	MUST(type && fscanf(type, "%u", &probe.type) == 1);
	MUST(syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) >= 0);
	probed();
}

/* Puts anonymous memory in place of the program's code, as loaders for huge pages do. */
static void moved(void)
{
	char *text = (char *)((size_t)in_coroutine / PAGE * PAGE);
	size_t bytes = (etext - text + PAGE - 1) / PAGE * PAGE;
	char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, text, bytes);
	MUST(mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, text) == text);
	MUST(mprotect(text, bytes, PROT_READ | PROT_EXEC) == 0);
	await_go();
	doze();
}

/* It goes through one stub alone. */
FRAME void call_labs(void)
{
	for (long turn = 0; turn < 10000; turn++)
		MUST(labs(turn) == turn);
}

static void stubs(void)
{
	/* The first call of a function passes the stub that all share. */
	MUST(labs(getpid()) > 0);
	for (long long end = now() + 300 * MS; now() < end;)
		call_labs();
}

/* The linker folds these two. */
FRAME void count_orders(void)
{
	doze();
}

FRAME void count_refunds(void)
{
	doze();
}

FRAME void *end_at_once(void *unused)
{
	return unused;
}

static void threads(void)
{
	for (int round = 0; round < 5000; round++)
		pthread_join(start_thread(end_at_once), NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "context", context },
#ifdef __x86_64__
		{ "planted", planted },
		{ "zero", zero },
		{ "rax", rax },
		{ "expression", expression },
		{ "guessed", guessed },
#endif
		{ "return-probe", return_probe },
		{ "moved", moved },
		{ "stubs", stubs },
		{ "orders", count_orders },
		{ "refunds", count_refunds },
		{ "threads", threads },
		{ 0 },
	};

	return run_mode(modes, argc, argv);
}
