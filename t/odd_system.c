/*
 * odd_system.c
 *	  Preloaded into a test server, to stand in for other machines.  Each
 *	  behaviour lasts while a file of its name is in the folder $BGV_ODD_SYSTEM.
 *
 *	  busy_storage		large synchronous reads are slow
 *	  changing_reads	reads of the file that this links to are garbled
 *	  clock_step		the time of day is off by the seconds that this links to
 *	  dead_resolver		lookups of names in .invalid hang
 *	  hung_CALL			that call hangs, deaf to signals, in the directory that
 *						this links to; the file "hanging" appears
 *	  lose_INODE_BLOCK	the next write of that page is dropped, and this file
 *						goes
 *	  old_kernel		there is no RWF_DONTCACHE and no cachestat()
 *	  panic				the next process to connect to a database panics
 *	  hung_server		as hung_open, for only the server's own opens
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <netdb.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define CACHESTAT 451
#define PANIC 23
#define REAL(function) ((__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

#define SWITCH(behaviour) switch_path(behaviour, (char[PATH_MAX]){0})

static const char *
switch_path(const char *behaviour, char *path)
{
	snprintf(path, PATH_MAX, "%s/%s", getenv("BGV_ODD_SYSTEM"), behaviour);
	return path;
}

static bool
find_switch(const char *behaviour, struct stat *status)
{
	return stat(SWITCH(behaviour), status) == 0;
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

static void
hang_at_path(const char *behaviour, const char *path)
{
	char hung[PATH_MAX];
	char real[PATH_MAX];
	sigset_t all;
	sigset_t before;
	int error = errno;

	if (is_on(behaviour) && realpath(SWITCH(behaviour), hung) != NULL &&
		realpath(path, real) != NULL && strncmp(real, hung, strlen(hung)) == 0)
	{
		sigfillset(&all);
		pthread_sigmask(SIG_BLOCK, &all, &before);
		mkdir(SWITCH("hanging"), S_IRWXU);
		while (is_on(behaviour))
			usleep(20 * 1000);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	errno = error;
}

static void
hang_at_fd(const char *behaviour, int fd)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	hang_at_path(behaviour, path);
}

int
open(const char *path, int flags, ...)
{
	va_list arguments;
	int mode;

	va_start(arguments, flags);
	mode = va_arg(arguments, int);
	va_end(arguments);
	hang_at_path("hung_open", path);
	if ((flags & O_ACCMODE) == O_RDWR)
		hang_at_path("hung_server", path);
	return REAL(open)(path, flags, mode);
}

int
close(int fd)
{
	hang_at_fd("hung_close", fd);
	return REAL(close)(fd);
}

DIR *
opendir(const char *path)
{
	hang_at_path("hung_opendir", path);
	return REAL(opendir)(path);
}

struct dirent *
readdir(DIR *directory)
{
	hang_at_fd("hung_readdir", dirfd(directory));
	return REAL(readdir)(directory);
}

int
statx(int directory, const char *path, int flags, unsigned mask,
	  struct statx *status)
{
	if (directory == AT_FDCWD)
		hang_at_path("hung_statx", path);
	else
		hang_at_fd("hung_statx", directory);
	return REAL(statx)(directory, path, flags, mask, status);
}

int
io_submit(aio_context_t context, long count, struct iocb **requests)
{
	long accepted;

	for (long i = 0; i < count; i++)
		hang_at_fd("hung_io_submit", requests[i]->aio_fildes);
	accepted = syscall(SYS_io_submit, context, count, requests);
	return accepted < 0 ? -errno : accepted;
}

static long
clock_step(void)
{
	char seconds[32] = "";
	int error = errno;

	(void) !readlink(SWITCH("clock_step"), seconds, sizeof(seconds) - 1);
	errno = error;
	return atol(seconds);
}

int
gettimeofday(struct timeval *now, void *zone)
{
	struct timespec real;

	clock_gettime(CLOCK_REALTIME, &real);
	*now = (struct timeval){real.tv_sec + clock_step(), real.tv_nsec / 1000};
	return 0;
}

time_t
time(time_t *result)
{
	struct timeval now;

	gettimeofday(&now, NULL);
	return result != NULL ? *result = now.tv_sec : now.tv_sec;
}

/* These are the server's, and missing in other programs. */
extern bool errstart(int level, const char *domain) __attribute__((weak));
extern int errmsg_internal(const char *format, ...) __attribute__((weak));
extern void errfinish(const char *file, int line, const char *function)
	__attribute__((weak));

FILE *
fopen(const char *path, const char *mode)
{
	if (errstart != NULL && strstr(path, "/PG_VERSION") != NULL &&
		unlink(SWITCH("panic")) == 0 && errstart(PANIC, NULL))
	{
		errmsg_internal("could not fsync file");
		errfinish(__FILE__, __LINE__, "register_dirty_segment");
	}
	return REAL(fopen)(path, mode);
}

static bool
is_lost(int fd, size_t length, off_t offset)
{
	char behaviour[64];
	struct stat file;
	int error = errno;
	bool lost = false;

	if (length == 8192 && fstat(fd, &file) == 0)
	{
		snprintf(behaviour, sizeof(behaviour), "lose_%lu_%ld",
				 (unsigned long) file.st_ino, (long) (offset / 8192));
		lost = unlink(SWITCH(behaviour)) == 0;
	}
	errno = error;
	return lost;
}

ssize_t
pwrite(int fd, const void *data, size_t length, off_t offset)
{
	return is_lost(fd, length, offset) ? (ssize_t) length
									   : REAL(pwrite)(fd, data, length, offset);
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
	hang_at_fd("hung_preadv2", fd);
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
