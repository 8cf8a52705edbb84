/*
 * deep.c
 *	  Takes one table and its indexes through the deep checks.  Runs in a
 *	  visitor or a session.  docs/design.md is the map of this folder.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "deep/closing.h"
#include "deep/crashes.h"
#include "deep/rowmap.h"
#include "state/store.h"

/* What the open findings of a file mean for its checks. */
typedef struct Known
{
	BgvDeepOutcome outcome; /* not complete if it must be left out */
	bool has_deep_finding;
	bool misleads; /* a search in this index may miss what is there */
} Known;

/* Damaged pages would be told again as bad rows, and blamed on the indexes. */
static Known
look_up_findings(const BgvFork *fork)
{
	Known known = {BGV_DEEP_COMPLETE};
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_of(&cursor, fork, &finding))
	{
		if (finding.fork.fork != fork->fork || finding.severity == BGV_INFO)
			continue;
		if (finding.source == BGV_SOURCE_CRASH)
			known.outcome = BGV_DEEP_CRASHED;
		else if (finding.source != BGV_SOURCE_DEEP)
			known.outcome = Max(known.outcome, BGV_DEEP_DAMAGED);
		known.has_deep_finding |= finding.source == BGV_SOURCE_DEEP;
		known.misleads |= finding.index_fault != BGV_INDEX_FAULT_ABSENT_ROW;
	}
	return known;
}

static void
leave_out_if(BgvSubject *subject, BgvDeepOutcome outcome)
{
	bgv_note_outcome(subject, outcome);
	subject->is_finished |= outcome != BGV_DEEP_COMPLETE;
}

static bool
is_wanted(const BgvCheck *check, const BgvSubject *subject)
{
	const BgvDeepRun *run = check->run;

	/* An index cannot be checked without reading its table. */
	if (run->obeys_exclusions &&
		(subject->is_excluded || check->table->heap.is_excluded))
		return false;
	return run->only == NIL || list_member_oid(run->only, subject->names.relid);
}

static void
log_outcome(BgvDeepRun *run, const BgvSubject *subject, BlockNumber next_share)
{
	const char *reason = bgv_deep_outcomes[subject->outcome].phrase;

	bgv_deeplog_add(subject->file.fork.database,
					(BgvDeepRecord){GetCurrentTimestamp(), subject->names.relid,
									subject->file.fork.number, next_share,
									subject->outcome});
	if (subject->outcome == BGV_DEEP_ERROR && run->error[0] != '\0')
		reason = psprintf("%s: %s", reason, run->error);
	if (subject->outcome != BGV_DEEP_COMPLETE)
		run->note(run, &subject->names, subject->outcome, reason);
}

typedef struct ShareSearch
{
	Oid file_number;
	BlockNumber next;
} ShareSearch;

static void
find_share(const BgvDeepRecord *record, void *argument)
{
	ShareSearch *search = argument;

	if (record->file_number == search->file_number &&
		record->outcome <= BGV_DEEP_SHARE)
		search->next = record->next_share;
}

/* Where the last check's share ended.  Most tables can never need one. */
static BlockNumber
share_start(const BgvFile *heap)
{
	ShareSearch search = {heap->fork.number};

	if (!bgv_rowmap_surely_fits(heap->blocks))
		bgv_deeplog_read(heap->fork.database, find_share, &search);
	return search.next < heap->blocks ? search.next : 0;
}

/* Returns the indexes that are still to be checked. */
static List *
prepare(BgvCheck *check)
{
	BgvTable *table = check->table;
	Known known = look_up_findings(&table->heap.file.fork);
	List *indexes = NIL;
	ListCell *cell;

	leave_out_if(&table->heap, known.outcome);
	leave_out_if(&table->map, look_up_findings(&table->map.file.fork).outcome);
	bgv_watch_findings(check);
	bgv_xacts_reset(known.has_deep_finding);
	check->reads_toast =
		!OidIsValid(table->toast_oid) ||
		(look_up_findings(&table->toast.fork).outcome == BGV_DEEP_COMPLETE &&
		 (table->toast_index == NULL ||
		  !look_up_findings(&table->toast_index->subject.file.fork).misleads));
	foreach(cell, table->indexes)
	{
		BgvIndex *index = lfirst(cell);
		BgvSubject *subject = &index->subject;

		if (subject->names.relid <= check->run->position.index ||
			!is_wanted(check, subject))
			continue;
		leave_out_if(subject,
					 known.outcome != BGV_DEEP_COMPLETE
						 ? BGV_DEEP_DAMAGED
						 : look_up_findings(&subject->file.fork).outcome);
		index->keys_unknown = subject->is_finished;
		indexes = lappend(indexes, index);
	}
	(void) bgv_file_measure(&table->heap.file);
	if (OidIsValid(table->toast_oid) && table->heap.file.blocks > 0)
		(void) bgv_file_measure(&table->toast);
	if (table->toast_index != NULL && table->toast.blocks > 0)
		(void) bgv_file_measure(&table->toast_index->subject.file);
	return indexes;
}

