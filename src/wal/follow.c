/*
 * follow.c
 *	  Reads new WAL into the map, and begins a round after each checkpoint. Runs
 *	  in the sweeper, between its other work, so no step waits for long.
 *
 * The map is right only if every record since its entries has been seen, as any
 * may have truncated a file.  So wherever WAL is left out, the entries lose
 * their claims; their pages still get the checks that need no WAL.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "io/walposition.h"
#include "state/changes.h"
#include "state/suspects.h"
#include "wait.h"
#include "wal/blockmap.h"
#include "wal/damage.h"
#include "wal/follow.h"
#include "wal/fresh.h"
#include "wal/mapfile.h"
#include "wal/records.h"

/* Slots can keep any amount of WAL.  Following does not trail further. */
#define LEAST_LAG_LIMIT_MB 1024

/* Between checkpoints, saving adds at most a part in this many to the WAL. */
#define WAL_PER_SAVED_BYTE 20
#define SAVE_INTERVAL_MS 1000

typedef struct Follower
{
	bool is_on;
	BgvWalReader *reader;
	BgvWalAnchor anchor;
	bool anchor_unproven; /* it was loaded, and the WAL may be another's */
	bool follows_anchor;  /* nothing has been left out since */
	XLogRecPtr damage_end;

	XLogRecPtr redo;
	XLogRecPtr round_horizon; /* rounds have begun for all records up to it */
	XLogRecPtr verified_horizon; /* and have ended for those up to this */
	bool pages_have_turn;

	/* What a caller waits for. */
	XLogRecPtr goal;
	XLogRecPtr goal_redo;

	XLogRecPtr polled_limit;
	double polled_ms;
	XLogRecPtr quiet_at; /* the WAL stood still there from poll to poll */

	/* Reading cannot go on until one of these moves. */
	BgvWalLimit stuck_limit;
	XLogRecPtr stuck_redo;

	XLogRecPtr saved_end;
	size_t saved_size;
	double saved_ms;
	BgvWalTally tally;
} Follower;

static Follower follower;

static void
publish(void)
{
	follower.tally.position = follower.anchor.end;
	follower.tally.pages_pending = follower.is_on ? bgv_map_pending() : 0;
	bgv_wal_tally_add(&follower.tally);
	follower.tally = (BgvWalTally){0};
}

static void
save(void)
{
	follower.saved_size = bgv_mapfile_save(follower.anchor);
	follower.saved_end = follower.anchor.end;
	follower.saved_ms = bgv_clock_ms();
}

/* Interrupts are taken only between records, so the map is whole. */
static void
save_at_exit(int code, Datum unused)
{
	LWLockReleaseAll();
	if (follower.is_on && follower.anchor.end != follower.saved_end)
		save();
}

static void
leave_gap(void)
{
	bgv_map_cut_all(follower.anchor.end);
	follower.follows_anchor = follower.anchor_unproven = false;
}

static void
start_at_checkpoint(void)
{
	leave_gap();
	bgv_wal_start_at_record(follower.reader, follower.redo);
}

static void
start_afresh(void)
{
	bgv_map_clear();
	bgv_round_begin();
	follower.anchor = (BgvWalAnchor){0};
	start_at_checkpoint();
}

/* No finding, as an administrator may have ended recovery early on purpose. */
static void
lose_anchor(void)
{
	ereport(
		WARNING, errcode(ERRCODE_DATA_CORRUPTED),
		errmsg(
			"bgverify no longer finds the WAL record at %X/%X, which was flushed before the server stopped",
			LSN_FORMAT_ARGS(follower.anchor.start)),
		errdetail(
			"Unless the cluster was put back on purpose, WAL was lost or damaged, and commits may be missing."));
	start_afresh();
}

static void
take_record(XLogReaderState *record)
{
	BgvWalAnchor anchor = {record->ReadRecPtr, record->EndRecPtr,
						   BGV_RECORD_CRC(record)};
	XLogRecPtr last_end = follower.anchor.end;

	if (follower.anchor_unproven)
	{
		follower.anchor_unproven = false;
		if (anchor.end != last_end || anchor.crc != follower.anchor.crc)
			lose_anchor();
		return;
	}
	if (!XLogRecPtrIsInvalid(last_end) &&
		anchor.start > last_end + SizeOfXLogLongPHD)
		follower.tally.bytes_skipped += (int64) (anchor.start - last_end);
	follower.tally.bytes_verified += (int64) (anchor.end - anchor.start);
	follower.tally.pages_skipped += bgv_note_record(record);
	follower.anchor = anchor;
	follower.follows_anchor = true;
}

static void
get_stuck(void)
{
	follower.stuck_limit = follower.reader->limit;
	follower.stuck_redo = follower.redo;
}

