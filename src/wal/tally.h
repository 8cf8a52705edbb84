/*
 * tally.h
 *	  How well following the WAL keeps up.
 */
#ifndef BGV_WAL_TALLY_H
#define BGV_WAL_TALLY_H

#include "access/xlogdefs.h"

#include "shmem.h"
#include "state/row.h"

/* The counts are since the server started. */
typedef struct BgvWalTally
{
	XLogRecPtr position; /* invalid if the WAL is not followed */
	int64 pages_pending;
	int64 bytes_verified;
	int64 bytes_skipped;
	int64 pages_verified;
	int64 pages_skipped;
} BgvWalTally;

extern const BgvSharedArea bgv_wal_tally_area;

extern void bgv_wal_tally_add(const BgvWalTally *step);
extern void bgv_wal_tally_columns(BgvRow *row);

#endif