/* Says what the map leaves out, if anything. */
static BgvDeepOutcome
coverage(const BgvCheck *check, BlockNumber blocks)
{
	const BgvRowMap *map = check->rows;

	if (map->column_count == 0 || (map->first == 0 && map->count >= blocks))
		return BGV_DEEP_COMPLETE;
	return map->is_full || map->first + map->count >= blocks
			   ? BGV_DEEP_SHARE
			   : Max(check->table->heap.outcome, BGV_DEEP_DAMAGED);
}

static void
check_rows(BgvCheck *check, BlockNumber blocks, BgvSighting started)
{
	BgvDeepPosition *position = &check->run->position;
	BgvTable *table = check->table;
	bool is_whole = position->block == 0;
	const BgvRowMap *map = check->rows;

	bgv_scan_rows(check, blocks, &position->block);
	position->block = InvalidBlockNumber;
	if (table->heap.is_gone)
		return;
	if (!check->reads_toast)
		bgv_note_outcome(&table->heap, BGV_DEEP_DAMAGED);
	if (is_whole && table->heap.outcome == BGV_DEEP_COMPLETE)
	{
		bgv_close_heap_findings(check, blocks, started);
		if (table->map.outcome == BGV_DEEP_COMPLETE && table->heap.faults == 0)
			bgv_store_close_unseen(BGV_SOURCE_DEEP, &table->map.file.fork,
								   started);
	}
	bgv_note_outcome(&table->heap, table->map.outcome);
	bgv_note_outcome(&table->heap, coverage(check, blocks));
	log_outcome(check->run, &table->heap,
				map->is_full ? map->first + map->count : 0);
}

static void
check_index(BgvCheck *check, BgvIndex *index, BlockNumber blocks,
			BgvSighting started)
{
	BgvSubject *subject = &index->subject;

	if (subject->file.layout == BGV_LAYOUT_BTREE)
		bgv_check_btree(check, index);
	else
		bgv_check_other_index(check, index);
	check->run->position.index = subject->names.relid;
	bgv_file_release(&subject->file);
	if (subject->is_gone || check->table->heap.is_gone)
		return;
	bgv_note_outcome(subject, coverage(check, blocks));
	bgv_close_index_findings(check, index, started);
	log_outcome(check->run, subject, 0);
}

/* The table is read again for as many indexes as the row map had no room for.
 */
static void
check_table(BgvCheck *check)
{
	BgvSighting started = bgv_store_now();
	List *indexes = prepare(check);
	BgvSubject *heap = &check->table->heap;
	BlockNumber blocks = heap->file.blocks;
	BlockNumber first = indexes != NIL ? share_start(&heap->file) : 0;

	do
	{
		check->rows = bgv_rowmap_create(indexes, first);
		if (BlockNumberIsValid(check->run->position.block) &&
			is_wanted(check, heap))
			check_rows(check, blocks, started);
		else
			bgv_scan_rows(check, blocks, NULL);
		while (indexes != NIL &&
			   bgv_rowmap_marks_of(check->rows, linitial(indexes)) != NULL)
		{
			check_index(check, linitial(indexes), blocks, started);
			indexes = list_delete_first(indexes);
		}
		MemoryContextDelete(check->rows->memory);
	} while (indexes != NIL && !heap->is_gone);
}

static void
describe_and_check(BgvCheck *check, Oid relid)
{
	BgvSubject subject;

	subject.outcome = bgv_describe_or_report(check, relid, &subject);
	if (subject.outcome != BGV_DEEP_COMPLETE)
		log_outcome(check->run, &subject, 0);
	else if (check->table != NULL)
		check_table(check);
}

/* Does nothing for a relation that is not a heap.  Needs no transaction. */
void
bgv_deep_check_table(BgvDeepRun *run, Oid relid)
{
	static Datum values[MaxTupleAttributeNumber];
	static bool nulls[MaxTupleAttributeNumber];
	BgvCheck check = {.run = run, .row = {values, nulls}};
	MemoryContext callers_memory;

	if (run->position.table != relid)
	{
		run->position = (BgvDeepPosition){MyDatabaseId, relid};
		run->given_up = BGV_DEEP_COMPLETE;
	}
	run->error[0] = '\0';
	check.memory = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify deep check", ALLOCSET_DEFAULT_SIZES);
	check.scratch = AllocSetContextCreate(check.memory, "bgverify deep page",
										  ALLOCSET_DEFAULT_SIZES);
	bgv_crash_watch_begin();
	callers_memory = MemoryContextSwitchTo(check.memory);
	PG_TRY();
	{
		describe_and_check(&check, relid);
	}
	PG_FINALLY();
	{
		bgv_crash_watch_end();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(callers_memory);
	MemoryContextDelete(check.memory);
}
