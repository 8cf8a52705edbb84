/*
 * checksum.h
 *	  The server's page checksum, computed for many pages at once.
 */
#ifndef BGV_CHECKSUM_H
#define BGV_CHECKSUM_H

#include "storage/block.h"

/* Fills sums[] for consecutive pages, which it does not modify. */
typedef void (*BgvChecksumFunction)(const char *pages, BlockNumber first,
									int count, uint16 *sums);

typedef struct BgvChecksumKernel
{
	const char *name;
	BgvChecksumFunction compute;
} BgvChecksumKernel;

#define BGV_MAX_KERNELS 3

extern int bgv_checksum_kernels(BgvChecksumKernel *kernels);
extern void bgv_checksum_pages(const char *pages, BlockNumber first, int count,
							   uint16 *sums);

#endif
