/*
 * odd_system.c
 *	  Preloaded into a test server, to stand in for other machines.  Each
 *	  behaviour lasts while a file of its name is in the folder $BGV_ODD_SYSTEM.
 *
 *	  busy_storage		large synchronous reads are slow
 *	  changing_reads	reads of the file that this links to are garbled
 *	  dead_resolver		lookups of names in .invalid hang
 *	  old_kernel		there is no RWF_DONTCACHE and no cachestat()
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define CACHESTAT 451
#define REAL(function) ((__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

static bool
find_switch(const char *behaviour, struct stat *status)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("BGV_ODD_SYSTEM"), behaviour);
	return stat(path, status) == 0;
}

static bool
is_on(const char *behaviour)
{
	return find_switch(behaviour, &(struct stat){0});
}

static bool
is_on_for(const char *behaviour, int fd)
{
	struct stat target;
	struct stat file;

	return find_switch(behaviour, &target) && fstat(fd, &file) == 0 &&
		   file.st_dev == target.st_dev && file.st_ino == target.st_ino;
}

ssize_t
preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	static unsigned reads;
	ssize_t bytes;

	if (flags != 0 && is_on("old_kernel"))
	{
		errno = EOPNOTSUPP;
		return -1;
	}
	if (parts[0].iov_len > 8192 && is_on("busy_storage"))
		usleep(200 * 1000);
	bytes = REAL(preadv2)(fd, parts, count, offset, flags);

	/* In the first page's checksum, where no flip goes unnoticed. */
	if (bytes > 0 && offset == 0 && is_on_for("changing_reads", fd))
		((unsigned char *) parts[0].iov_base)[8] ^= 1 << reads++ % 8;
	return bytes;
}

int
getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
			struct addrinfo **result)
{
	if (name == NULL || strstr(name, ".invalid") == NULL)
		return REAL(getaddrinfo)(name, service, hints, result);
	while (is_on("dead_resolver"))
		usleep(100 * 1000);
	return EAI_NONAME;
}

long
syscall(long number, ...)
{
	long a[6];
	va_list arguments;

	if (number == CACHESTAT && is_on("old_kernel"))
	{
		errno = ENOSYS;
		return -1;
	}
	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(arguments, long);
	va_end(arguments);
	return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
