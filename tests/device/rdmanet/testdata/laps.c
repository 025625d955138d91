/*
 * usage: laps listen|dial HOST PORT SIZE
 *
 * The listening end prints its port, and echoes SIZE bytes at a time. The dialling
 * end reads numbers until 0, makes that many round trips for each, and prints the
 * nanoseconds that they took.
 */
#include <arpa/inet.h>
#include <err.h>
#include <rdma/rsocket.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long must(long result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

static void give(int fd, char *buf, long size)
{
	for (long done = 0; done < size;)
		done += must(rsend(fd, buf + done, size - done, 0), "rsend");
}

/* take returns 0 at the end of the stream. */
static int take(int fd, char *buf, long size)
{
	for (long done = 0, n; done < size; done += n)
		if (!(n = must(rrecv(fd, buf + done, size - done, 0), "rrecv")))
			return 0;
	return 1;
}

static long now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: laps listen|dial HOST PORT SIZE");
	struct sockaddr_in in = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(argv[2]), .sin_port = htons(atoi(argv[3]))};
	struct sockaddr *address = (struct sockaddr *)&in;
	socklen_t length = sizeof in;
	long size = atol(argv[4]);
	char *buf = calloc(1, size);
	int fd = must(rsocket(AF_INET, SOCK_STREAM, 0), "rsocket");

	if (!buf)
		err(1, "calloc");
	setlinebuf(stdout);
	if (!strcmp(argv[1], "listen")) {
		must(rbind(fd, address, length), "rbind");
		must(rlisten(fd, 1), "rlisten");
		must(rgetsockname(fd, address, &length), "rgetsockname");
		printf("%d\n", ntohs(in.sin_port));
		fd = must(raccept(fd, NULL, NULL), "raccept");
		while (take(fd, buf, size))
			give(fd, buf, size);
	} else {
		must(rconnect(fd, address, length), "rconnect");
		for (long trips; scanf("%ld", &trips) == 1 && trips > 0;) {
			long start = now();
			while (trips--) {
				give(fd, buf, size);
				if (!take(fd, buf, size))
					errx(1, "the peer has closed");
			}
			printf("%ld\n", now() - start);
		}
	}
	return must(rclose(fd), "rclose");
}
