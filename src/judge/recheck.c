/*
 * recheck.c
 *	  Updates, narrows or closes open findings.  Runs in a visitor or a
 *	  session, and in the sweeper for a database that cannot be opened.
 *
 * A finding closes only on proof that nothing is lost (invariant 7), so in
 * doubt it stays as it is.  Checks that look at more than one file close their
 * own findings, with bgv_store_close_unseen().
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/pg_list.h"

#include "judge/copies.h"
#include "judge/loss.h"
#include "judge/orphans.h"
#include "judge/recheck.h"
#include "judge/replaced.h"
#include "judge/restored.h"
#include "judge/segments.h"
#include "state/fingerprints.h"
#include "state/store.h"
#include "wait.h"

typedef enum Outcome
{
	BACK,
	DAMAGED,
	UNPROVEN,	 /* no damage shows, but nor does proof that it is undone */
	HANDED_OVER, /* another finding now stands for it */
	OUTCOMES
} Outcome;

/* Blocks that are not back. */
typedef struct Run
{
	BlockNumber first;
	BlockNumber last;
	bool is_on_disk;
	bool is_written_over;
} Run;

typedef struct Recheck
{
	BgvFinding finding;
	MemoryContext memory;
	bool finished;
	bool blocks_judged; /* as many as needed, so that "runs" is the result */
	int cost;

	bool began; /* so that the next two are set */
	BlockNumber next;
	BlockNumber last;

	int64 counts[OUTCOMES];
	List *runs;
} Recheck;

/* The blocks that one question was about. */
typedef struct Look
{
	const BgvOwner *owner;
	BgvQuestion question;
	BgvAnswer answer;
	BgvProof proofs[BGV_CHUNK_PAGES];
} Look;

/* A lost tail or segment is one loss, whatever became of its single blocks. */
static bool
is_indivisible(const BgvFinding *finding)
{
	return finding->source != BGV_SOURCE_PAGES;
}

/* Someone has zeroed the bad page, and now its rows are missed in silence. */
static void
report_zeroing(const BgvFinding *finding, BlockNumber block)
{
	BgvFinding zeroed;

	bgv_finding_init(&zeroed, BGV_KIND_ZEROED_PAGE, BGV_SOURCE_PAGES,
					 &finding->fork, block, block);
	zeroed.names = finding->names;
	BGV_PRINT_TEXT(
		zeroed.detail,
		"block %u is all zeros, in place of the damaged page of finding " INT64_FORMAT,
		block, finding->id);
	bgv_store_record(&zeroed);
}

/* For a block that is blank, or past the end of its file. */
static Outcome
judge_empty_block(const BgvFinding *finding, const Look *look, int page)
{
	BlockNumber block = look->answer.chunk.first + page;
	BgvPageState state = look->answer.chunk.states[page];
	BgvFingerprint seen = bgv_witness_print(look->question.witness, block);
	bool was_accused = !is_indivisible(finding) && !finding->has_gaps;
	bool covered;

	if (was_accused && finding->kind == BGV_KIND_ZEROED_PAGE &&
		state == BGV_PAGE_ZERO)
		return DAMAGED;
	if (state == BGV_PAGE_ABSENT && finding->kind != BGV_KIND_FILE_SIZE &&
		bgv_store_covered(&finding->fork, block, 1, finding->id, &covered))
		return HANDED_OVER;

	/* The WAL that proved this tail is gone, but the file still lacks it. */
	if (state == BGV_PAGE_ABSENT && finding->source == BGV_SOURCE_TAIL &&
		!XLogRecPtrIsInvalid(finding->stale_lsn))
		return DAMAGED;
	if (look->proofs[page].reason != NULL ||
		bgv_witness_proves_loss(look->question.witness, &finding->fork,
								&look->owner->rules, block)
				.reason != NULL)
	{
		if (!was_accused || state != BGV_PAGE_ZERO)
			return DAMAGED;
		report_zeroing(finding, block);
		return HANDED_OVER;
	}

	/* Damage can hit a page that was never used. */
	if (was_accused)
		return finding->held_no_data ? BACK : UNPROVEN;
	if (bgv_print_has(seen, BGV_PRINT_SEEN))
		return bgv_print_has(seen, BGV_PRINT_HAS_DATA) ? UNPROVEN : BACK;
	if (state == BGV_PAGE_ABSENT)
		return !BlockNumberIsValid(finding->first) && block > 0 ? BACK
																: UNPROVEN;
	return bgv_kinds[finding->kind].is_blank ? UNPROVEN : BACK;
}

