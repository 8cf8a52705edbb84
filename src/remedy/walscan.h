/*
 * walscan.h
 *	  What the WAL says about a peer's position and pages.
 */
#ifndef BGV_WALSCAN_H
#define BGV_WALSCAN_H

#include "access/xlogdefs.h"
#include "port/pg_crc32c.h"
#include "utils/hsearch.h"

#include "io/relfile.h"

/* A position, and enough to tell it from the same one in another history. */
typedef struct BgvWalMark
{
	XLogRecPtr position;
	TimeLineID timeline;
	pg_crc32c crc; /* of its page of WAL, up to there */
} BgvWalMark;

/* The changes to some blocks of a fork, between two positions. */
typedef struct BgvWalScan
{
	BgvFork fork;
	BlockNumber first; /* may be raised as the work goes on */
	BlockNumber last;
	MemoryContext memory;

	XLogRecPtr start;
	XLogRecPtr end;
	XLogRecPtr truncated;
	HTAB *changes;
} BgvWalScan;

extern XLogRecPtr bgv_wal_record_end(XLogRecPtr insert_position);
extern XLogRecPtr bgv_wal_flush(void);
extern BgvWalMark bgv_wal_mark_replay(void);
extern const char *bgv_wal_mark_fault(const BgvWalMark *mark);
extern const char *bgv_wal_scan(BgvWalScan *scan, XLogRecPtr since);
extern XLogRecPtr bgv_wal_last_change(const BgvWalScan *scan,
									  BlockNumber block);

#endif
