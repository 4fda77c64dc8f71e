/* Preloaded into a server by scripts/postgres-events. Before the server starts, it prints the names
 * that pg_stat_activity would give each wait event, and exits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *pgstat_get_wait_event_type(unsigned event);
const char *pgstat_get_wait_event(unsigned event);

enum { CLASS_SHIFT = 24, CLASSES = 16, EVENTS = 512 };

static int is_name(const char *name)
{
	return name && strcmp(name, "???") && strcmp(name, "extension") && !strstr(name, "unknown") && name[0] != '<';
}

/* Some classes have one name for any number, or keep further names in shared memory. */
static unsigned events_in(const char *class)
{
	if (!strcmp(class, "InjectionPoint"))
		return 0;
	return strcmp(class, "Extension") && strcmp(class, "BufferPin") ? EVENTS : 1;
}

__attribute__((constructor)) static void ask(void)
{
	for (unsigned number = 1; number < CLASSES; number++) {
		const char *class = pgstat_get_wait_event_type(number << CLASS_SHIFT);
		unsigned listed = 0;

		if (!is_name(class))
			continue;
		printf("%u %s", number, class);
		for (unsigned id = 0; id < events_in(class); id++) {
			const char *name = pgstat_get_wait_event(number << CLASS_SHIFT | id);

			if (!is_name(name))
				continue;
			for (; listed++ < id;)
				printf(" -");
			printf(" %s", name);
		}
		printf("\n");
	}
	exit(0);
}
