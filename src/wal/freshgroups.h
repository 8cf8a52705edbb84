/*
 * freshgroups.h
 *	  The groups of fingerprints whose pages have changed.
 */
#ifndef BGV_FRESHGROUPS_H
#define BGV_FRESHGROUPS_H

#include "sweep/plan.h"

typedef struct BgvFreshGroup
{
	BgvFork fork;
	BlockNumber first;
	int pages; /* about how many of them are fresh */
} BgvFreshGroup;

typedef struct BgvFreshGroups
{
	int count;
	BgvFreshGroup *items;
} BgvFreshGroups;

extern void bgv_fresh_groups_note(const BgvFork *fork, BlockNumber block);
extern bool bgv_fresh_groups_exist(void);
extern BgvFreshGroups bgv_fresh_groups_take(void);
extern void bgv_fresh_groups_list(const BgvFreshGroups *groups,
								  BgvListing *listing);
extern bool bgv_fresh_groups_reach(const BgvFreshGroups *groups,
								   const BgvSegment *segment);

#endif
