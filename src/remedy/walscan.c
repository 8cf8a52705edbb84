/*
 * walscan.c
 *	  Proves that a standby's page is the current one.  Runs in repairs.
 *
 * A standby is always a little behind, and a restored backup may stay so.  But
 * a page changes only through WAL.  So if the standby's WAL is a beginning of
 * ours, and no record in the rest names the page, it has the page as it is.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlogreader.h"
#include "access/xlogutils.h"
#include "catalog/storage_xlog.h"

#include "crc.h"
#include "db/transaction.h"
#include "io/walposition.h"
#include "remedy/walscan.h"

typedef struct Change
{
	BlockNumber block;
	XLogRecPtr position; /* the end of the last record that names it */
} Change;

static uint32
header_size(XLogRecPtr position)
{
	return XLogSegmentOffset(position, wal_segment_size) < XLOG_BLCKSZ
			   ? SizeOfXLogLongPHD
			   : SizeOfXLogShortPHD;
}

/* Neither flushing nor replay gets past the header of a page with no record. */
XLogRecPtr
bgv_wal_record_end(XLogRecPtr insert_position)
{
	uint32 offset = insert_position % XLOG_BLCKSZ;

	return insert_position -
		   (offset == header_size(insert_position) ? offset : 0);
}

/* On a primary: lets standbys have all WAL, and returns its end. */
XLogRecPtr
bgv_wal_flush(void)
{
	XLogRecPtr end = bgv_wal_record_end(GetXLogInsertRecPtr());

	XLogFlush(end);
	return end;
}

static XLogReaderState *
open_reader(void)
{
	XLogReaderState *reader =
		XLogReaderAllocate(wal_segment_size, NULL,
						   XL_ROUTINE(.page_read = read_local_xlog_page,
									  .segment_open = wal_segment_open,
									  .segment_close = wal_segment_close),
						   NULL);

	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return reader;
}

typedef struct Reading
{
	void (*read)(XLogReaderState *reader, void *argument);
	void *argument;
} Reading;

/* No transaction's end would close the reader's file. */
static void
read_and_close(void *argument)
{
	const Reading *reading = argument;
	XLogReaderState *reader = open_reader();

	PG_TRY();
	{
		reading->read(reader, reading->argument);
	}
	PG_FINALLY();
	{
		XLogReaderFree(reader);
	}
	PG_END_TRY();
}

/* Returns NULL, or why it failed: the WAL may be recycled at any time. */
static const char *
try_reading(Reading reading)
{
	ErrorData *error = bgv_run_in_transaction(read_and_close, &reading);

	if (error != NULL && bgv_error_is_transient(error))
		ReThrowError(error);
	return error != NULL
			   ? psprintf(
					 "the WAL from its position on cannot be read here: %s",
					 error->message)
			   : NULL;
}

static void
sum_last_page(XLogReaderState *reader, void *argument)
{
	BgvWalMark *mark = argument;
	XLogRecPtr start = (mark->position - 1) / XLOG_BLCKSZ * XLOG_BLCKSZ;
	int length = (int) (mark->position - start);

	if (read_local_xlog_page(reader, start, length, start, reader->readBuf) <
		length)
		elog(ERROR, "WAL ends before %X/%X", LSN_FORMAT_ARGS(mark->position));
	mark->crc = bgv_crc(reader->readBuf, length);
}

/* On a standby. */
BgvWalMark
bgv_wal_mark_replay(void)
{
	BgvWalMark mark = {0};

	mark.position = GetXLogReplayRecPtr(&mark.timeline);
	read_and_close(&(Reading){sum_last_page, &mark});
	return mark;
}

/*
 * On a primary: says why the mark is not in its history, or returns NULL.  The
 * timeline is not enough, as two copies can each begin one of the same number.
 */
