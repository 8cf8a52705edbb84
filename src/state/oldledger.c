/*
 * oldledger.c
 *	  Format 1 of the ledger knew only which blocks held data.  That becomes
 *	  fingerprints without sums, which the next pass completes.  Runs in the
 *	  sweeper, at its start.
 */
#include "postgres.h"

#include "storage/fd.h"

#include "crc.h"
#include "io/walposition.h"
#include "state/fingerprints.h"
#include "state/oldledger.h"
#include "state/workers.h"

typedef struct Hole
{
	BlockNumber start;
	BlockNumber end;
} Hole;

/* Every block before "end" held data, except perhaps those in the holes. */
typedef struct OldRecord
{
	BgvSegment segment;
	BlockNumber end;
	Hole holes[2];
	XLogRecPtr redo;
	TimestampTz verified_at;
	Oid relid;
	pg_crc32c crc;
} OldRecord;

StaticAssertDecl(sizeof(OldRecord) == 72, "a record of format 1 has padding");

static bool
held_data(const OldRecord *old, BlockNumber block)
{
	for (size_t i = 0; i < lengthof(old->holes); i++)
	{
		if (block >= old->holes[i].start && block < old->holes[i].end)
			return false;
	}
	return block < old->end;
}

/* Returns 0 or an errno. */
static int
write_extent(const OldRecord *old, const BgvLedgerRecord *record)
{
	int error = 0;

	for (BlockNumber first = 0; first < record->capacity && error == 0;
		 first += BGV_GROUP_PAGES)
	{
		BgvWitness witness = {.redo = old->redo};

		for (int i = 0; i < BGV_GROUP_PAGES; i++)
		{
			if (held_data(old, first + i))
				witness.pages[i].raw = BGV_PRINT_SEEN | BGV_PRINT_HAS_DATA;
		}
		error = bgv_witness_write(
			0, record, bgv_segment_start(&record->segment) + first, &witness);
	}
	return error;
}

static int
convert(FILE *stream)
{
	XLogRecPtr redo = bgv_wal_redo();
	BgvReplacement ledger;
	OldRecord old;
	uint64 offset = 0;

	bgv_fingerprints_remove(0);
	bgv_ledger_begin(&ledger, 0, redo);
	while (ledger.error == 0 && fread(&old, sizeof(old), 1, stream) == 1)
	{
		BgvLedgerRecord record = {old.segment, old.relid, old.verified_at,
								  offset};

		if (old.crc != bgv_crc(&old, offsetof(OldRecord, crc)))
			continue;

		/* With a later redo pointer, the data was put back to an earlier time.
		 */
		if (old.segment.fork.fork == MAIN_FORKNUM && old.redo <= redo)
			record.capacity = record.witnessed = record.data_end =
				Min(old.end, RELSEG_SIZE);
		offset += bgv_extent_bytes(record.capacity);
		ledger.error = write_extent(&old, &record);
		bgv_ledger_append(&ledger, &record);
		bgv_heartbeat();
		CHECK_FOR_INTERRUPTS();
	}
	if (ledger.error == 0)
		ledger.error = bgv_fingerprints_sync(0);
	bgv_fingerprints_close();
	return bgv_replace_end(&ledger);
}

/* Returns true if there was such a ledger.  On failure it stays as it is. */
bool
bgv_ledger_migrate(void)
{
	FILE *stream = AllocateFile(BGV_LEDGER_PATH, PG_BINARY_R);
	uint32 header[2];
	bool is_old;
	int error = 0;

	if (stream == NULL)
		return false;
	is_old = fread(header, sizeof(header), 1, stream) == 1 &&
			 header[0] == BGV_LEDGER_MAGIC && header[1] == 1;
	if (is_old)
		error = convert(stream);
	FreeFile(stream);
	if (error != 0)
		ereport(WARNING, errcode(ERRCODE_IO_ERROR),
				errmsg("bgverify could not convert file \"%s\": %s",
					   BGV_LEDGER_PATH, strerror(error)));
	return is_old;
}
