/*
 * guarded.h
 *	  A page with no memory around it.
 *
 * The server's mask functions are not built with a sanitizer, so only a fault
 * can show that one has strayed.  They index the page with 16-bit values.
 */
#ifndef BGV_GUARDED_H
#define BGV_GUARDED_H

#include <sys/mman.h>

#define GUARD_BYTES ((size_t) 4 * (PG_UINT16_MAX + 1))

static inline char *
guarded_page(void)
{
	char *area = mmap(NULL, 2 * GUARD_BYTES + BLCKSZ, PROT_NONE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED ||
		mprotect(area + GUARD_BYTES, BLCKSZ, PROT_READ | PROT_WRITE) != 0)
		abort();
	return area + GUARD_BYTES;
}

#endif