const char *
bgv_wal_mark_fault(const BgvWalMark *mark)
{
	static const char *const diverged =
		"its WAL has branched off from this server's";
	BgvWalMark own = *mark;
	const char *fault;

	if (XLogRecPtrIsInvalid(mark->position) ||
		mark->position > bgv_wal_flush() ||
		tliOfPointInHistory(mark->position - 1,
							readTimeLineHistory(bgv_wal_timeline())) !=
			mark->timeline)
		return diverged;
	fault = try_reading((Reading){sum_last_page, &own});
	return fault == NULL && own.crc != mark->crc ? diverged : fault;
}

static bool
is_scanned_file(const BgvWalScan *scan, const RelFileLocator *file)
{
	RelFileLocator own = {scan->fork.tablespace, scan->fork.database,
						  scan->fork.number};

	return memcmp(file, &own, sizeof(own)) == 0;
}

static void
note_record(BgvWalScan *scan, XLogReaderState *reader)
{
	if (XLogRecGetRmid(reader) == RM_SMGR_ID &&
		(XLogRecGetInfo(reader) & ~XLR_INFO_MASK) == XLOG_SMGR_TRUNCATE &&
		is_scanned_file(
			scan,
			&((xl_smgr_truncate *) XLogRecGetData(reader))->BGV_LOCATOR_FIELD))
		scan->truncated = reader->EndRecPtr;
	for (int id = 0; id <= XLogRecMaxBlockId(reader); id++)
	{
		RelFileLocator file;
		ForkNumber fork;
		BlockNumber block;

		if (!XLogRecHasBlockRef(reader, id))
			continue;
		XLogRecGetBlockTag(reader, id, &file, &fork, &block);
		if (is_scanned_file(scan, &file) && fork == scan->fork.fork &&
			block >= scan->first && block <= scan->last)
		{
			Change *change =
				hash_search(scan->changes, &block, HASH_ENTER, NULL);

			change->position = reader->EndRecPtr;
		}
	}
}

static void
read_to_end(XLogReaderState *reader, void *argument)
{
	BgvWalScan *scan = argument;
	XLogRecPtr end = bgv_wal_flush();

	XLogBeginRead(reader, scan->end + (scan->end % XLOG_BLCKSZ == 0
										   ? header_size(scan->end)
										   : 0));
	while (scan->end < end)
	{
		char *message;

		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &message) == NULL)
			elog(ERROR, "%s", message != NULL ? message : "it ends early");
		note_record(scan, reader);
		scan->end = reader->EndRecPtr;
	}
}

/*
 * On a primary: has the scan cover all WAL after "since", the end of a record.
 * Returns NULL, or why it cannot.
 */
const char *
bgv_wal_scan(BgvWalScan *scan, XLogRecPtr since)
{
	const char *fault;
	XLogRecPtr start = scan->start;
	XLogRecPtr end = scan->end;

	if (scan->changes == NULL)
		scan->changes = hash_create("bgverify changes", 256,
									&(HASHCTL){.keysize = sizeof(BlockNumber),
											   .entrysize = sizeof(Change),
											   .hcxt = scan->memory},
									HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (XLogRecPtrIsInvalid(start) || since < start)
		scan->start = scan->end = since;
	fault = try_reading((Reading){read_to_end, scan});

	/* Going over it again may have replaced later changes by earlier ones. */
	if (fault != NULL && scan->end < end)
		scan->start = scan->end = start;
	else if (fault != NULL && XLogRecPtrIsInvalid(start))
		scan->start = InvalidXLogRecPtr;
	return fault;
}

/* InvalidXLogRecPtr if the scan has met no change to it. */
XLogRecPtr
bgv_wal_last_change(const BgvWalScan *scan, BlockNumber block)
{
	const Change *change =
		scan->changes != NULL
			? hash_search(scan->changes, &block, HASH_FIND, NULL)
			: NULL;

	return Max(scan->truncated,
			   change != NULL ? change->position : InvalidXLogRecPtr);
}
