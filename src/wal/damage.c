/*
 * damage.c
 *	  Confirms faults in the WAL, keeps their findings, and makes each pass's
 *	  check of the WAL that is still needed.  Runs in the sweeper.
 *
 * Flushed WAL never changes, so a fault is damage unless the file was not the
 * segment's own.  Each read opens the file by its name, and who needs it is
 * asked afterwards: what is needed then cannot have been recycled before.
 *
 * A segment has one finding.  Its damage reaches from "wal_end" to "stale_lsn",
 * and "exposed" says that it was bound for the archive, whatever the server's
 * role and settings are by now.
 */
#include "postgres.h"

#include <unistd.h>

#include "io/walposition.h"
#include "state/passes.h"
#include "state/store.h"
#include "state/workers.h"
#include "wait.h"
#include "wal/damage.h"
#include "wal/needs.h"

#define IDENTICAL_READS 3
#define PAUSE_BETWEEN_READS_MS 20

static bool
shows_again(BgvWalReader *reader)
{
	BgvWalFault first = reader->fault;

	for (int reads = 1; reads < IDENTICAL_READS; reads++)
	{
		XLogRecPtr position = reader->position;
		bool was_seeking = reader->is_seeking;
		BgvWalStep step;

		if (!first.is_gone)
			bgv_wait_fully(BGV_WAIT_RETRY, PAUSE_BETWEEN_READS_MS);
		bgv_wal_forget_pages(reader);
		reader->limit = bgv_wal_limit();
		step = bgv_wal_read(reader);
		if (step == BGV_WAL_FAULT && reader->fault.lsn == first.lsn &&
			reader->fault.is_gone == first.is_gone)
			continue;

		/* The caller must get the record, if it is there now. */
		(was_seeking ? bgv_wal_start_at_page
					 : bgv_wal_start_at_record)(reader, position);
		return false;
	}
	return true;
}

/*
 * A standby can fetch a segment again.  A slot, or a status file that a crash
 * left, can name WAL that was rightly removed, so it takes a hole to prove a
 * loss.
 */
static bool
must_have_file(XLogSegNo segno, TimeLineID timeline)
{
	XLogSegNo oldest = bgv_wal_oldest_file(XLOGDIR, "", 0, timeline);
	XLogRecPtr end = bgv_wal_segment_start(segno + 1);
	char path[BGV_PATH_SIZE];
	BgvWalNeeds needs;

	bgv_wal_path(segno, timeline, path);
	needs = bgv_wal_needs(path, end);
	return !RecoveryInProgress() && bgv_wal_limit().timeline == timeline &&
		   bgv_wal_timeline_of(segno, timeline) == timeline &&
		   (needs.recovery ||
			((needs.slots > 0 || needs.archive == BGV_ARCHIVE_PENDING) &&
			 oldest < segno)) &&
		   segno > XLogGetLastRemovedSegno();
}

/* Moves the reader to the next sound record, and returns the damage's end. */
static XLogRecPtr
step_over_damage(BgvWalReader *reader, const BgvWalFault *fault)
{
	XLogRecPtr page = bgv_wal_page_start(fault->lsn);
	XLogRecPtr segment_end =
		bgv_wal_segment_start(bgv_wal_segment_of(page) + 1);

	/* Every reader checks a segment's first page before any other. */
	bool spoils_segment =
		fault->is_gone || XLogSegmentOffset(fault->lsn, wal_segment_size) == 0;

	while (!spoils_segment && (page += XLOG_BLCKSZ) < segment_end &&
		   page < reader->limit.lsn)
	{
		BgvWalStep step;

		bgv_heartbeat();
		bgv_handle_interrupts();
		bgv_wal_start_at_page(reader, page);
		do
			step = bgv_wal_read(reader);
		while (step == BGV_WAL_MOVED);
		if (step == BGV_WAL_RECORD)
		{
			bgv_wal_start_at_record(reader, reader->decoder->ReadRecPtr);
			return Min(reader->position, segment_end);
		}
	}

	/* A page that is not written yet could be padding when it is. */
	bgv_wal_start_at_page(reader, segment_end);
	return spoils_segment ? segment_end : Min(reader->limit.lsn, segment_end);
}

