/*
 * examine.c
 *	  Confirms suspects once more, under their relation's lock, and records
 *	  what remains.  Runs in a visitor or a session, and in the sweeper for a
 *	  database that cannot be opened.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/timestamp.h"

#include "io/walposition.h"
#include "judge/copies.h"
#include "judge/examine.h"
#include "judge/loss.h"
#include "judge/orphans.h"
#include "judge/segments.h"
#include "page/checksum.h"
#include "state/evidence.h"
#include "state/fingerprints.h"
#include "state/store.h"
#include "text.h"
#include "wait.h"

/* A suspect is looked at again after a time that grows with its age. */
#define SOONEST_RETRY_MS 250
#define LATEST_RETRY_MS 60000

/* Fewer than any page with a row has set. */
#define STRAY_BITS 16

typedef struct Examination
{
	BgvSuspect *suspect;
	BgvHoldup holdup;
	bool finished;
	BlockNumber next; /* the first block not yet examined */
	BlockNumber first_undecided;
	BlockNumber last_undecided;

	/* Adjacent bad pages, gathered so that they open as one finding. */
	int64 run_length;
	BgvFinding run;
	char evidence[BGV_EVIDENCE_PER_FINDING][BLCKSZ];
} Examination;

static void
end_run(Examination *examination)
{
	BgvFinding *run = &examination->run;
	int64 length = examination->run_length;

	examination->run_length = 0;
	if (length == 0 || !bgv_store_record(run) ||
		!bgv_kinds[run->kind].has_evidence)
		return;
	for (int i = 0; i < Min(length, BGV_EVIDENCE_PER_FINDING); i++)
		bgv_evidence_keep(run->id, run->first + i, examination->evidence[i]);
}

static void
describe_page(BgvFinding *finding, const BgvBadPage *bad, int error,
			  const BgvProof *proof)
{
	const PageHeaderData *header = bgv_page_header(bad->image);
	uint32 sum;

	switch (bad->state)
	{
		case BGV_PAGE_BAD_CHECKSUM:
			bgv_checksum_pages(bad->image, bad->block, 1, &sum);
			BGV_PRINT_TEXT(
				finding->detail,
				"the checksum of block %u is %u, but the page says %u",
				bad->block, bgv_fold_checksum(sum), header->pd_checksum);
			break;
		case BGV_PAGE_BAD_HEADER:
			BGV_PRINT_TEXT(
				finding->detail,
				"block %u has an impossible header: flags 0x%04X, lower %u, upper %u, special %u",
				bad->block, header->pd_flags, header->pd_lower,
				header->pd_upper, header->pd_special);
			break;
		case BGV_PAGE_BAD_STRUCTURE:
			BGV_PRINT_TEXT(
				finding->detail, "in block %u, %s", bad->block,
				bgv_structure_fault(bad->image, bad->block, bad->layout));
			break;
		case BGV_PAGE_FUTURE_LSN:
			BGV_PRINT_TEXT(finding->detail,
						   "block %u has LSN %X/%X, but WAL ends at %X/%X",
						   bad->block,
						   LSN_FORMAT_ARGS(bgv_page_lsn(bad->image)),
						   LSN_FORMAT_ARGS(finding->wal_end));
			break;
		case BGV_PAGE_STALE:
			BGV_PRINT_TEXT(
				finding->detail,
				"block %u has LSN %X/%X on disk, though a later version was written",
				bad->block, LSN_FORMAT_ARGS(bgv_page_lsn(bad->image)));
			break;
		case BGV_PAGE_CHANGED:
			BGV_PRINT_TEXT(
				finding->detail,
				"block %u differs from its fingerprint of an earlier pass, though its LSN %X/%X shows no change since",
				bad->block, LSN_FORMAT_ARGS(bgv_page_lsn(bad->image)));
			break;
		case BGV_PAGE_ZERO:
			BGV_PRINT_TEXT(
				finding->detail, "block %u is %s, but %s", bad->block,
				header->pd_upper == 0 ? "all zeros" : "blank", proof->reason);
			break;
		default:
			BGV_PRINT_TEXT(
				finding->detail, "could not read block %u: %s", bad->block,
				error != 0 ? strerror(error)
						   : "the read ended early, inside the file");
			break;
	}
}