static bool
is_stuck(void)
{
	return follower.stuck_limit.lsn == follower.reader->limit.lsn &&
		   follower.stuck_limit.timeline == follower.reader->limit.timeline &&
		   follower.stuck_redo == follower.redo;
}

static void
skip_to_file_after(XLogSegNo segno)
{
	XLogSegNo oldest = bgv_wal_oldest_file(XLOGDIR, "", segno + 1,
										   follower.reader->limit.timeline);

	start_at_checkpoint();
	if (oldest <= bgv_wal_segment_of(follower.redo))
		bgv_wal_start_at_page(follower.reader, bgv_wal_segment_start(oldest));
}

static void
pass_fault(void)
{
	BgvWalReader *reader = follower.reader;
	XLogSegNo segno = bgv_wal_segment_of(reader->fault.lsn);
	BgvWalVerdict verdict;

	/* In other WAL than its own, an anchor is not even at a record. */
	if (follower.anchor_unproven && !reader->fault.is_gone)
	{
		lose_anchor();
		return;
	}
	verdict = bgv_wal_judge_fault(reader, follower.follows_anchor);
	follower.redo = bgv_wal_redo();
	if (verdict == BGV_WAL_DAMAGED)
	{
		leave_gap();
		follower.damage_end = reader->limit.lsn;
	}
	else if (verdict == BGV_WAL_UNKNOWN &&
			 segno < bgv_wal_segment_of(follower.redo))
		skip_to_file_after(segno);
	else if (verdict == BGV_WAL_UNKNOWN)
		get_stuck();
}

static XLogRecPtr
position(void)
{
	return follower.reader->position;
}

/*
 * The segment that is being written is left until it is full, and so can come
 * from the medium, unless something waits for it or its writers have gone.
 */
static XLogRecPtr
wanted_position(void)
{
	XLogRecPtr limit = follower.reader->limit.lsn;
	XLogRecPtr wanted = bgv_wal_segment_start(bgv_wal_segment_of(limit));

	wanted = Max(wanted, Max(follower.quiet_at, follower.goal));
	wanted = Max(wanted, Max(follower.redo, bgv_doubts_wait_for()));
	if (follower.anchor_unproven)
		wanted = Max(wanted, follower.anchor.end);
	return Min(wanted, limit);
}

static bool
may_read_wal(void)
{
	return position() < wanted_position() && !is_stuck() &&
		   (!bgv_map_is_full() || bgv_round_is_over());
}

static int
read_wal(int allowance)
{
	BgvWalReader *reader = follower.reader;
	XLogRecPtr wanted = wanted_position();
	bool was_full = bgv_map_is_full();
	BgvWalStep step;
	int cost;

	do
	{
		step = bgv_wal_read(reader);
		if (step == BGV_WAL_RECORD)
			take_record(reader->decoder);
	} while ((step == BGV_WAL_RECORD || step == BGV_WAL_MOVED) &&
			 position() < wanted && reader->pages_read < allowance &&
			 bgv_map_is_full() == was_full);
	if (step == BGV_WAL_FAULT)
		pass_fault();
	else if (step == BGV_WAL_END && !reader->was_interrupted)
		get_stuck();
	cost = reader->pages_read;
	reader->pages_read = 0;
	return cost;
}

static void
look_at_server(void)
{
	BgvWalReader *reader = follower.reader;
	uint64 longest_lag =
		(uint64) Max(max_wal_size_mb, LEAST_LAG_LIMIT_MB) * 1024 * 1024;

	follower.redo = bgv_wal_redo();
	reader->limit = bgv_wal_limit();
	bgv_map_set_checkpoints(follower.redo, GetRedoRecPtr());
	if (bgv_clock_ms() >= follower.polled_ms + BGV_FOLLOW_POLL_MS / 2.0)
	{
		if (reader->limit.lsn == follower.polled_limit)
			follower.quiet_at = reader->limit.lsn;
		follower.polled_limit = reader->limit.lsn;
		follower.polled_ms = bgv_clock_ms();
	}

	/* A standby that restarts has yet to replay what it had replayed before. */
	if (follower.anchor_unproven && follower.anchor.end > reader->limit.lsn &&
		!RecoveryInProgress() && follower.anchor.end > bgv_wal_limit().lsn)
		lose_anchor();
	else if (position() + longest_lag < follower.redo)
		start_at_checkpoint();
	else if (!follower.follows_anchor && follower.redo < position() &&
			 !XLogRecPtrIsInvalid(follower.damage_end) &&
			 follower.redo >= follower.damage_end)
	{
		/* No need to wait for the next segment: a checkpoint is a record. */
		follower.damage_end = InvalidXLogRecPtr;
		start_at_checkpoint();
	}
}

static bool
may_begin_round(void)
{
	return bgv_round_is_over() && !follower.anchor_unproven &&
		   Min(position(), follower.redo) > follower.round_horizon &&
		   (position() >= follower.redo || bgv_map_is_full());
}

