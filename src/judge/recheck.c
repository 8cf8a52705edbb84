/*
 * recheck.c
 *	  Updates, narrows or closes open findings.  Runs in a visitor or a
 *	  session, and in the sweeper for a database that cannot be opened.
 *
 * In doubt a finding stays as it is.  Checks that look at more than one file
 * close their own findings, with bgv_store_close_unseen().
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "judge/copies.h"
#include "judge/loss.h"
#include "judge/orphans.h"
#include "judge/recheck.h"
#include "judge/segments.h"
#include "state/store.h"
#include "wait.h"

typedef struct Recheck
{
	BgvFinding finding;
	bool finished;
	bool pages_judged; /* all of them, so that "runs" is the result */
	BlockNumber next;
	int cost;
	BgvCopy copy;
	int64 bad_pages;
	List *runs; /* first and last blocks of what is still bad, in turn */
	MemoryContext memory;
} Recheck;

static bool
is_still_bad(const BgvFinding *finding, const BgvAnswer *answer, int page)
{
	BgvPageState state = answer->chunk.states[page];
	const char *image = bgv_nth_page(answer->chunk.pages, page);

	if (answer->verdicts[page] == BGV_UNDECIDED)
		return true;
	switch (finding->kind)
	{
		case BGV_KIND_CHECKSUM:
		case BGV_KIND_HEADER:
		case BGV_KIND_READ_ERROR:
		case BGV_KIND_STRUCTURE:
			/* On a dying disk one fault turns into another. */
			return answer->verdicts[page] != BGV_DISMISSED;
		default:
			return !bgv_contents_are_back(finding, state, image);
	}
}

static void
note_bad_block(Recheck *recheck, BlockNumber block)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(recheck->memory);

	if (recheck->runs != NIL &&
		(recheck->finding.has_gaps || llast_oid(recheck->runs) + 1 == block))
		llast_oid(recheck->runs) = block;
	else
		recheck->runs = lappend_oid(lappend_oid(recheck->runs, block), block);
	MemoryContextSwitchTo(callers_memory);
}

static void
note_copy(Recheck *recheck, const BgvAnswer *answer, int page,
		  const BgvOwner *owner)
{
	BgvBadPage bad = bgv_bad_page(&answer->chunk, page, &owner->rules);
	BgvCopy copy = BGV_COPY_NONE;
	const char *objection;

	if (recheck->bad_pages++ > 0 && recheck->copy == BGV_COPY_NONE)
		return;
	if (owner->ownership == BGV_OWNED &&
		recheck->bad_pages <= BGV_MAX_REPAIR_PAGES &&
		answer->verdicts[page] != BGV_DISMISSED)
		copy = bgv_find_copy(&bad, &objection);
	if (copy == BGV_COPY_NONE &&
		bgv_buffer_state(&bad.fork, bad.block) <= BGV_BUFFER_CLEAN &&
		answer->verdicts[page] <= BGV_CONFIRMED)
		recheck->finding.buffer_lost = true;
	if (recheck->bad_pages == 1 || copy == BGV_COPY_NONE)
		recheck->copy = copy;
}

static void
recheck_chunk(Recheck *recheck, const BgvOwner *owner)
{
	const BgvFinding *finding = &recheck->finding;
	BgvQuestion question = {.rules = owner->rules,
							.states = BGV_BAD_STATES,
							.mode = bgv_settings.read_mode};
	int count = bgv_chunk_limit(recheck->next, finding->last);
	BgvAnswer answer;

	if (finding->kind == BGV_KIND_ZEROED_PAGE)
		question.states |= BGV_STATE_BIT(BGV_PAGE_ZERO);
	bgv_confirm(&finding->fork, recheck->next, count, &question, &answer);
	for (int i = 0; i < count; i++)
	{
		if (!is_still_bad(finding, &answer, i))
			continue;
		note_bad_block(recheck, recheck->next + i);
		note_copy(recheck, &answer, i, owner);
	}
	recheck->cost = count + 1;
	recheck->finished = recheck->pages_judged =
		recheck->next + count - 1 == finding->last;
	recheck->next += count;
}

/* The blocks between may never have held data, but the last one did. */
static void
recheck_tail(const BgvFinding *finding)
{
	PGAlignedBlock page;
	BgvPageState state = bgv_read_page(&finding->fork, finding->last,
									   bgv_settings.read_mode, page.data);

	if (bgv_contents_are_back(finding, state, page.data))
		bgv_store_close(finding, BGV_CLOSED_VERIFIED);
	else
		bgv_store_update(finding);
}

static bool
is_gone(const BgvFinding *finding, const BgvOwner *owner)
{
	if (finding->source == BGV_SOURCE_ORPHANS)
		return owner->ownership == BGV_OWNED ||
			   bgv_relation_bytes(&finding->fork) == 0;
	if (owner->ownership == BGV_OWNED)
		return OidIsValid(finding->names.relid) &&
			   finding->names.relid != owner->names.relid;
	return owner->ownership == BGV_UNOWNED ||
		   owner->ownership == BGV_OWNER_UNREADY;
}

static void
recheck_step(const BgvOwner *owner, void *argument)
{
	Recheck *recheck = argument;
	BgvFinding *finding = &recheck->finding;
	bool owned = owner->ownership == BGV_OWNED;

	recheck->finished = true;
	recheck->pages_judged = false;
	recheck->cost = 1;
	if (is_gone(finding, owner))
	{
		bgv_store_close(finding, BGV_CLOSED_DROPPED);
		return;
	}
	if (owned)
		finding->names = owner->names;
	if (finding->source == BGV_SOURCE_PAGES &&
		(owned || (owner->ownership == BGV_OWNER_UNKNOWN &&
				   bgv_kinds[finding->kind].server_rejects)))
		recheck_chunk(recheck, owner);
	else if (finding->source == BGV_SOURCE_TAIL && owned)
		recheck_tail(finding);
	else if (finding->source == BGV_SOURCE_SEGMENTS && owned)
		bgv_examine_segments(&finding->fork, finding->last, owner);
}

/* The first run that is still bad keeps the id; the others split off. */
static void
apply_runs(Recheck *recheck)
{
	if (recheck->runs == NIL)
		bgv_store_close(&recheck->finding, BGV_CLOSED_VERIFIED);
	for (int i = 0; i < list_length(recheck->runs); i += 2)
	{
		BgvFinding part = recheck->finding;

		part.copy = recheck->copy;
		bgv_finding_set_blocks(&part, list_nth_oid(recheck->runs, i),
							   list_nth_oid(recheck->runs, i + 1));
		if (i == 0)
			bgv_store_update(&part);
		else
		{
			part.alert_id = part.announced_at = 0;
			bgv_store_record(&part);
		}
	}
	list_free(recheck->runs);
}

/*
 * Rechecks the findings of a database or, given a relid, of one relation.  The
 * sweeper passes no budget, as a long sleep would stop its heartbeat.
 */
void
bgv_recheck_findings(Oid database, Oid relid, BgvBudget *budget)
{
	int64 last_id = bgv_store_counts().last_id;
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_in(&cursor, database, relid, &finding))
	{
		Recheck recheck = {.finding = finding,
						   .next = finding.first,
						   .memory = CurrentMemoryContext};

		if (!OidIsValid(finding.fork.number) || finding.id > last_id)
			continue;
		while (!recheck.finished)
		{
			bgv_with_owner(&finding.fork, recheck_step, &recheck);
			if (recheck.pages_judged)
				apply_runs(&recheck);
			if (budget != NULL)
				bgv_budget_pay(budget, recheck.cost);
			else
				bgv_handle_interrupts();
		}
	}
}
