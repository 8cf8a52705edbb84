/*
 * orphans.c
 *	  Rules for files of no relation.  Runs in a visitor.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/snapmgr.h"

#include "io/walk.h"
#include "judge/orphans.h"
#include "state/store.h"

int64
bgv_relation_bytes(const BgvFork *relation)
{
	BgvListing listing = {0};
	int64 blocks = 0;

	for (ForkNumber number = MAIN_FORKNUM; number <= MAX_FORKNUM; number++)
	{
		BgvFork fork = bgv_other_fork(relation, number);

		bgv_walk_fork(&listing, &fork, 1);
	}
	for (int i = 0; i < listing.count; i++)
		blocks += listing.segments[i].blocks;
	return blocks * BLCKSZ;
}

/*
 * A file is an orphan once every transaction that could commit as its owner
 * has ended.  A dropped relation's file outlives the commit by a moment, so
 * that must hold at two looks in a row.  The first clears the horizon.
 */
BgvHoldup
bgv_examine_orphan(BgvSuspect *suspect, const BgvOwner *owner)
{
	int64 bytes = owner->ownership == BGV_UNOWNED
					  ? bgv_relation_bytes(&suspect->fork)
					  : 0;
	BgvFinding finding;

	if (bytes == 0)
		return BGV_HOLDUP_NONE;
	if (TransactionIdIsValid(suspect->horizon))
	{
		if (TransactionIdPrecedes(GetLatestSnapshot()->xmin, suspect->horizon))
			return BGV_HOLDUP_TRANSACTIONS;
		suspect->horizon = InvalidTransactionId;
		return BGV_HOLDUP_BUSY;
	}
	bgv_finding_init(&finding, BGV_KIND_ORPHAN_FILE, BGV_SOURCE_ORPHANS,
					 &suspect->fork, InvalidBlockNumber, InvalidBlockNumber);
	finding.names = owner->names;
	BGV_PRINT_TEXT(finding.detail,
				   "no relation owns this file, which takes " INT64_FORMAT
				   " bytes with its forks and segments",
				   bytes);
	bgv_store_record(&finding);
	return BGV_HOLDUP_NONE;
}
