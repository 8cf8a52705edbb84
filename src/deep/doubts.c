/*
 * doubts.c
 *	  Turns what a screen has doubted into a finding, or dismisses it
 *	  (invariant 3).  Runs in a visitor or a session.
 *
 * Splits, pruning and vacuum make doubts of healthy data all the time.  So a
 * doubt is first judged on a view, which shows one moment and takes no lock.
 * That leaves only damage, and files that DDL or a truncation is at work on.
 * The relation's lock excludes those, and the doubt is judged again under it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "state/store.h"
#include "db/locks.h"
#include "deep/check.h"
#include "text.h"
#include "wait.h"

/* Tries in a row for a view in which no page changes. */
#define VIEW_TRIES 5

/* A table with this many bad blocks has made its point. */
#define MAX_HEAP_FAULTS 1000

void
bgv_raise_doubt(BgvCheck *check, BgvDoubt doubt)
{
	MemoryContext callers_memory;

	if (bgv_subject_is_done(check, doubt.subject))
		return;
	callers_memory = MemoryContextSwitchTo(check->memory);
	check->doubts = lappend(
		check->doubts, memcpy(palloc(sizeof(doubt)), &doubt, sizeof(doubt)));
	MemoryContextSwitchTo(callers_memory);
}

static void
drop_first(BgvCheck *check)
{
	pfree(linitial(check->doubts));
	check->doubts = list_delete_first(check->doubts);
}

/* What holds up one doubt would hold up the next, so its subject is left. */
void
bgv_abandon_doubt(BgvCheck *check, BgvDeepOutcome outcome)
{
	BgvSubject *subject = ((BgvDoubt *) linitial(check->doubts))->subject;

	bgv_note_outcome(subject, outcome);
	subject->is_finished = true;
	while (check->doubts != NIL &&
		   ((BgvDoubt *) linitial(check->doubts))->subject == subject)
		drop_first(check);
}

static void
try_later(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg_internal("%s", reason));
}

static const char *
judge_on_view(BgvCheck *check, BgvDoubt *doubt)
{
	for (int tries = 0; tries < VIEW_TRIES; tries++)
	{
		const char *fault;
		BgvViewState state;

		bgv_view_begin();
		fault = doubt->judge(check, doubt);
		state = bgv_view_end();
		if (state == BGV_VIEW_UNREADABLE)
		{
			bgv_note_outcome(doubt->subject, BGV_DEEP_UNREADABLE);
			return NULL;
		}
		if (fault == NULL || state == BGV_VIEW_STABLE)
			return fault;
	}
	try_later("the pages keep changing");
	return NULL;
}

/* The end of the step releases the locks. */
static const char *
judge_under_lock(BgvCheck *check, BgvDoubt *doubt)
{
	BgvTable *table = check->table;
	const char *fault;

	if (!bgv_try_lock(table->heap.names.relid) ||
		!bgv_try_lock(doubt->subject->names.relid) ||
		(OidIsValid(table->toast_oid) && !bgv_try_lock(table->toast_oid)))
		try_later("the relation is locked");
	bgv_table_refresh(table, &check->culprit);
	if (bgv_subject_is_done(check, doubt->subject))
		return NULL;

	/* What was prepared for this step may describe the old columns. */
	check->step++;
	fault = judge_on_view(check, doubt);

	/* A standby replays DROP INDEX CONCURRENTLY without waiting for locks. */
	if (fault != NULL && bgv_table_may_have_changed())
		try_later("the relation has changed");
	return fault;
}

/* An index or a map has one finding, wherever its first fault is this time. */
static void
keep_place_of_open_finding(BgvFinding *finding)
{
	BgvFinding open;
	int cursor = 0;

	while (bgv_store_next_of(&cursor, &finding->fork, &open))
	{
		if (open.source == finding->source && open.kind == finding->kind)
			bgv_finding_set_blocks(finding, open.first, open.last);
	}
}

static void
record(const BgvDoubt *doubt, const char *fault)
{
	BgvSubject *subject = doubt->subject;
	BgvIndexFault index_fault = doubt->index_fault;
	BgvFinding finding;

	bgv_finding_init(&finding, subject->kind, BGV_SOURCE_DEEP,
					 &subject->file.fork, doubt->block, doubt->block);
	finding.names = subject->names;
	if (index_fault == BGV_INDEX_FAULT_OTHER &&
		subject->kind == BGV_KIND_INDEX && bgv_doubted_index(doubt)->is_unique)
		index_fault = BGV_INDEX_FAULT_MAY_HIDE_DUPLICATES;
	finding.index_fault = index_fault;
	finding.horizon = doubt->future_xid;
	BGV_COPY_TEXT(finding.detail, fault);
	subject->faults++;
	if (subject->kind != BGV_KIND_HEAP)
	{
		keep_place_of_open_finding(&finding);
		subject->is_finished = true;
	}
	else if (subject->faults == MAX_HEAP_FAULTS)
	{
		bgv_note_outcome(subject, BGV_DEEP_DAMAGED);
		subject->is_finished = true;
	}
	if (!bgv_store_record(&finding) && finding.index_fault != index_fault)
	{
		BgvFinding *stored = bgv_store_begin_edit(finding.id);

		if (stored != NULL && stored->kind == BGV_KIND_INDEX)
			stored->index_fault = index_fault;
		bgv_store_end_edit(stored, true);
	}
}

static void
forget_copies(BgvTable *table, BgvSubject *subject)
{
	if (subject->kind == BGV_KIND_INDEX)
		return;
	bgv_file_forget(&table->map.file);
	bgv_file_forget(&table->toast);
	if (table->toast_index != NULL)
		bgv_file_forget(&table->toast_index->subject.file);
}

/* A step.  It ends once it has taken a lock, so as to let go of it. */
bool
bgv_settle_doubts(BgvCheck *check, void *unused)
{
	const BgvSubject *subject = ((BgvDoubt *) linitial(check->doubts))->subject;
	bool locked = false;

	do
	{
		BgvDoubt *doubt = linitial(check->doubts);
		const char *fault;

		MemoryContextReset(check->scratch);
		bgv_xacts_ask_about_hints();
		if (!bgv_subject_is_done(check, doubt->subject) &&
			judge_on_view(check, doubt) != NULL)
		{
			locked = true;
			if ((fault = judge_under_lock(check, doubt)) != NULL)
				record(doubt, fault);
		}
		else
			forget_copies(check->table, doubt->subject);
		drop_first(check);
	} while (check->doubts != NIL && !locked &&
			 ((BgvDoubt *) linitial(check->doubts))->subject == subject &&
			 bgv_clock_ms() < check->step_ends_ms);
	return check->doubts == NIL;
}