static void
describe(BgvFinding *finding, const BgvWalFault *fault,
		 const BgvWalNeeds *needs)
{
	StringInfoData who;

	initStringInfo(&who);
	if (needs->recovery)
		appendStringInfoString(&who, ", crash recovery");
	if (needs->slots > 0)
		appendStringInfo(&who, ", slot \"%s\"", NameStr(needs->oldest_slot));
	if (needs->slots > 1)
		appendStringInfo(&who, " and %d more", needs->slots - 1);
	if (needs->archive != BGV_ARCHIVE_NONE)
		appendStringInfoString(&who, ", the archive");
	BGV_PRINT_TEXT(
		finding->detail, "WAL cannot be read at %X/%X (needed by %s): %s",
		LSN_FORMAT_ARGS(fault->lsn), who.data + strlen(", "), fault->reason);
	pfree(who.data);
}

static bool
is_needed(const BgvWalNeeds *needs)
{
	return needs->recovery || needs->slots > 0 ||
		   needs->archive == BGV_ARCHIVE_PENDING;
}

/* Nothing here can tell what the archive holds, or what recovery has lost. */
static void
leave_to_user(BgvFinding *finding, BgvFate fate)
{
	finding->fate = fate;
	bgv_store_update(finding);
}

/*
 * For a reader that has met a fault.  Unless that follows a sound record, an
 * old file that nothing needs may never have been this server's WAL.
 */
BgvWalVerdict
bgv_wal_judge_fault(BgvWalReader *reader, bool follows_record)
{
	BgvWalFault fault = reader->fault;
	XLogSegNo segno = bgv_wal_segment_of(fault.lsn);
	TimeLineID timeline = reader->limit.timeline;
	BgvFinding finding;
	BgvWalNeeds needs;

	if (!shows_again(reader) || reader->limit.timeline != timeline)
		return BGV_WAL_RETRY;
	if (fault.is_gone ? !must_have_file(segno, timeline)
					  : RecoveryInProgress() &&
							bgv_wal_has_later_timeline(segno, timeline))
		return BGV_WAL_UNKNOWN;
	if (bgv_wal_limit().timeline != timeline)
		return BGV_WAL_RETRY;
	bgv_finding_init(&finding, BGV_KIND_WAL, BGV_SOURCE_WAL, &(BgvFork){0},
					 InvalidBlockNumber, InvalidBlockNumber);
	bgv_wal_path(segno, timeline, finding.path);
	finding.stale_lsn = step_over_damage(reader, &fault);
	needs = bgv_wal_needs(finding.path, finding.stale_lsn);
	finding.wal_end = fault.lsn;
	finding.exposed = needs.archive != BGV_ARCHIVE_NONE;
	if (is_needed(&needs) || (finding.exposed && follows_record))
	{
		describe(&finding, &fault, &needs);
		bgv_store_record(&finding);
	}
	else if (follows_record)
		ereport(
			WARNING, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("bgverify could not read WAL at %X/%X in file \"%s\": %s",
				   LSN_FORMAT_ARGS(fault.lsn), finding.path, fault.reason),
			errdetail(
				"This server no longer needs it, but a standby or a running backup may."),
			errhint("Check the storage of pg_wal."));
	return BGV_WAL_DAMAGED;
}

static bool
may_close_by_itself(const BgvFinding *finding, const void *unused)
{
	return finding->source == BGV_SOURCE_WAL && bgv_finding_is_open(finding) &&
		   finding->fate == BGV_FATE_ON_DISK;
}

/* A check that is stopped goes on from its place when its pass resumes. */
typedef struct Check
{
	int64 pass;
	BgvWalReader *reader;
	XLogRecPtr until;
	BgvSighting started;
	bool saw_all;
	XLogRecPtr from;
	int retries;
} Check;

/* A check does not notice a file that is missing from the start of a slot. */
static bool
was_found_sound(const BgvFinding *finding, const Check *check)
{
	return check != NULL && check->saw_all &&
		   finding->sighting <= check->started &&
		   bgv_wal_page_start(check->from) <= finding->wal_end &&
		   access(finding->path, F_OK) == 0;
}

