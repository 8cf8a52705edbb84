/*
 * tally.c
 *	  The figures of following the WAL.  The sweeper adds to them, and sessions
 *	  read them.
 */
#include "postgres.h"

#include "wal/tally.h"
#include "wal/walfiles.h"

static BgvWalTally *shared;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	shared = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_wal_tally_area = {"bgverify WAL", sizeof(BgvWalTally),
										  .attach = attach};

/* The position and the pending pages replace the old ones. */
void
bgv_wal_tally_add(const BgvWalTally *step)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	shared->position = step->position;
	shared->pages_pending = step->pages_pending;
	shared->bytes_verified += step->bytes_verified;
	shared->bytes_skipped += step->bytes_skipped;
	shared->pages_verified += step->pages_verified;
	shared->pages_skipped += step->pages_skipped;
	LWLockRelease(lock);
}

static double
share(int64 verified, int64 skipped)
{
	return skipped > 0 ? (double) verified / (double) (verified + skipped) : 1;
}

/* These columns of bgverify.metrics are never NULL, as its others are not. */
void
bgv_wal_tally_columns(BgvRow *row)
{
	XLogRecPtr limit = bgv_wal_limit().lsn;
	BgvWalTally tally;

	BGV_LOCKED(lock, tally = *shared);
	bgv_row_bigint(row, "wal_lag_bytes",
				   XLogRecPtrIsInvalid(tally.position) || tally.position > limit
					   ? 0
					   : (int64) (limit - tally.position));
	bgv_row_bigint(row, "wal_verified_bytes_total", tally.bytes_verified);
	bgv_row_bigint(row, "wal_skipped_bytes_total", tally.bytes_skipped);
	bgv_row_real(row, "wal_verified_ratio",
				 share(tally.bytes_verified, tally.bytes_skipped), false);
	bgv_row_bigint(row, "fresh_pages_pending", tally.pages_pending);
	bgv_row_bigint(row, "fresh_pages_verified_total", tally.pages_verified);
	bgv_row_bigint(row, "fresh_pages_skipped_total", tally.pages_skipped);
	bgv_row_real(row, "fresh_pages_verified_ratio",
				 share(tally.pages_verified, tally.pages_skipped), false);
}
