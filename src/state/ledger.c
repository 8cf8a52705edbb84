/*
 * ledger.c
 *	  The file of per-file records.  The sweeper writes it; sessions read it.
 *
 * After an eight-byte header come fixed-size records in the order of a pass,
 * each with its own CRC.  So one relation's records can be found without
 * reading the rest, and a damaged record costs only itself.
 */
#include "postgres.h"

#include <unistd.h>

#include "storage/fd.h"

#include "crc.h"
#include "state/ledger.h"

#define LEDGER_VERSION 1

static const uint32 header[2] = {0x4C564742 /* "BGVL" */, LEDGER_VERSION};

StaticAssertDecl(sizeof(BgvLedgerRecord) == 72, "a ledger record has padding");

static BlockNumber
gap_between(const BgvHole *a, const BgvHole *b)
{
	BlockNumber start = Max(a->start, b->start);
	BlockNumber end = Min(a->end, b->end);

	return start > end ? start - end : 0;
}

/* With none spare, the nearest hole grows: knowing less is always safe. */
void
bgv_seen_add_hole(BgvSeen *seen, BlockNumber start, BlockNumber end)
{
	BgvHole hole = {start, end};
	BgvHole *nearest = NULL;
	BgvHole *spare = NULL;

	for (BgvHole *other = seen->holes; other < seen->holes + BGV_HOLES; other++)
	{
		if (other->end == 0)
			spare = other;
		else if (nearest == NULL ||
				 gap_between(other, &hole) < gap_between(nearest, &hole))
			nearest = other;
	}
	if (nearest != NULL && (spare == NULL || gap_between(nearest, &hole) == 0))
		*nearest =
			(BgvHole){Min(nearest->start, start), Max(nearest->end, end)};
	else if (spare != NULL)
		*spare = hole;
}

bool
bgv_seen_had_data(const BgvSeen *seen, BlockNumber block)
{
	for (int i = 0; i < BGV_HOLES; i++)
	{
		if (block >= seen->holes[i].start && block < seen->holes[i].end)
			return false;
	}
	return block < seen->end;
}

static pg_crc32c
crc_of(const BgvLedgerRecord *record)
{
	return bgv_crc(record, offsetof(BgvLedgerRecord, crc));
}

static void
seek_record(BgvLedger *ledger, int64 number)
{
	(void) fseeko(ledger->stream,
				  (off_t) (sizeof(header) + number * sizeof(BgvLedgerRecord)),
				  SEEK_SET);
}

/* Opens the ledger at the first record that is not before "from". */
void
bgv_ledger_open(BgvLedger *ledger, const BgvSegment *from)
{
	uint32 found[lengthof(header)];
	int64 low = 0;
	int64 high;

	ledger->stream = AllocateFile(BGV_LEDGER_PATH, PG_BINARY_R);
	if (ledger->stream == NULL)
		return;
	if (fread(found, sizeof(found), 1, ledger->stream) != 1 ||
		memcmp(found, header, sizeof(header)) != 0 ||
		fseeko(ledger->stream, 0, SEEK_END) != 0)
	{
		bgv_ledger_close(ledger);
		return;
	}
	high = ftello(ledger->stream) / (int64) sizeof(BgvLedgerRecord);
	while (low < high)
	{
		int64 middle = (low + high) / 2;
		BgvLedgerRecord record;

		seek_record(ledger, middle);
		if (bgv_ledger_next(ledger, &record) &&
			bgv_segment_compare(&record.segment, from) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	seek_record(ledger, low);
}

bool
bgv_ledger_next(BgvLedger *ledger, BgvLedgerRecord *record)
{
	while (ledger->stream != NULL &&
		   fread(record, sizeof(*record), 1, ledger->stream) == 1)
	{
		if (record->crc == crc_of(record))
			return true;
	}
	return false;
}

void
bgv_ledger_close(BgvLedger *ledger)
{
	if (ledger->stream != NULL)
		FreeFile(ledger->stream);
	ledger->stream = NULL;
}

/*
 * If the data was put back to an earlier time and the ledger was not, files
 * would seem to have shrunk.  That shows only until WAL has caught up, so the
 * sweeper asks as soon as it starts.
 */
void
bgv_ledger_discard_if_after(XLogRecPtr redo)
{
	BgvLedgerRecord record;
	BgvLedger ledger;
	bool after = false;

	bgv_ledger_open(&ledger, &(BgvSegment){0});
	while (!after && bgv_ledger_next(&ledger, &record))
		after = record.lsn > redo;
	bgv_ledger_close(&ledger);
	if (after && unlink(BGV_LEDGER_PATH) == 0)
		ereport(
			LOG,
			errmsg(
				"bgverify forgot what earlier passes saw, as the cluster was put back to an earlier time"));
}

void
bgv_ledger_begin(BgvReplacement *replacement)
{
	bgv_replace_begin(replacement, BGV_LEDGER_PATH);
	bgv_replace_write(replacement, header, sizeof(header));
}

void
bgv_ledger_append(BgvReplacement *replacement, BgvLedgerRecord *record)
{
	record->crc = crc_of(record);
	bgv_replace_write(replacement, record, sizeof(*record));
}