static bool
may_raise_doubts(void)
{
	return bgv_follow_has_doubts() && position() >= bgv_doubts_wait_for() &&
		   !bgv_suspects_crowded(bgv_pass_suspects());
}

bool
bgv_follow_has_doubts(void)
{
	return !XLogRecPtrIsInvalid(bgv_doubts_wait_for());
}

bool
bgv_follow_is_between_rounds(void)
{
	return bgv_round_is_over() && !bgv_follow_has_doubts();
}

/* Looks only at shared memory, so an idle server is not read. */
bool
bgv_follow_has_work(void)
{
	if (!follower.is_on)
		return false;
	look_at_server();
	return may_read_wal() || may_begin_round() || may_raise_doubts() ||
		   (!bgv_round_is_over() && !bgv_suspects_crowded(bgv_pass_suspects()));
}

static int
verify_pages(int allowance, BgvLeaveOut leave_out)
{
	int cost =
		bgv_round_step(follower.redo, allowance, leave_out, &follower.tally);

	/* An open transaction's records can stay unflushed for any time. */
	if (bgv_doubts_wait_for() > follower.reader->limit.lsn &&
		!RecoveryInProgress())
		XLogSetAsyncXactLSN(bgv_doubts_wait_for());
	return cost;
}

static void
tend_map(void)
{
	uint64 unsaved = follower.anchor.end - follower.saved_end;
	bool begins_round = may_begin_round();

	if (bgv_round_is_over())
		follower.verified_horizon = follower.round_horizon;
	if (may_raise_doubts())
	{
		bgv_doubts_raise();
		bgv_state_changed();
	}
	if (begins_round)
	{
		follower.round_horizon = Min(position(), follower.redo);
		bgv_round_begin();
		if (bgv_round_is_over())
			follower.verified_horizon = follower.round_horizon;
	}
	else if (bgv_round_is_over() && bgv_map_is_full() &&
			 bgv_map_pending() < bgv_map_count())
		bgv_round_begin();
	if (unsaved > 0 &&
		(begins_round ||
		 (bgv_clock_ms() >= follower.saved_ms + SAVE_INTERVAL_MS &&
		  unsaved >= Max((uint64) wal_segment_size,
						 (uint64) follower.saved_size * WAL_PER_SAVED_BYTE))))
		save();
}

/*
 * Does work of about this cost, and returns the cost.  Call it after
 * bgv_follow_has_work(), with the pipeline empty.
 */
int
bgv_follow_step(int allowance, BgvLeaveOut leave_out)
{
	bool has_pages =
		!bgv_round_is_over() && !bgv_suspects_crowded(bgv_pass_suspects());
	int cost = 0;

	/* They take turns, as the WAL does not wait for a round to end. */
	follower.pages_have_turn = !follower.pages_have_turn;
	if (has_pages && (follower.pages_have_turn || !may_read_wal()))
		cost = verify_pages(allowance, leave_out);
	else if (may_read_wal())
		cost = read_wal(allowance);
	tend_map();
	publish();
	return cost;
}

static void
switch_on(void)
{
	if (follower.reader == NULL)
	{
		follower.reader = bgv_wal_reader_create();
		follower.reader->may_use_recycled = true;
		before_shmem_exit(save_at_exit, 0);
	}
	follower = (Follower){.reader = follower.reader,
						  .anchor = bgv_mapfile_load(),
						  .redo = bgv_wal_redo(),
						  .is_on = true};
	follower.saved_end = follower.anchor.end;
	follower.reader->limit = bgv_wal_limit();
	if (!XLogRecPtrIsInvalid(follower.anchor.start))
	{
		follower.anchor_unproven = follower.follows_anchor = true;
		bgv_wal_start_at_record(follower.reader, follower.anchor.start);
		return;
	}

	/* Even if nothing is followed now, a caller can catch up from here. */
	start_afresh();
	if (bgv_wal_read(follower.reader) == BGV_WAL_RECORD)
	{
		take_record(follower.reader->decoder);
		save();
	}
}

void
bgv_follow_switch(bool on)
{
	if (on && follower.is_on)
		return;
	if (on)
		switch_on();
	else if (follower.is_on)
	{
		start_afresh();
		bgv_doubts_raise();
		bgv_mapfile_remove();
		follower = (Follower){.reader = follower.reader};
	}
	publish();
}

/* Has all that is now written read, and all that is checkpointed verified. */
void
bgv_follow_set_goal(void)
{
	follower.goal_redo = bgv_wal_redo();
	follower.goal = bgv_wal_limit().lsn;
}

bool
bgv_follow_reached_goal(void)
{
	return position() >= follower.goal &&
		   follower.verified_horizon >= follower.goal_redo;
}
