/*
 * relation.c
 *	  The work of verify_relation(): a pass in small, with the same plan, scan
 *	  and examination.  Runs in the calling session, which holds no lock while
 *	  it reads or sleeps.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/relation.h"
#include "compat.h"
#include "deep/amcheck.h"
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

/* The relation, then its partitions, TOAST tables and indexes. */
static List *
family_of(Oid relid)
{
	List *family = list_make1_oid(relid);

	for (int i = 0; i < list_length(family); i++)
	{
		Relation member =
			try_relation_open(list_nth_oid(family, i), AccessShareLock);

		if (member == NULL)
			continue;
		if (RELKIND_HAS_STORAGE(member->rd_rel->relkind))
		{
			if (OidIsValid(member->rd_rel->reltoastrelid))
				family = lappend_oid(family, member->rd_rel->reltoastrelid);
			family = list_concat(family, RelationGetIndexList(member));
		}
		else
			family = list_concat(family, find_inheritance_children(
											 RelationGetRelid(member), NoLock));
		relation_close(member, AccessShareLock);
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
check_member(Oid relid, BgvBudget *budget, bool deep)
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
	if (deep && !bgv_deep_check_relation(relid, 0, budget, NULL))
		ereport(
			NOTICE,
			errmsg("skipped deep checks of relation \"%s\"",
				   NameStr(form->relname)),
			errdetail("It has open findings, or another command needed it."));
}

/* Returns the relations that were checked. */
List *
bgv_verify_relation(Oid relid, bool throttle, bool deep)
{
	List *family = family_of(relid);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify relation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext callers_memory = MemoryContextSwitchTo(scratch);
	const char *missing = deep ? bgv_amcheck_missing() : NULL;
	BgvBudget budget;
	ListCell *cell;

	if (missing != NULL)
		ereport(
			WARNING, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg(
				"some deep checks need extensions that this database lacks: %s",
				missing),
			errhint("Add them with CREATE EXTENSION."));

	/* Like a manual VACUUM, it has a budget of its own. */
	bgv_budget_init(&budget, !throttle);
	foreach(cell, family)
	{
		check_member(lfirst_oid(cell), &budget, deep);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(callers_memory);
	MemoryContextDelete(scratch);
	return family;
}
