/* A pre-forking server on a unix socket, which is too slow for its clients. It starts at the test's word. */
#include "asleep.h"
#include "queued.h"
#include <sys/un.h>
#include <sys/wait.h>

#define WORKERS 4
#define CLIENTS 16
#define ROUNDS 25
#define SERVICE_NS (20 * MS)

static const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = "forker.sock" };

/* Answers each client with when it was accepted. */
FRAME void serve(int listener)
{
	for (;;) {
		struct bracket taken = { .least = now() };
		int client = accept(listener, NULL, NULL);

		taken.most = now();
		MUST(client >= 0 && write(client, &taken, sizeof(taken)) == sizeof(taken));
		idle_for(SERVICE_NS);
		close(client);
	}
}

FRAME void *ask(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		int server = socket(AF_UNIX, SOCK_STREAM, 0);
		struct bracket queued = { .least = now() }, taken;

		MUST(connect(server, (const void *)&address, sizeof(address)) == 0);
		queued.most = now();
		MUST(read(server, &taken, sizeof(taken)) == sizeof(taken));
		tell_bracket("queued", between(queued, taken));
		close(server);
	}
	return unused;
}

int main(void)
{
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	pthread_t clients[CLIENTS];

	MUST(bind(listener, (const void *)&address, sizeof(address)) == 0 && listen(listener, 64) == 0);
	for (int worker = 0; worker < WORKERS; worker++)
		if (fork() == 0)
			serve(listener);
	await_go();
	for (int client = 0; client < CLIENTS; client++)
		clients[client] = start_thread(ask);
	for (int client = 0; client < CLIENTS; client++)
		pthread_join(clients[client], NULL);
	tell("done", CLIENTS * ROUNDS);
	pause();
}
