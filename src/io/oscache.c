/*
 * oscache.c
 *	  Looks at the OS cache, and undoes what a read has added to it.  Used by
 *	  every process.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/oscache.h"

/* Linux 6.5 and later.  The C library has no wrapper for it. */
#ifndef SYS_cachestat
#define SYS_cachestat 451
#endif

/* Takes none of the file's locks. */
BgvDirtiness
bgv_dirtiness(int fd, off_t offset, size_t length)
{
	uint64 range[] = {offset, length};
	struct
	{
		uint64 cached, dirty, being_written, evicted, recently_evicted;
	} pages;

	if (syscall(SYS_cachestat, fd, range, &pages, 0) != 0)
		return BGV_RANGE_UNKNOWN;
	return pages.dirty + pages.being_written > 0 ? BGV_RANGE_DIRTY
												 : BGV_RANGE_CLEAN;
}

/* The mapping is never touched, so a truncation cannot raise SIGBUS. */
void
bgv_residency_get(int fd, off_t offset, size_t length, BgvResidency *residency)
{
	void *mapping;

	residency->unit = sysconf(_SC_PAGESIZE);
	residency->start = offset - (off_t) (offset % residency->unit);
	residency->count = 0;
	length += offset - residency->start;
	mapping = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, residency->start);
	if (mapping == MAP_FAILED)
		return;
	if (mincore(mapping, length, residency->cached) == 0)
		residency->count = (length + residency->unit - 1) / residency->unit;
	munmap(mapping, length);
}

/* Evicts what was not cached before. */
void
bgv_residency_restore(int fd, const BgvResidency *residency)
{
	for (size_t i = 0; i < residency->count; i++)
	{
		size_t first = i;

		while (i < residency->count && !(residency->cached[i] & 1))
			i++;
		if (i > first)
			(void) posix_fadvise(
				fd, residency->start + (off_t) (first * residency->unit),
				(off_t) ((i - first) * residency->unit), POSIX_FADV_DONTNEED);
	}
}

bool
bgv_residency_is_whole(const BgvResidency *residency)
{
	size_t cached = 0;

	for (size_t i = 0; i < residency->count; i++)
		cached += residency->cached[i] & 1;
	return cached > 0 && cached == residency->count;
}
