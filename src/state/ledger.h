/*
 * ledger.h
 *	  What passes know of each file, and where its fingerprints are.
 */
#ifndef BGV_LEDGER_H
#define BGV_LEDGER_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "port/pg_crc32c.h"

#include "io/ownfile.h"
#include "io/relfile.h"

#define BGV_LEDGER_PATH BGV_DIRECTORY "/ledger"
#define BGV_LEDGER_MAGIC 0x4C564742 /* "BGVL" */

/* In a record's identity: the file may be a copy, or may have been put back. */
#define BGV_ANY_IDENTITY 0

/* Both structs are written as they are, so a change needs a new version. */

typedef struct BgvLedgerHeader
{
	uint32 magic;
	uint32 version;
	uint64 system_identifier;
	int64 node_id;

	/* Nothing that the passes saw is later than this position. */
	XLogRecPtr position;
	TimeLineID timeline;

	uint32 directory;  /* the identity of the one that it was written in */
	uint32 generation; /* of the fingerprint file */
	pg_crc32c crc;
} BgvLedgerHeader;

/* Blocks are counted from the start of the segment. */
typedef struct BgvLedgerRecord
{
	BgvSegment segment;
	Oid relid;				 /* the committed owner at the time, if known */
	TimestampTz verified_at; /* 0 if never */

	/* Its extent of the fingerprint file. */
	uint64 offset;
	BlockNumber capacity;  /* 0 if it has none */
	BlockNumber witnessed; /* the fingerprints before this must be there */
	BlockNumber data_end;  /* one past the last block that held data */
	pg_crc32c crc;
} BgvLedgerRecord;

typedef struct BgvLedger
{
	FILE *stream; /* NULL if there is no ledger that holds for this node */
	BgvLedgerHeader header;
	bool is_copy;
	bool is_damaged; /* as far as it has been read */
} BgvLedger;

extern void bgv_ledger_open(BgvLedger *ledger, const BgvSegment *from);
extern bool bgv_ledger_next(BgvLedger *ledger, BgvLedgerRecord *record);
extern void bgv_ledger_close(BgvLedger *ledger);
extern bool bgv_ledger_find(const BgvSegment *segment, BgvLedgerRecord *record,
							uint32 *generation);

/* For the sweeper. */
extern void bgv_ledger_discard_if_foreign(void);
extern void bgv_ledger_begin(BgvReplacement *replacement, uint32 generation,
							 XLogRecPtr position);
extern void bgv_ledger_append(BgvReplacement *replacement,
							  BgvLedgerRecord *record);

#endif
