/*
 * relation.c
 *	  The work of verify_relation(): a pass in small, with the same plan, scan
 *	  and examination.  Runs in the calling session, which holds no lock while
 *	  it reads or sleeps.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/relation.h"
#include "compat.h"
#include "deep/deep.h"
#include "judge/catalog.h"
#include "judge/examine.h"
#include "judge/recheck.h"
#include "judge/segments.h"
#include "state/progress.h"
#include "state/recentchecks.h"
#include "sweep/extents.h"
#include "sweep/scan.h"
#include "wait.h"

#define RETRY_MS 50

static List *
indexes_of(Oid table)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	List *indexes = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan =
		systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		indexes = lappend_oid(indexes,
							  ((Form_pg_index) GETSTRUCT(tuple))->indexrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return indexes;
}

/*
 * The relation, then its partitions, TOAST tables and indexes.  None is opened:
 * that would take a lock, and fail where the catalogs are damaged.
 */
static List *
family_of(Oid relid)
{
	List *family = list_make1_oid(relid);

	for (int i = 0; i < list_length(family); i++)
	{
		HeapTuple tuple = SearchSysCacheCopy1(
			RELOID, ObjectIdGetDatum(list_nth_oid(family, i)));
		Form_pg_class form;

		if (tuple == NULL)
			continue;
		form = (Form_pg_class) GETSTRUCT(tuple);
		if (OidIsValid(form->reltoastrelid))
			family = lappend_oid(family, form->reltoastrelid);
		family = list_concat(
			family, RELKIND_HAS_STORAGE(form->relkind)
						? indexes_of(form->oid)
						: find_inheritance_children(form->oid, NoLock));
	}
	return family;
}

static BgvPlan *
plan_relation(Form_pg_class form)
{
	BgvFork relation = bgv_class_fork(form);
	BgvRules rules = bgv_class_rules(form);
	BgvListing listing = {0};
	BgvPlan *plan;

	for (ForkNumber number = bgv_required_fork(&relation, &rules).fork;
		 number <= MAX_FORKNUM; number++)
	{
		BgvFork fork = bgv_other_fork(&relation, number);

		bgv_walk_fork(&listing, &fork,
					  number == MAIN_FORKNUM
						  ? (BlockNumber) form->relpages / RELSEG_SIZE + 1
						  : 1);
	}
	bgv_list_missing_files(&listing, &relation);
	plan = palloc(bgv_plan_size(&listing));
	bgv_plan_init(plan, &listing, NULL);
	return plan;
}

static double
examine_own_suspects(void *argument)
{
	BgvScan *scan = argument;

	if (bgv_suspects_count(scan->suspects) > 0)
	{
		bgv_examine_suspects(scan->suspects, MyDatabaseId);
		bgv_examine_suspects(scan->suspects, InvalidOid);
	}
	return RETRY_MS;
}

static void
read_plan(BgvScan *scan)
{
	for (int next = 0;
		 !bgv_plan_vet_witnesses(scan->plan, &next, scan->suspects);)
		examine_own_suspects(scan);
	PG_TRY();
	{
		while (bgv_scan_step(scan))
		{
			CHECK_FOR_INTERRUPTS();
			if (bgv_suspects_crowded(scan->suspects))
			{
				bgv_scan_drain(scan);
				examine_own_suspects(scan);
				if (bgv_suspects_crowded(scan->suspects))
					bgv_wait(BGV_WAIT_RETRY, 100);
			}
		}
	}
	PG_FINALLY();
	{
		bgv_scan_discard();
	}
	PG_END_TRY();
}

static void
check_member(Oid relid, BgvBudget *budget)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	BgvScan scan = {.budget = budget};
	Form_pg_class form;
	Oid database;
	ListCell *cell;
	List *mismatches;
	int64 skipped;

	if (tuple == NULL ||
		!bgv_class_has_files(form = (Form_pg_class) GETSTRUCT(tuple)))
		return;
	database = bgv_class_fork(form).database;
	bgv_recheck_findings(database, relid, budget);
	scan.plan = plan_relation(form);
	scan.suspects = bgv_suspects_private();
	mismatches = bgv_match_relation(scan.plan, form, NIL);
	foreach(cell, mismatches)
		bgv_suspects_add(scan.suspects, lfirst(cell));
	read_plan(&scan);
	bgv_progress_dismissed(scan.plan->tally.suspects_dismissed);
	bgv_settle_suspects(scan.suspects, BGV_PATIENCE_MS, examine_own_suspects,
						&scan);
	bgv_suspects_hand_over(scan.suspects);
	skipped = bgv_suspects_take_skipped(scan.suspects);
	if (skipped > 0)
		ereport(
			WARNING, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("could not judge " INT64_FORMAT
				   " suspect pages of relation \"%s\"",
				   skipped, NameStr(form->relname)),
			errdetail(
				"The relation is locked, or the pages keep changing. The background worker will look again."));
	else
		bgv_recent_checks_add(bgv_class_fork(form));
}

static void
pay(BgvDeepRun *run, int64 cost)
{
	bgv_budget_pay(run->budget, cost);
}

static void
note_gap(BgvDeepRun *run, const BgvNames *names, BgvDeepOutcome outcome,
		 const char *reason)
{
	const char *name = get_rel_name(names->relid);

	if (name == NULL)
		return;
	ereport(NOTICE,
			bgv_deep_outcomes[outcome].is_skip
				? errmsg("skipped deep checks of relation \"%s\"", name)
				: errmsg("deep checks of relation \"%s\" were partial", name),
			errdetail("Reason: %s.", reason));
}

/* Backwards, so that a TOAST table comes before its owner. */
static void
check_deeply(List *family, BgvBudget *budget)
{
	BgvDeepRun run = {budget, pay, note_gap, family, BGV_PATIENCE_MS};

	for (int i = list_length(family) - 1; i >= 0; i--)
	{
		Oid relid = list_nth_oid(family, i);
		bool is_index = get_rel_relkind(relid) == RELKIND_INDEX;
		Oid table = is_index ? IndexGetRelation(relid, true) : relid;

		if (!is_index || !list_member_oid(family, table))
			bgv_deep_check_table(&run, table);
		bgv_deeplog_flush();
	}
}

/* Returns the relations that were checked. */
List *
bgv_verify_relation(Oid relid, bool throttle, bool deep)
{
	List *family = family_of(relid);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify relation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext callers_memory = MemoryContextSwitchTo(scratch);
	BgvBudget budget;
	ListCell *cell;

	/* Like a manual VACUUM, it has a budget of its own. */
	bgv_budget_init(&budget, !throttle);
	foreach(cell, family)
	{
		check_member(lfirst_oid(cell), &budget);
		MemoryContextReset(scratch);
	}
	if (deep)
		check_deeply(family, &budget);
	MemoryContextSwitchTo(callers_memory);
	MemoryContextDelete(scratch);
	return family;
}