static bool
continues_run(const Examination *examination, const BgvBadPage *bad,
			  const BgvProof *proof)
{
	const BgvFinding *run = &examination->run;

	return examination->run_length > 0 && run->last + 1 == bad->block &&
		   run->kind == bgv_kind_of_state[bad->state] &&
		   (proof->reason == NULL || proof->severity == run->severity);
}

/* Could the server have changed a buffer that it read from the damage? */
static bool
may_have_spread(BgvBadPage *bad)
{
	BgvBufferState state = bgv_buffer_state(&bad->fork, bad->block);
	PGAlignedBlock good;
	const char *objection;

	return state != BGV_BUFFER_ABSENT && state != BGV_BUFFER_CLEAN &&
		   bgv_find_copy(bad, good.data, &objection) == BGV_COPY_NONE;
}

/* Is it a page of zeros in which a few bits have flipped? */
static bool
was_never_used(const BgvBadPage *bad)
{
	return bad->state != BGV_PAGE_ZERO && bgv_state_was_read(bad->state) &&
		   pg_popcount(bad->image, BLCKSZ) <= STRAY_BITS;
}

static void
add_to_run(Examination *examination, BgvBadPage *bad, int error,
		   const BgvOwner *owner, const BgvProof *proof)
{
	BgvFinding *run = &examination->run;

	if (!continues_run(examination, bad, proof))
	{
		end_run(examination);
		bgv_finding_init(run, bgv_kind_of_state[bad->state], BGV_SOURCE_PAGES,
						 &bad->fork, bad->block, bad->block);
		run->names = owner->names;
		if (proof->reason != NULL)
			run->severity = proof->severity;
		describe_page(run, bad, error, proof);
	}
	run->last = bad->block;
	if (examination->run_length < BGV_EVIDENCE_PER_FINDING)
		memcpy(examination->evidence[examination->run_length], bad->image,
			   BLCKSZ);
	if (owner->ownership == BGV_OWNED)
		bgv_weigh_copy(run, bad, examination->run_length);
	run->held_no_data = (examination->run_length == 0 || run->held_no_data) &&
						was_never_used(bad);
	examination->run_length++;
	run->had_copy = run->copy != BGV_COPY_NONE;
	if (bad->state == BGV_PAGE_STALE)
		run->stale_lsn =
			Max(Max(run->stale_lsn, bgv_page_lsn(bad->image)), BGV_ANY_LSN);

	/* Then a page from before this moment may be made of the damage too. */
	if (!run->had_copy && may_have_spread(bad))
	{
		run->wal_end = Min(run->wal_end, run->redo);
		run->horizon = InvalidTransactionId;
	}
}

/*
 * A dirty buffer is about to replace the bad page.  That mends it if the buffer
 * is good, and hides it for ever if not.
 */
static bool
is_about_to_be_hidden(BgvBadPage *bad, const BgvOwner *owner)
{
	return owner->rules.logged && bad->fork.fork == MAIN_FORKNUM &&
		   !bgv_disk_may_lag_recovery() && may_have_spread(bad);
}

static void
leave_undecided(Examination *examination, BgvHoldup holdup, BlockNumber first,
				BlockNumber last)
{
	if (examination->holdup == BGV_HOLDUP_NONE)
		examination->first_undecided = first;
	examination->last_undecided = last;
	if (examination->holdup != BGV_HOLDUP_BUSY)
		examination->holdup = holdup;
}

