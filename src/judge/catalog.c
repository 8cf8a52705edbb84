/*
 * catalog.c
 *	  Tells a plan whose files it holds, and so which rules apply, and raises
 *	  suspects where catalog and files disagree.  Runs once for each
 *	  database and pass, in the sweeper or a visitor, and in a session for one
 *	  relation.
 *
 * No relation is locked here, so DDL makes the two disagree all the time.  The
 * examination, under a lock, sorts that out.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "db/transaction.h"
#include "io/fscall.h"
#include "judge/catalog.h"
#include "judge/classfile.h"
#include "judge/examine.h"
#include "judge/orphans.h"
#include "judge/segments.h"
#include "state/store.h"

static List *
add_suspect(List *suspects, BgvSuspect suspect)
{
	return lappend(suspects,
				   memcpy(palloc(sizeof(suspect)), &suspect, sizeof(suspect)));
}

/* A build ends by setting this, which spares nearly all a look at pg_index. */
static bool
may_be_unbuilt(Form_pg_class form)
{
	return form->relkind == RELKIND_INDEX && form->relpages <= 0;
}

/* A concurrent build fills a committed file first, and logs it afterwards. */
static bool
is_being_built(Form_pg_class form)
{
	HeapTuple tuple;

	if (!may_be_unbuilt(form))
		return false;
	tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(form->oid));
	return tuple == NULL || !((Form_pg_index) GETSTRUCT(tuple))->indisready;
}

static List *
match_files(BgvPlan *plan, Form_pg_class form, BgvFork relation, List *suspects)
{
	BgvRules rules = bgv_class_rules(form);
	BgvFork required = bgv_required_fork(&relation, &rules);
	BgvPlanFile *first = &plan->files[bgv_plan_find(plan, &relation, 0)];
	BgvListing listing = {0};
	BlockNumber end = 0;

	rules.logged &= !is_being_built(form);
	for (BgvPlanFile *file = first;
		 bgv_same_relation(&file->known.segment.fork, &relation); file++)
	{
		const BgvSegment *segment = &file->known.segment;

		if (file->left_out)
			return suspects;
		file->relid = form->oid;
		file->rules = rules;
		if (segment->fork.fork != required.fork || bgv_plan_is_missing(file))
			continue;
		bgv_listing_add(&listing, segment);
		if (segment->blocks > 0)
			end =
				bgv_segment_start(segment) + Min(segment->blocks, RELSEG_SIZE);
	}

	/* It may be younger than the plan. */
	if (listing.count == 0)
		bgv_walk_fork(&listing, &required, 1);
	if (bgv_segments_look_wrong(&listing, &rules))
		suspects = add_suspect(suspects,
							   (BgvSuspect){.suspicion = BGV_SUSPECT_SEGMENTS,
											.fork = required,
											.last = Max(end, 1) - 1});
	if (listing.segments != NULL)
		pfree(listing.segments);
	return suspects;
}

/* Appends to "suspects" what seems wrong with one relation's files. */
List *
bgv_match_relation(BgvPlan *plan, Form_pg_class form, List *suspects)
{
	return match_files(plan, form, bgv_class_fork(form), suspects);
}

typedef struct Match
{
	BgvPlan *plan;
	Oid database;
	MemoryContext memory;
	List *suspects;
	BlockNumber catalog_pages;
} Match;

static void
scan_catalog(void *argument)
{
	Match *match = argument;
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);
		MemoryContext transaction_memory = MemoryContextSwitchTo(match->memory);

		if (bgv_class_has_files(form) &&
			form->relisshared == !OidIsValid(match->database))
			match->suspects =
				bgv_match_relation(match->plan, form, match->suspects);
		MemoryContextSwitchTo(transaction_memory);
	}
	table_endscan(scan);
	match->catalog_pages = RelationGetNumberOfBlocks(catalog);
	table_close(catalog, AccessShareLock);
}

static void
scan_catalog_watched(void *match)
{
	char directory[BGV_PATH_SIZE];

	bgv_directory_path(MyDatabaseId, MyDatabaseTableSpace, directory);
	bgv_fs_watch(directory, scan_catalog, match);
}

static void
find_orphans(Match *match)
{
	const BgvPlan *plan = match->plan;
	BgvSuspect suspect = {.suspicion = BGV_SUSPECT_ORPHAN,
						  .horizon = BGV_HORIZON_UNTAKEN};
	BgvFinding finding;

	for (int i =
			 bgv_plan_find(plan, &(BgvFork){.database = match->database}, 0);
		 i < plan->count && bgv_plan_fork(plan, i)->database == match->database;
		 i++)
	{
		const BgvPlanFile *file = &plan->files[i];
		int cursor = 0;

		/* A dropped relation leaves an empty file until the next checkpoint. */
		if (OidIsValid(file->relid) || file->left_out ||
			file->known.segment.blocks == 0 ||
			bgv_same_relation(bgv_plan_fork(plan, i), &suspect.fork))
			continue;
		suspect.fork = bgv_other_fork(bgv_plan_fork(plan, i), MAIN_FORKNUM);
		if (!bgv_store_next_of(&cursor, &suspect.fork, &finding))
			match->suspects = add_suspect(match->suspects, suspect);
	}
}

