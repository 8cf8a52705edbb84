/*
 * orphans.c
 *	  Rules for files of no relation.  Runs in a visitor.
 */
#include "postgres.h"

#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "compat.h"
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
 * SET TABLESPACE copies a relation before it changes the catalog.  Where its
 * lock is not logged, it has no transaction ID until then, and so no horizon
 * waits for it.  That lock is the only sign of it.
 */
static bool
may_be_copying_relation(void)
{
	const LockData *locks;

	if (XLogIsNeeded())
		return false;
	locks = GetLockStatusData();
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];
		const PGPROC *holder;

		if (lock->locktag.locktag_type != LOCKTAG_RELATION ||
			lock->locktag.locktag_field1 != MyDatabaseId ||
			!(lock->holdMask & LOCKBIT_ON(AccessExclusiveLock)))
			continue;
		holder = BackendPidGetProc(lock->pid);
		if (holder != NULL && !TransactionIdIsValid(holder->xid))
			return true;
	}
	return false;
}

/*
 * A standby replays the move of a database without a lock, and both copies
 * stand for as long as replay takes between its records.  Each file of the one
 * that the catalog does not name has its namesake in the one that it does.
 */
static bool
may_be_moving_with_database(const BgvFork *fork)
{
	return RecoveryInProgress() && OidIsValid(fork->database) &&
		   fork->tablespace != MyDatabaseTableSpace &&
		   OidIsValid(RelidByRelfilenumber(MyDatabaseTableSpace, fork->number));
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

	if (bytes == 0 || may_be_moving_with_database(&suspect->fork))
		return BGV_HOLDUP_NONE;
	if (suspect->horizon == BGV_HORIZON_UNTAKEN)
	{
		if (may_be_copying_relation())
			return BGV_HOLDUP_TRANSACTIONS;
		suspect->horizon = ReadNextTransactionId();
	}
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