/* "check" is one that has just ended, or NULL. */
static void
close_findings(const Check *check)
{
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_counts().open[BGV_ERROR] > 0 &&
		   bgv_store_next(&cursor, may_close_by_itself, NULL, &finding))
	{
		BgvWalNeeds needs = bgv_wal_needs(finding.path, finding.stale_lsn);

		if (is_needed(&needs) && !was_found_sound(&finding, check))
			continue;
		if (needs.archive == BGV_ARCHIVE_DONE ||
			(finding.exposed && needs.archive == BGV_ARCHIVE_NONE))
			leave_to_user(&finding, BGV_FATE_ARCHIVED);
		else
			bgv_store_close(&finding, is_needed(&needs) ? BGV_CLOSED_VERIFIED
														: BGV_CLOSED_DROPPED);
	}
}

/*
 * For a sweeper that starts.  A primary starts from a checkpoint at the end of
 * its WAL.  If that is before the damage's end, recovery has stopped there, and
 * new WAL now takes the place of the commits that it lost.
 */
void
bgv_wal_note_cut_by_recovery(void)
{
	BgvFinding finding;
	int cursor = 0;

	while (!RecoveryInProgress() &&
		   bgv_store_next(&cursor, may_close_by_itself, NULL, &finding))
	{
		if (finding.sighting == 0 && bgv_wal_redo() < finding.stale_lsn)
			leave_to_user(&finding, BGV_FATE_WRITTEN_OVER);
	}
}

/* Reads no WAL. */
void
bgv_wal_close_unneeded(void)
{
	close_findings(NULL);
}

static void
go_to_oldest_need(Check *check, XLogRecPtr not_before)
{
	XLogRecPtr oldest = bgv_wal_oldest_need(check->reader->limit);

	oldest = Max(oldest, not_before);
	if (XLogSegmentOffset(oldest, wal_segment_size) == 0)
		bgv_wal_start_at_page(check->reader, oldest);
	else
		bgv_wal_start_at_record(check->reader, oldest);
}

static void
pass_fault(Check *check)
{
	BgvWalReader *reader = check->reader;
	XLogSegNo segno = bgv_wal_segment_of(reader->fault.lsn);
	BgvWalVerdict verdict = bgv_wal_judge_fault(reader, false);

	if (verdict == BGV_WAL_RETRY && ++check->retries < IDENTICAL_READS)
		return;
	if (verdict == BGV_WAL_RETRY)
		bgv_pass_note_omission(
			"some WAL could not be judged, as its reads kept changing");
	if (verdict != BGV_WAL_DAMAGED)
	{
		XLogSegNo next =
			bgv_wal_oldest_file(XLOGDIR, "", segno + 1, reader->limit.timeline);
		XLogSegNo redo = bgv_wal_segment_of(bgv_wal_redo());

		go_to_oldest_need(
			check, bgv_wal_segment_start(Max(Min(next, redo), segno + 1)));
		check->saw_all &= reader->fault.is_gone && segno < redo;
	}
	check->retries = 0;
}

/* A part of the current pass. */
void
bgv_wal_check_needed(BgvWalPayment pay)
{
	static Check check;
	int64 pass = bgv_current_pass().id;
	BgvWalReader *reader;

	if (check.reader == NULL)
		check.reader = bgv_wal_reader_create();
	reader = check.reader;
	reader->limit = bgv_wal_limit();
	bgv_wal_forget_pages(reader);
	if (check.pass != pass)
	{
		check = (Check){pass, reader, reader->limit.lsn, bgv_store_now(), true};
		go_to_oldest_need(&check, InvalidXLogRecPtr);
		check.from = reader->position;
	}
	while (reader->position < check.until)
	{
		BgvWalStep step = bgv_wal_read(reader);
		int pages = reader->pages_read;

		if (step == BGV_WAL_FAULT)
			pass_fault(&check);
		else if (step == BGV_WAL_END && !reader->was_interrupted)
			break;
		else if (step == BGV_WAL_END && ++check.retries > IDENTICAL_READS)
		{
			bgv_pass_note_omission(
				"the WAL could not be read, for lack of memory or files");
			return;
		}
		else if (step == BGV_WAL_RECORD)
			check.retries = 0;
		reader->pages_read -= pages;
		if ((pages > 0 || step == BGV_WAL_FAULT) && !pay(pages))
			return;
	}
	close_findings(&check);
}
