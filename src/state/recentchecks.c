/*
 * recentchecks.c
 *	  A ring of the latest checks, as only the sweeper writes the ledger.  Runs
 *	  in sessions.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "state/recentchecks.h"

typedef struct Ring
{
	uint64 added;
	BgvRecentCheck checks[BGV_RECENT_CHECKS];
} Ring;

static Ring *ring;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	ring = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_recent_checks_area = {"bgverify recent checks",
											  sizeof(Ring), .attach = attach};

void
bgv_recent_checks_add(BgvFork relation)
{
	BgvRecentCheck check = {relation, GetCurrentTimestamp()};

	BGV_LOCKED(lock, ring->checks[ring->added++ % BGV_RECENT_CHECKS] = check);
}

/* Returns BGV_RECENT_CHECKS entries. */
BgvRecentCheck *
bgv_recent_checks_copy(void)
{
	BgvRecentCheck *copy = palloc(sizeof(ring->checks));

	BGV_LOCKED(lock, memcpy(copy, ring->checks, sizeof(ring->checks)));
	return copy;
}
