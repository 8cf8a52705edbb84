/*
 * matches.h
 *	  Holds index entries against the rows that they point at.
 */
#ifndef BGV_MATCHES_H
#define BGV_MATCHES_H

#include "deep/check.h"

/* Follows a B-tree's leaves from left to right. */
typedef struct BgvMatcher
{
	BgvIndex *index;
	uint16 *marks;

	/* The last live row among the entries that have the current key. */
	bool has_holder;
	ItemPointerData holder;
	BlockNumber holders_block;

	BlockNumber next_block; /* of the map, in the search for absent entries */
} BgvMatcher;

extern bool bgv_row_is_being_deleted(const char *page, const BgvRows *rows,
									 OffsetNumber root);
extern bool bgv_row_seems_absent(BgvCheck *check, const uint16 *mark,
								 const ItemPointerData *tid);
extern const char *bgv_absent_row_fault(BgvCheck *check, BgvDoubt *doubt);
extern void bgv_prefetch_marks(const BgvCheck *check, const BgvMatcher *matcher,
							   const char *leaf);
extern void bgv_match_entry(BgvCheck *check, BgvMatcher *matcher,
							BlockNumber block, const BgvEntry *entry,
							bool repeats_key);
extern bool bgv_match_remaining_rows(BgvCheck *check, void *state);

#endif