static Outcome
judge_block(const BgvFinding *finding, const Look *look, int page)
{
	const BgvChunk *chunk = &look->answer.chunk;
	const char *image = bgv_nth_page(chunk->pages, page);

	/* On a dying disk one fault turns into another. */
	if (look->answer.verdicts[page] != BGV_DISMISSED &&
		(chunk->states[page] != BGV_PAGE_ZERO ||
		 look->answer.verdicts[page] == BGV_UNDECIDED))
		return DAMAGED;
	if (bgv_state_is_bad(chunk->states[page]))
		return DAMAGED;

	/* The server computes the maps again, and starts them from zeros. */
	if (finding->fork.fork == FSM_FORKNUM ||
		finding->fork.fork == VISIBILITYMAP_FORKNUM)
		return BACK;
	if (chunk->states[page] != BGV_PAGE_SOUND || bgv_page_is_blank(image))
		return judge_empty_block(finding, look, page);
	if (finding->fork.fork == INIT_FORKNUM ||
		bgv_page_is_back(finding, &look->owner->rules, look->question.witness,
						 image, chunk->first + page))
		return BACK;
	return !XLogRecPtrIsInvalid(finding->stale_lsn) &&
				   bgv_page_lsn(image) <= finding->stale_lsn
			   ? DAMAGED
			   : UNPROVEN;
}

static void
add_to_runs(Recheck *recheck, BlockNumber block, bool is_on_disk)
{
	const BgvFinding *finding = &recheck->finding;
	Run *run = recheck->runs != NIL ? llast(recheck->runs) : NULL;

	if (run == NULL || (run->last + 1 != block && !finding->has_gaps &&
						!is_indivisible(finding)))
	{
		MemoryContext callers_memory = MemoryContextSwitchTo(recheck->memory);

		run = palloc0(sizeof(Run));
		run->first = block;
		recheck->runs = lappend(recheck->runs, run);
		MemoryContextSwitchTo(callers_memory);
	}
	run->last = block;
	run->is_on_disk |= is_on_disk;
	run->is_written_over |= !is_on_disk;
}

static void
note_outcome(Recheck *recheck, const Look *look, int page, Outcome outcome)
{
	BgvFinding *finding = &recheck->finding;
	int64 earlier = recheck->counts[DAMAGED] + recheck->counts[UNPROVEN];

	recheck->counts[outcome]++;
	if (outcome != DAMAGED && outcome != UNPROVEN)
		return;
	add_to_runs(recheck, look->answer.chunk.first + page, outcome == DAMAGED);
	if (look->owner->ownership != BGV_OWNED || is_indivisible(finding) ||
		look->answer.verdicts[page] == BGV_DISMISSED)
		finding->copy = BGV_COPY_NONE;
	else
	{
		BgvBadPage bad = bgv_bad_page(&look->question, &look->answer, page);

		bgv_weigh_copy(finding, &bad, earlier);
	}
}

/* To read on could tell nothing new, and may mean gigabytes. */
static bool
knows_enough(const Recheck *recheck)
{
	return is_indivisible(&recheck->finding) &&
		   (recheck->counts[DAMAGED] > 0 ||
			(recheck->counts[UNPROVEN] > 0 &&
			 recheck->finding.fate == BGV_FATE_WRITTEN_OVER));
}

/* The lock is held for one chunk at a time, so DDL hardly waits. */
static void
recheck_chunk(Recheck *recheck, const BgvOwner *owner)
{
	const BgvFinding *finding = &recheck->finding;
	BlockNumber first = recheck->next;
	int count = bgv_question_limit(first, recheck->last);
	BgvWitness witness;
	Look look = {owner,
				 {.rules = owner->rules,
				  .states = BGV_BAD_STATES,
				  .mode = bgv_settings.read_mode}};

	if (finding->kind == BGV_KIND_ZEROED_PAGE)
		look.question.states |= BGV_STATE_BIT(BGV_PAGE_ZERO);
	if (owner->rules.logged)
		look.question.witness = bgv_witness_look_up(
			&finding->fork, first, owner->names.relid, true, &witness);
	bgv_prove_zeros(&finding->fork, owner, first, count, look.proofs);
	bgv_confirm(&finding->fork, first, count, &look.question, &look.answer);
	for (int i = 0; i < count && !knows_enough(recheck); i++)
		note_outcome(recheck, &look, i, judge_block(finding, &look, i));
	recheck->cost = count + 1;
	recheck->finished = recheck->blocks_judged =
		first + count - 1 == recheck->last || knows_enough(recheck);
	recheck->next += count;
}

static void
recheck_blocks(Recheck *recheck, const BgvOwner *owner)
{
	if (!recheck->began)
	{
		recheck->began = true;
		recheck->next = recheck->finding.first;
		recheck->last = recheck->finding.last;
	}
	recheck_chunk(recheck, owner);
}

/*
 * Recovery makes a missing file anew and pads a short one, and so do users.  So
 * once the sizes are right, the blocks must be too.
 */
