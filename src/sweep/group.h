/*
 * group.h
 *	  The group of fingerprints that a reader has in hand.
 */
#ifndef BGV_GROUP_H
#define BGV_GROUP_H

#include "page/fingerprint.h"
#include "sweep/plan.h"

typedef struct BgvGroup
{
	BgvPlanFile *file; /* NULL if none is in hand */
	BlockNumber first;
	bool is_stored;
	BgvWitness stored;

	/* What this pass makes of it. */
	BgvWitness next;
	bool renewed[BGV_GROUP_PAGES];
	XLogRecPtr newest_lsn;
} BgvGroup;

extern const BgvWitness *bgv_group_open(BgvGroup *group, BgvPlan *plan,
										BgvPlanFile *file, BlockNumber block);
extern void bgv_group_renew(BgvGroup *group, BlockNumber block,
							BgvFingerprint print, XLogRecPtr lsn);
extern void bgv_group_advance(BgvGroup *group, BgvPlan *plan, BlockNumber next);

#endif