/* The lock is held for one chunk at a time, so DDL hardly waits. */
static void
examine_chunk(Examination *examination, const BgvOwner *owner)
{
	const BgvSuspect *suspect = examination->suspect;
	bool zeros = suspect->suspicion == BGV_SUSPECT_ZEROS;
	BlockNumber first = examination->next;
	int count = bgv_question_limit(first, suspect->last);
	BgvProof from_history = {0};
	BgvWitness witness;
	BgvProof proofs[BGV_CHUNK_PAGES] = {{0}};
	BgvQuestion question = {
		.rules = owner->rules,
		.states = zeros ? BGV_STATE_BIT(BGV_PAGE_ZERO) : BGV_BAD_STATES,
		.mode = bgv_settings.read_mode,
		.were_written = !XLogRecPtrIsInvalid(suspect->dirty_at) &&
						bgv_wal_redo() > suspect->dirty_at,
	};
	BgvAnswer answer;

	/* The checkpoint has passed, so a dirty buffer excuses nothing. */
	if (!XLogRecPtrIsInvalid(suspect->least_lsn))
	{
		question.were_written = owner->rules.logged;
		if (owner->rules.logged && !zeros)
			question.least_lsn = suspect->least_lsn;
		if (!zeros)
			question.states =
				BGV_STATE_BIT(BGV_PAGE_STALE) | BGV_STATE_BIT(BGV_PAGE_CHANGED);
	}
	if (owner->rules.logged)
		question.witness = bgv_witness_look_up(
			&suspect->fork, first, owner->names.relid,
			XLogRecPtrIsInvalid(suspect->least_lsn), &witness);
	if (zeros)
	{
		from_history = bgv_prove_from_history(suspect, owner);
		bgv_prove_zeros(&suspect->fork, owner, first, count, proofs);
	}
	bgv_confirm(&suspect->fork, first, count, &question, &answer);
	for (int i = 0; i < count; i++)
	{
		BgvBadPage bad = bgv_bad_page(&question, &answer, i);
		const BgvProof *proof =
			proofs[i].reason != NULL ? &proofs[i] : &from_history;

		/* A new page is zero until its first write, whatever the map says. */
		bool dirty_is_no_excuse = answer.verdicts[i] == BGV_AWAITS_WRITE &&
								  answer.is_stable[i] &&
								  (!zeros || from_history.reason != NULL);

		if (zeros && proof->reason == NULL)
			continue;
		if (answer.verdicts[i] == BGV_CONFIRMED ||
			(dirty_is_no_excuse && is_about_to_be_hidden(&bad, owner)))
			add_to_run(examination, &bad, answer.chunk.error, owner, proof);
		else if (answer.verdicts[i] == BGV_UNDECIDED)
			leave_undecided(examination, BGV_HOLDUP_BUSY, first + i, first + i);
		else if (answer.verdicts[i] == BGV_AWAITS_WRITE && !zeros)
			leave_undecided(examination, BGV_HOLDUP_CHECKPOINT, first + i,
							first + i);
	}
	examination->next += count;
	examination->finished = first + count - 1 == suspect->last;
}

static void
examine_step(const BgvOwner *owner, void *argument)
{
	Examination *examination = argument;
	BgvSuspect *suspect = examination->suspect;
	bool owned = owner->ownership == BGV_OWNED;
	bool bad_pages = suspect->suspicion == BGV_SUSPECT_PAGES;
	BgvHoldup holdup = BGV_HOLDUP_NONE;

	/* With no catalog, only what is wrong in any relation can be told. */
	bool unknown = owner->ownership == BGV_OWNER_UNKNOWN;

	examination->finished = true;
	if (suspect->suspicion == BGV_SUSPECT_ORPHAN)
		holdup = bgv_examine_orphan(suspect, owner);
	else if (owner->ownership == BGV_OWNER_BUSY || (unknown && !bad_pages))
		holdup = BGV_HOLDUP_BUSY;
	else if (unknown ||
			 (owned && (bad_pages || suspect->suspicion == BGV_SUSPECT_ZEROS ||
						suspect->suspicion == BGV_SUSPECT_STALE)))
		examine_chunk(examination, owner);
	else if (suspect->suspicion == BGV_SUSPECT_TAIL && owned)
		bgv_examine_tail(suspect, owner);
	else if (suspect->suspicion == BGV_SUSPECT_SEGMENTS && owned)
		bgv_examine_segments(&suspect->fork, suspect->last, owner);
	if (holdup != BGV_HOLDUP_NONE)
		leave_undecided(examination, holdup, examination->next, suspect->last);
}

