/* An HTTP server with one thread, on the unix socket argv[1]. One request in fifty makes a slow call. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void call_billing(void)
{
	usleep(200000);
}

static void handle(int client)
{
	static const char answer[] = "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n";
	static unsigned requests;
	char request[4096];

	if (read(client, request, sizeof(request)) > 0 && ++requests % 50 == 0)
		call_billing();
	send(client, answer, strlen(answer), MSG_NOSIGNAL);
	close(client);
}

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	strncpy(address.sun_path, argv[argc - 1], sizeof(address.sun_path) - 1);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 64))
		return 1;
	for (;;)
		handle(accept(listener, NULL, NULL));
}
