/*
 * ledger.c
 *	  The file of per-file records.  The sweeper writes it; all others read it.
 *
 * After a header come fixed-size records in the order of a pass, each with its
 * own CRC.  So one relation's records can be found without reading the rest,
 * and a damaged record costs only itself.
 *
 * What a page held at a position of the WAL is a fact about the cluster, not
 * about one disk.  So the ledger holds for any copy whose WAL includes all that
 * the passes saw.  When a file was last verified holds only for one node.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/timeline.h"
#include "storage/fd.h"

#include "crc.h"
#include "io/walposition.h"
#include "state/ledger.h"
#include "state/passes.h"

#define LEDGER_VERSION 2

StaticAssertDecl(sizeof(BgvLedgerHeader) == 48, "the header has padding");
StaticAssertDecl(sizeof(BgvLedgerRecord) == 64, "a record has padding");

static pg_crc32c
crc_of_header(const BgvLedgerHeader *header)
{
	return bgv_crc(header, offsetof(BgvLedgerHeader, crc));
}

static pg_crc32c
crc_of_record(const BgvLedgerRecord *record)
{
	return bgv_crc(record, offsetof(BgvLedgerRecord, crc));
}

/* Is it from another cluster, or from a future that this node never had? */
static bool
is_foreign(const BgvLedgerHeader *header)
{
	TimeLineID timeline = bgv_wal_timeline();
	ListCell *cell;

	if (header->system_identifier != GetSystemIdentifier() ||
		header->position > bgv_wal_end())
		return true;
	if (header->timeline == timeline)
		return false;
	foreach(cell, readTimeLineHistory(timeline))
	{
		const TimeLineHistoryEntry *ancestor = lfirst(cell);

		if (ancestor->tli == header->timeline)
			return header->position > ancestor->end;
	}
	return true;
}

/* Leaves the stream open only if the header is sound. */
static void
read_header(BgvLedger *ledger)
{
	BgvLedgerHeader *header = &ledger->header;

	*ledger = (BgvLedger){.stream = AllocateFile(BGV_LEDGER_PATH, PG_BINARY_R)};
	if (ledger->stream == NULL)
		ledger->is_damaged = errno != ENOENT;
	else if (fread(header, sizeof(*header), 1, ledger->stream) != 1 ||
			 header->magic != BGV_LEDGER_MAGIC ||
			 header->version != LEDGER_VERSION ||
			 header->crc != crc_of_header(header))
	{
		bgv_ledger_close(ledger);
		*ledger = (BgvLedger){.is_damaged = true};
	}
}

static void
seek_record(BgvLedger *ledger, int64 number)
{
	(void) fseeko(
		ledger->stream,
		(off_t) (sizeof(BgvLedgerHeader) + number * sizeof(BgvLedgerRecord)),
		SEEK_SET);
}

/* Opens the ledger at the first record that is not before "from". */
void
bgv_ledger_open(BgvLedger *ledger, const BgvSegment *from)
{
	int64 low = 0;
	int64 high;

	read_header(ledger);
	if (ledger->stream == NULL)
		return;
	if (is_foreign(&ledger->header) || fseeko(ledger->stream, 0, SEEK_END) != 0)
	{
		bgv_ledger_close(ledger);
		*ledger = (BgvLedger){0};
		return;
	}
	ledger->is_copy = ledger->header.directory != bgv_own_directory_identity();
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

static bool
is_plausible(const BgvLedgerRecord *record)
{
	return (uint32) record->segment.fork.fork <= MAX_FORKNUM &&
		   record->segment.segno <= MaxBlockNumber / RELSEG_SIZE &&
		   record->offset <= PG_INT64_MAX / 2 &&
		   record->capacity <= RELSEG_SIZE &&
		   record->witnessed <= record->capacity &&
		   record->data_end <= record->witnessed;
}

bool
bgv_ledger_next(BgvLedger *ledger, BgvLedgerRecord *record)
{
	while (ledger->stream != NULL &&
		   fread(record, sizeof(*record), 1, ledger->stream) == 1)
	{
		if (record->crc != crc_of_record(record) || !is_plausible(record))
		{
			ledger->is_damaged = true;
			continue;
		}
		if (ledger->is_copy)
			record->segment.identity = BGV_ANY_IDENTITY;
		if (ledger->header.node_id != bgv_node_id())
			record->verified_at = 0;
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

/* One segment's record, and the generation that its extent is in. */
bool
bgv_ledger_find(const BgvSegment *segment, BgvLedgerRecord *record,
				uint32 *generation)
{
	BgvLedger ledger;
	bool found;

	bgv_ledger_open(&ledger, segment);
	found = bgv_ledger_next(&ledger, record) &&
			bgv_segment_compare(&record->segment, segment) == 0;
	bgv_ledger_close(&ledger);
	*generation = ledger.header.generation;
	return found;
}

/*
 * If the data was put back to an earlier time and the ledger was not, files
 * would seem to have shrunk.  That shows only until WAL has caught up, so the
 * sweeper asks as soon as it starts.
 */
void
bgv_ledger_discard_if_foreign(void)
{
	BgvLedger ledger;
	bool foreign;

	read_header(&ledger);
	foreign = ledger.stream != NULL && is_foreign(&ledger.header);
	bgv_ledger_close(&ledger);
	if (foreign && unlink(BGV_LEDGER_PATH) == 0)
		ereport(
			LOG,
			errmsg(
				"bgverify forgot what earlier passes saw, as the cluster was put back to an earlier time"));
}

/* A standby that restarts may not yet have reached the timeline it was on. */
static TimeLineID
timeline_of(XLogRecPtr end)
{
	return tliOfPointInHistory(Max(end, 1) - 1,
							   readTimeLineHistory(bgv_wal_timeline()));
}

void
bgv_ledger_begin(BgvReplacement *replacement, uint32 generation,
				 XLogRecPtr position)
{
	BgvLedgerHeader header = {
		.magic = BGV_LEDGER_MAGIC,
		.version = LEDGER_VERSION,
		.system_identifier = GetSystemIdentifier(),
		.node_id = bgv_node_id(),
		.position = position,
		.timeline = timeline_of(position),
		.directory = bgv_own_directory_identity(),
		.generation = generation,
	};

	header.crc = crc_of_header(&header);
	bgv_replace_begin(replacement, BGV_LEDGER_PATH);
	bgv_replace_write(replacement, &header, sizeof(header));
}

void
bgv_ledger_append(BgvReplacement *replacement, BgvLedgerRecord *record)
{
	record->crc = crc_of_record(record);
	bgv_replace_write(replacement, record, sizeof(*record));
}
