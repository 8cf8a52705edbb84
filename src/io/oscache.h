/*
 * oscache.h
 *	  What the OS cache holds of a file.
 */
#ifndef BGV_OSCACHE_H
#define BGV_OSCACHE_H

#include "page/rules.h"

#define BGV_SMALLEST_MEMORY_PAGE 4096

/* Which memory pages of a range of at most one chunk are cached. */
typedef struct BgvResidency
{
	off_t start;
	size_t unit;
	size_t count; /* 0 if unknown */
	unsigned char
		cached[(size_t) BGV_CHUNK_PAGES * BLCKSZ / BGV_SMALLEST_MEMORY_PAGE +
			   2];
} BgvResidency;

typedef enum BgvDirtiness
{
	BGV_RANGE_CLEAN,
	BGV_RANGE_DIRTY, /* some of it has yet to reach the medium */
	BGV_RANGE_UNKNOWN
} BgvDirtiness;

extern BgvDirtiness bgv_dirtiness(int fd, off_t offset, size_t length);
extern void bgv_residency_get(int fd, off_t offset, size_t length,
							  BgvResidency *residency);
extern void bgv_residency_restore(int fd, const BgvResidency *residency);
extern bool bgv_residency_is_whole(const BgvResidency *residency);

#endif
