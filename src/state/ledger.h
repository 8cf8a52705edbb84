/*
 * ledger.h
 *	  What the last pass saw of each file.
 */
#ifndef BGV_LEDGER_H
#define BGV_LEDGER_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "port/pg_crc32c.h"

#include "io/ownfile.h"
#include "io/relfile.h"

#define BGV_LEDGER_PATH BGV_DIRECTORY "/ledger"
#define BGV_HOLES 2

/* Blocks of one segment, from "start" up to but not including "end". */
typedef struct BgvHole
{
	BlockNumber start;
	BlockNumber end;
} BgvHole;

/* Every block before "end" held data, except perhaps those in the holes. */
typedef struct BgvSeen
{
	BlockNumber end;
	BgvHole holes[BGV_HOLES];
} BgvSeen;

/* Written as it is, so changing it needs a new LEDGER_VERSION. */
typedef struct BgvLedgerRecord
{
	BgvSegment segment;
	BgvSeen seen;
	XLogRecPtr lsn; /* a checkpoint's redo pointer from before the read */
	TimestampTz verified_at; /* 0 if never */
	Oid relid;				 /* the committed owner at the time, if known */
	pg_crc32c crc;
} BgvLedgerRecord;

typedef struct BgvLedger
{
	FILE *stream; /* NULL if there is no ledger */
} BgvLedger;

extern void bgv_seen_add_hole(BgvSeen *seen, BlockNumber start,
							  BlockNumber end);
extern bool bgv_seen_had_data(const BgvSeen *seen, BlockNumber block);

extern void bgv_ledger_open(BgvLedger *ledger, const BgvSegment *from);
extern bool bgv_ledger_next(BgvLedger *ledger, BgvLedgerRecord *record);
extern void bgv_ledger_close(BgvLedger *ledger);
extern void bgv_ledger_discard_if_after(XLogRecPtr redo);
extern void bgv_ledger_begin(BgvReplacement *replacement);
extern void bgv_ledger_append(BgvReplacement *replacement,
							  BgvLedgerRecord *record);

#endif
