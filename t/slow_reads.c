/*
 * slow_reads.c
 *	  Preloaded into a test server: makes large reads slow, as busy storage
 *	  does, while the file named by BGV_SLOW_READS exists.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t
pread(int fd, void *buffer, size_t length, off_t offset)
{
	const char *flag = getenv("BGV_SLOW_READS");

	if (length > 8192 && flag != NULL && access(flag, F_OK) == 0)
		usleep(200 * 1000);
	return syscall(SYS_pread64, fd, buffer, length, offset);
}
