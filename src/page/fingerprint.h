/*
 * fingerprint.h
 *	  A page cannot change without WAL.
 */
#ifndef BGV_FINGERPRINT_H
#define BGV_FINGERPRINT_H

#include "access/transam.h"

#include "page/layout.h"

/* Blocks of a segment whose fingerprints share a redo pointer and a CRC. */
#define BGV_GROUP_PAGES 128

/* The low bits of "raw".  With none, nothing is known of the block. */
#define BGV_PRINT_SEEN 0x1
#define BGV_PRINT_HAS_DATA 0x2 /* so only a truncation may remove it */
#define BGV_PRINT_HAS_SUMS 0x4
#define BGV_PRINT_FLAGS 0x7

/* Stored as it is. */
typedef struct BgvFingerprint
{
	uint32 raw;	   /* the page's checksum before it is folded, and the flags */
	uint32 masked; /* the same of its masked image, which hints leave alone */
} BgvFingerprint;

/*
 * What passes saw of one group.  Each page was read after the checkpoint that
 * began at "redo" had ended, and so with every change up to that position.
 */
typedef struct BgvWitness
{
	XLogRecPtr redo;
	FullTransactionId horizon; /* all before it had ended by then, if valid */
	BgvFingerprint pages[BGV_GROUP_PAGES];
} BgvWitness;

extern BgvFingerprint bgv_fingerprint_of(const char *page, BlockNumber block,
										 BgvLayout layout, uint32 sum);
extern bool bgv_witness_contradicts(const BgvWitness *witness, const char *page,
									BlockNumber block, BgvFingerprint now);

typedef enum BgvTestimony
{
	BGV_WITNESS_SILENT, /* it has no fingerprint of this version */
	BGV_WITNESS_AGREES,
	BGV_WITNESS_DISAGREES
} BgvTestimony;

extern BgvTestimony bgv_witness_compare(const BgvWitness *witness,
										const char *page, BlockNumber block,
										BgvLayout layout);

static inline int
bgv_place_in_group(BlockNumber block)
{
	return (int) (block % RELSEG_SIZE % BGV_GROUP_PAGES);
}

/* The witness may be NULL. */
static inline BgvFingerprint
bgv_witness_print(const BgvWitness *witness, BlockNumber block)
{
	return witness != NULL ? witness->pages[bgv_place_in_group(block)]
						   : (BgvFingerprint){0};
}

static inline bool
bgv_print_has(BgvFingerprint print, uint32 flags)
{
	return (print.raw & flags) != 0;
}

/* Is the page with this sum the same, hints and all, as when it was seen? */
static inline bool
bgv_print_is_current(BgvFingerprint print, uint32 sum)
{
	return bgv_print_has(print, BGV_PRINT_HAS_SUMS) &&
		   ((print.raw ^ sum) & ~BGV_PRINT_FLAGS) == 0;
}

#endif
