/*
 * checksum.h
 *	  The server's page checksum, computed for many pages at once.
 */
#ifndef BGV_CHECKSUM_H
#define BGV_CHECKSUM_H

#include "storage/block.h"

/*
 * Fills sums[] for consecutive pages, which it does not modify.  A sum has all
 * 32 bits, and covers the block number and every byte but the stored checksum.
 */
typedef void (*BgvChecksumFunction)(const char *pages, BlockNumber first,
									int count, uint32 *sums);

typedef struct BgvChecksumKernel
{
	const char *name;
	BgvChecksumFunction compute;
} BgvChecksumKernel;

#define BGV_MAX_KERNELS 3

extern int bgv_checksum_kernels(BgvChecksumKernel *kernels);
extern void bgv_checksum_pages(const char *pages, BlockNumber first, int count,
							   uint32 *sums);

/* The checksum that the server stores for a page with this sum. */
static inline uint16
bgv_fold_checksum(uint32 sum)
{
	return (uint16) (sum % PG_UINT16_MAX + 1);
}

#endif