static void
name_owner(BgvPlanFile *file)
{
	const BgvFork *fork = &file->known.segment.fork;
	Oid relid = RelidByRelfilenumber(fork->tablespace, fork->number);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	BgvFork current;

	if (tuple == NULL)
		return;
	form = (Form_pg_class) GETSTRUCT(tuple);
	current = bgv_class_fork(form);
	if (bgv_class_has_files(form) && bgv_same_relation(&current, fork) &&
		!is_being_built(form))
	{
		file->relid = relid;
		file->rules = bgv_class_rules(form);
	}
	heap_freetuple(tuple);
}

static void
name_owners(void *argument)
{
	const Match *match = argument;
	BgvPlan *plan = match->plan;

	for (int i =
			 bgv_plan_find(plan, &(BgvFork){.database = match->database}, 0);
		 i < plan->count && bgv_plan_fork(plan, i)->database == match->database;
		 i++)
	{
		if (!plan->files[i].left_out)
			name_owner(&plan->files[i]);
	}
}

/* Returns the error if the catalog cannot be read. */
ErrorData *
bgv_match_catalog(BgvPlan *plan, Oid database, BgvBudget *budget)
{
	Match match = {
		.plan = plan, .database = database, .memory = CurrentMemoryContext};
	ErrorData *error;
	ListCell *cell;

	/* Such a plan does not list all files, and needs only a few owners. */
	if (plan->is_partial)
		return bgv_run_in_transaction(name_owners, &match);
	error = bgv_run_in_transaction(scan_catalog_watched, &match);
	if (error != NULL)
		return error;
	find_orphans(&match);
	foreach(cell, match.suspects)
	{
		bgv_suspects_add(bgv_pass_suspects(), lfirst(cell));
		if ((foreach_current_index(cell) + 1) % (BGV_MAX_SUSPECTS / 4) == 0)
			bgv_examine_suspects(bgv_pass_suspects(), database);
	}
	bgv_budget_pay(budget, match.catalog_pages);
	return NULL;
}

static void
forget_owners(BgvPlan *plan, Oid database)
{
	for (int i = bgv_plan_find(plan, &(BgvFork){.database = database}, 0);
		 i < plan->count && bgv_plan_fork(plan, i)->database == database; i++)
	{
		plan->files[i].relid = InvalidOid;
		plan->files[i].rules = (BgvRules){0};
	}
}

/* Returns true if the rows and the files agree in all, and nothing is open. */
static bool
match_rows(BgvPlan *plan, Oid database, const List *forms)
{
	Match match = {.plan = plan, .database = database};
	bool agree = true;
	BgvFinding finding;
	ListCell *cell;
	int cursor = 0;

	if (bgv_store_next_in(&cursor, database, InvalidOid, &finding))
		return false;
	foreach(cell, forms)
	{
		Form_pg_class form = lfirst(cell);

		if (!bgv_class_has_files(form) ||
			form->relisshared != !OidIsValid(database))
			continue;
		agree &= !may_be_unbuilt(form);
		if (agree)
			match.suspects = match_files(
				plan, form,
				(BgvFork){database, form->reltablespace, form->relfilenode},
				match.suspects);
	}
	if (agree && match.suspects == NIL)
		find_orphans(&match);
	if (agree && match.suspects == NIL)
		return true;
	forget_owners(plan, database);
	return false;
}

/*
 * Does a visitor's work for a database that needs none, and for the shared
 * catalogs too.  Returns false, and leaves the plan as it was, if there is
 * anything to look into.  Adds to "pages" what it has read.
 */
bool
bgv_match_quiet_catalog(BgvPlan *plan, const BgvDatabase *database, int *pages)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify catalog", ALLOCSET_DEFAULT_SIZES);
	MemoryContext callers_memory = MemoryContextSwitchTo(scratch);
	BgvClassRows rows = {NIL};
	bool matched = bgv_database_has_locale(database) &&
				   bgv_read_class_file(database, &rows) &&
				   match_rows(plan, database->oid, rows.forms);

	if (matched && !plan->shared_surveyed)
		plan->shared_surveyed = match_rows(plan, InvalidOid, rows.forms);
	*pages += rows.pages;
	MemoryContextSwitchTo(callers_memory);
	MemoryContextDelete(scratch);
	return matched;
}
