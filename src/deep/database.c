/*
 * database.c
 *	  Takes a round through one database, from its position.  Runs in a visitor.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_index.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "compat.h"
#include "db/owner.h"
#include "db/transaction.h"
#include "deep/collations.h"
#include "deep/deep.h"
#include "judge/examine.h"
#include "settings.h"
#include "state/changes.h"
#include "wait.h"

#define POSITION_SAVE_MS 10000
#define LOG_FLUSH_MS 200
#define HOLD_POLL_MS 200

/* Nobody waits for it, and what it skips waits for the next round. */
#define BACKGROUND_PATIENCE_MS 60000

/* The caches would otherwise grow with the number of tables. */
#define TABLES_PER_CACHE_RESET 1000

/* With less invested in a table, it is cheaper to come back than to wait. */
#define COST_WORTH_WAITING 1000

/* The most that one visit logs of the relations that it skips. */
#define MAX_LOGGED 10

typedef struct Visit
{
	BgvDeepRun run;
	BgvRoundKind kind;
	BgvRound round; /* as the visit found it */
	MemoryContext memory;
	List *tables;
	int64 table_cost;
	double save_ms;
	double flush_ms;
	int logged;
} Visit;

/* Sorted. */
static List *
described_indexes(void)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *oids = list_make1_oid(InvalidOid);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		oids =
			lappend_oid(oids, ((Form_pg_index) GETSTRUCT(tuple))->indexrelid);
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(oids, list_oid_cmp);
	return oids;
}

/* Also lists an index that pg_index lacks, as no table leads to that. */
static void
list_tables(void *argument)
{
	Visit *visit = argument;
	const List *indexes = described_indexes();
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);
		ListCell key = {.oid_value = form->oid};
		MemoryContext transaction_memory;

		if (!bgv_class_has_files(form) ||
			(form->relisshared && visit->round.has_shared_catalogs) ||
			(form->relkind == RELKIND_INDEX
				 ? bsearch(&key, indexes->elements, indexes->length,
						   sizeof(key), oid_cmp) != NULL
				 : form->relam != HEAP_TABLE_AM_OID))
			continue;
		transaction_memory = MemoryContextSwitchTo(visit->memory);
		visit->tables = lappend_oid(visit->tables, form->oid);
		MemoryContextSwitchTo(transaction_memory);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
show_activity(const BgvDeepRun *run, bool in_step)
{
	BgvRoundActivity activity = {MyProcPid, in_step ? bgv_clock_ms() : 0,
								 run->file, run->blocks, run->blocks_read};

	if (!OidIsValid(run->file.number))
		activity.file.database = MyDatabaseId;
	bgv_round_set_activity(activity);
}

/* The sweeper may have begun another round, and not yet ended this visit. */
static void
publish_position(Visit *visit)
{
	BgvRound *round = &bgv_rounds_begin_edit()->current[visit->kind];
	bool is_mine = round->started == visit->round.started &&
				   round->position.database == MyDatabaseId;
	double now = bgv_clock_ms();

	if (is_mine && round->position.table != visit->run.position.table)
		round->given_up = BGV_DEEP_COMPLETE;
	if (is_mine)
		round->position = visit->run.position;
	bgv_rounds_end_edit();
	if (!is_mine)
		proc_exit(0);
	if (now >= visit->flush_ms)
	{
		bgv_deeplog_flush();
		visit->flush_ms = now + LOG_FLUSH_MS;
	}
	if (now >= visit->save_ms)
	{
		bgv_state_changed();
		visit->save_ms = now + POSITION_SAVE_MS;
	}
}

/* Waiting keeps the row map, so a large table can span several windows. */
static void
pay(BgvDeepRun *run, int64 cost)
{
	Visit *visit = (Visit *) run;

	show_activity(run, false);
	publish_position(visit);
	visit->table_cost += cost;
	bgv_budget_pay(run->budget, cost);
	while (!bgv_round_is_allowed())
	{
		if (visit->table_cost < COST_WORTH_WAITING)
			proc_exit(0);
		bgv_round_set_activity((BgvRoundActivity){0});
		bgv_wait(BGV_WAIT_IDLE, HOLD_POLL_MS);
	}
	show_activity(run, true);
}

static void
note(BgvDeepRun *run, const BgvNames *names, BgvDeepOutcome outcome,
	 const char *reason)
{
	Visit *visit = (Visit *) run;
	const BgvDeepOutcomeInfo *info = &bgv_deep_outcomes[outcome];
	const char *what =
		psprintf("%s%s%s (%s)",
				 names->relation[0] ? names->relation
									: psprintf("relation %u", names->relid),
				 names->datname[0] ? " in " : "", names->datname, reason);

	bgv_round_note_gap(visit->kind, what, outcome);
	if (info->is_skip && !info->is_explained && visit->logged++ < MAX_LOGGED)
		ereport(LOG, errmsg("bgverify skipped deep checks of %s", what));
}

static void
reset_caches(void *unused)
{
	InvalidateSystemCaches();
}

static void
leave(int code, Datum unused)
{
	LWLockReleaseAll();
	bgv_deeplog_flush();
	bgv_round_set_activity((BgvRoundActivity){0});
}

static void
check_tables(Visit *visit)
{
	Oid from = visit->round.position.table;
	int checked = 0;

	list_sort(visit->tables, list_oid_cmp);
	list_deduplicate_oid(visit->tables);
	for (int i = list_length(visit->tables) - 1; i >= 0; i--)
	{
		Oid table = list_nth_oid(visit->tables, i);

		if (OidIsValid(from) && table > from)
			continue;
		if (table != from)
		{
			visit->run.position = (BgvDeepPosition){MyDatabaseId, table};
			visit->run.given_up = BGV_DEEP_COMPLETE;
		}
		visit->table_cost = 0;
		pay(&visit->run, 0);
		bgv_deep_check_table(&visit->run, table);
		if (++checked % TABLES_PER_CACHE_RESET == 0)
			(void) bgv_run_in_transaction(reset_caches, NULL);
	}
}

/* Returns the error if the tables cannot be listed. */
ErrorData *
bgv_deep_check_database(BgvRoundKind kind)
{
	Visit visit = {
		.run = {bgv_side_budget(BGV_SIDE_DEEP), pay, note,
				.obeys_exclusions = true},
		.kind = kind,
		.memory = CurrentMemoryContext,
		.save_ms = bgv_clock_ms() + POSITION_SAVE_MS,
	};
	BgvCollationChange change = {0};
	BgvRoundState rounds;
	ErrorData *error;

	before_shmem_exit(leave, 0);
	bgv_rounds_copy(&rounds);
	visit.round = rounds.current[kind];
	visit.run.patience_ms =
		visit.round.pass_id != 0 ? BGV_PATIENCE_MS : BACKGROUND_PATIENCE_MS;
	visit.run.position = visit.round.position;
	visit.run.given_up = visit.round.given_up;
	if (kind == BGV_ROUND_COLLATIONS)
	{
		error = bgv_collations_compare(&change);
		visit.run.only = change.indexes;
		visit.tables = change.tables;
	}
	else
		error = bgv_run_in_transaction(list_tables, &visit);
	if (error != NULL)
		return error;
	check_tables(&visit);
	bgv_deeplog_flush();
	if (kind == BGV_ROUND_COLLATIONS)
		bgv_collations_save(&change);
	return NULL;
}
