/* A module for PostgreSQL 15 that needs no headers. Its function keeps one of the server's own spinlocks for a while. */
#include <unistd.h>

extern volatile unsigned char *ShmemLock;
int s_lock(volatile unsigned char *lock, const char *file, int line, const char *function);

/* Pg_magic_struct, for a server with the default limits. */
const void *Pg_magic_func(void)
{
	static const struct {
		int bytes, version, most_arguments, most_keys, name_bytes, passes_by_value;
		char product[32];
	} magic = { sizeof(magic), 1500, 100, 32, 64, 1, "PostgreSQL" };

	return &magic;
}

const int *pg_finfo_keep_spinlock(void)
{
	static const int convention = 1;

	return &convention;
}

long keep_spinlock(void)
{
	s_lock(ShmemLock, __FILE__, __LINE__, __func__);
	sleep(1);
	__atomic_clear(ShmemLock, __ATOMIC_RELEASE);
	return 0;
}