/* Keeps a suspect for another look, or with BGV_HOLDUP_NONE removes it. */
void
bgv_postpone_suspect(BgvSuspects *queue, BgvSuspect *suspect, BgvHoldup holdup)
{
	BgvSteadyTime now = bgv_steady_now();
	int64 delay = TimestampDifferenceMilliseconds(suspect->raised_at, now) / 4;

	if (holdup == BGV_HOLDUP_CHECKPOINT)
	{
		delay = LATEST_RETRY_MS;
		if (XLogRecPtrIsInvalid(suspect->dirty_at) ||
			bgv_wal_redo() > suspect->dirty_at)
			suspect->dirty_at = bgv_wal_end();
	}
	suspect->holdup = holdup;
	suspect->not_before = TimestampTzPlusMilliseconds(
		now, Min(Max(delay, SOONEST_RETRY_MS), LATEST_RETRY_MS));
	bgv_suspects_settle(queue, suspect);
}

static int
compare_suspects(const void *a, const void *b)
{
	const BgvSuspect *left = a;
	const BgvSuspect *right = b;
	int order = bgv_fork_compare(&left->fork, &right->fork);

	return order != 0
			   ? order
			   : (left->first > right->first) - (left->first < right->first);
}

/* Examines the due suspects of one database, or of the shared catalogs. */
void
bgv_examine_suspects(BgvSuspects *queue, Oid database)
{
	BgvSuspect *suspects = palloc(BGV_MAX_SUSPECTS * sizeof(BgvSuspect));
	Examination *examination = palloc(sizeof(Examination));
	int count = bgv_suspects_copy(queue, suspects);
	BgvSteadyTime now = bgv_steady_now();

	qsort(suspects, count, sizeof(BgvSuspect), compare_suspects);
	for (BgvSuspect *suspect = suspects; suspect < suspects + count; suspect++)
	{
		if (suspect->fork.database != database ||
			!bgv_suspect_is_due(suspect, now))
			continue;
		memset(examination, 0, offsetof(Examination, run));
		examination->suspect = suspect;
		examination->next = suspect->first;
		while (!examination->finished)
		{
			bgv_handle_interrupts();
			bgv_with_owner(&suspect->fork, examine_step, examination);
		}
		end_run(examination);
		if (examination->holdup != BGV_HOLDUP_NONE)
		{
			suspect->first = examination->first_undecided;
			suspect->last = examination->last_undecided;
		}
		bgv_postpone_suspect(queue, suspect, examination->holdup);
	}
	pfree(examination);
	pfree(suspects);
}

/*
 * Ends a run of reading: has the suspects examined until each is decided or
 * must wait for long.  "examine" returns the milliseconds until more are due,
 * or a negative number to give up.
 */
void
bgv_settle_suspects(BgvSuspects *queue, double patience_ms,
					double (*examine)(void *), void *argument)
{
	double wait_ms;
	double deadline;

	bgv_suspects_hurry(queue);
	wait_ms = examine(argument);
	deadline = bgv_clock_ms() + patience_ms;
	while (wait_ms >= 0 && bgv_suspects_unsettled(queue) &&
		   bgv_clock_ms() < deadline)
	{
		bgv_wait(BGV_WAIT_RETRY, Min(wait_ms, SOONEST_RETRY_MS));
		wait_ms = examine(argument);
	}
}