static void
recheck_segments(Recheck *recheck, const BgvOwner *owner)
{
	BgvFinding *finding = &recheck->finding;
	BgvSighting started = bgv_store_now();
	BgvSegment segment = {.fork = finding->fork};

	if (!recheck->began)
	{
		bgv_examine_segments(&finding->fork, finding->last, owner);
		if (!bgv_store_get(finding->id, finding) ||
			!bgv_finding_is_open(finding) || finding->sighting > started)
			return;
		if (finding->held_no_data)
		{
			bgv_store_close(finding, BGV_CLOSED_VERIFIED);
			return;
		}
	}

	/* For a whole file, the block after its end must not be missing either. */
	if (!recheck->began && !BlockNumberIsValid(finding->first))
	{
		if (bgv_stat_segment(&segment) != 0)
			return;
		recheck->began = true;
		recheck->last = Min(segment.blocks, RELSEG_SIZE - 1);
	}
	recheck_blocks(recheck, owner);
}

/* How a finding is rechecked while its file is in use.  Others stay open. */
static void (*const recheckers[BGV_SOURCES])(Recheck *, const BgvOwner *) = {
	[BGV_SOURCE_PAGES] = recheck_blocks,
	[BGV_SOURCE_TAIL] = recheck_blocks,
	[BGV_SOURCE_SEGMENTS] = recheck_segments,
};

static void
recheck_step(const BgvOwner *owner, void *argument)
{
	Recheck *recheck = argument;
	BgvFinding *finding = &recheck->finding;
	BgvOwnership ownership = owner->ownership;

	recheck->finished = true;
	recheck->blocks_judged = false;
	recheck->cost = 1;
	if (finding->source == BGV_SOURCE_ORPHANS)
	{
		if (ownership == BGV_OWNED || bgv_relation_bytes(&finding->fork) == 0)
			bgv_store_close(finding, BGV_CLOSED_DROPPED);
	}
	else if (ownership == BGV_UNOWNED ||
			 (ownership == BGV_OWNED && finding->fate == BGV_FATE_REWRITTEN))
		bgv_follow_relation(finding);
	else if (ownership == BGV_OWNER_UNREADY)
	{
		/* Only a new build can bring such an index into use. */
		if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
			bgv_store_close(finding, BGV_CLOSED_DROPPED);
	}
	else if (ownership == BGV_OWNED)
	{
		/* A file can pass to another relation, as an index's does. */
		bgv_store_rename(finding, &owner->names);
		if (recheckers[finding->source] != NULL)
			recheckers[finding->source](recheck, owner);
	}
	else if (ownership == BGV_OWNER_UNKNOWN &&
			 finding->source == BGV_SOURCE_PAGES &&
			 finding->fate != BGV_FATE_REWRITTEN &&
			 bgv_kinds[finding->kind].server_rejects)
		recheck_blocks(recheck, owner);
}

/* The first run that is not back keeps the id; the others split off. */
static void
apply_runs(Recheck *recheck)
{
	ListCell *cell;

	if (recheck->runs == NIL)
		bgv_store_close(&recheck->finding, recheck->counts[HANDED_OVER] > 0
											   ? BGV_CLOSED_MERGED
											   : BGV_CLOSED_VERIFIED);
	foreach(cell, recheck->runs)
	{
		const Run *run = lfirst(cell);
		BgvFinding part = recheck->finding;

		part.fate = run->is_on_disk ? BGV_FATE_ON_DISK : BGV_FATE_WRITTEN_OVER;
		part.was_written_over |= run->is_written_over;
		if (!is_indivisible(&part))
			bgv_finding_set_blocks(&part, run->first, run->last);
		if (foreach_current_index(cell) == 0)
			bgv_store_update(&part);
		else
		{
			part.alert_id = part.announced_at = 0;
			bgv_store_record(&part);
		}
	}
	list_free_deep(recheck->runs);
}

/* The sweeper passes no budget, as a long sleep would stop its heartbeat. */
void
bgv_recheck_finding(const BgvFinding *finding, BgvBudget *budget)
{
	Recheck recheck = {*finding, CurrentMemoryContext};

	while (OidIsValid(finding->fork.number) && !recheck.finished)
	{
		BgvFork file = recheck.finding.fork;

		bgv_with_owner(&recheck.finding.fork, recheck_step, &recheck);
		if (recheck.blocks_judged)
			apply_runs(&recheck);

		/* It has followed its file, and is rechecked there. */
		if (!bgv_same_relation(&recheck.finding.fork, &file))
			recheck.finished = !bgv_store_get(finding->id, &recheck.finding);
		if (budget != NULL)
			bgv_budget_pay(budget, recheck.cost);
		else
			bgv_handle_interrupts();
	}
}

/* Rechecks the findings of a database or, given a relid, of one relation. */
void
bgv_recheck_findings(Oid database, Oid relid, BgvBudget *budget)
{
	int64 last_id = bgv_store_counts().last_id;
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_in(&cursor, database, relid, &finding))
	{
		if (finding.id <= last_id)
			bgv_recheck_finding(&finding, budget);
	}
}
