/*
 * deep.c
 *	  Runs the deep checks of one relation, and records what they find.  Runs
 *	  in a visitor or a session.
 *
 * Each step has a transaction of its own, and is paid for after its locks and
 * its snapshot are gone (invariant 2).  A step that complains is run again,
 * and only what both runs say is a finding (invariant 3).
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_index.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "db/owner.h"
#include "db/runas.h"
#include "db/transaction.h"
#include "deep/amcheck.h"
#include "deep/deep.h"
#include "deep/watchdog.h"
#include "state/store.h"
#include "text.h"
#include "wait.h"

#define HEAP_BLOCKS_PER_STEP 256

typedef enum StepResult
{
	STEP_DONE,
	STEP_NOT_FOR_IT, /* dropped, or no check fits it */
	STEP_SKIPPED	 /* locked, damaged, or it gave way */
} StepResult;

typedef struct Step
{
	Oid relid;
	BgvKind kind; /* BGV_KIND_HEAP stands for an index too, until it is seen */
	BlockNumber first;
	MemoryContext memory;

	StepResult result;
	BgvFinding finding; /* a pattern, with the relation's names */
	BlockNumber blocks;
	int64 cost;
	List *complaints;
} Step;

/* Would the check read pages that are known to be bad, or crash again? */
static bool
is_unsafe(const BgvFinding *subject)
{
	const BgvNames *mine = &subject->names;
	const char *table = mine->table_name[0] ? mine->table_name : mine->relation;
	BgvFinding other;
	int cursor = 0;

	while (
		bgv_store_next_in(&cursor, subject->fork.database, InvalidOid, &other))
	{
		const BgvNames *its = &other.names;
		bool same = its->relid == mine->relid;
		bool is_read =
			strcmp(its->table_name[0] ? its->table_name : its->relation,
				   table) == 0 &&
			(its->relkind != RELKIND_INDEX ||
			 strncmp(its->relation, "pg_toast.", strlen("pg_toast.")) == 0);

		if (other.fork.fork == FSM_FORKNUM)
			continue;
		if (other.source != BGV_SOURCE_DEEP
				? same || is_read
				: is_read && other.kind == BGV_KIND_HEAP &&
					  subject->kind == BGV_KIND_INDEX)
			return true;
	}
	return false;
}

/* Locks the table before its index, as everyone does.  Never waits. */
static StepResult
lock_subject(Step *step, Oid *table)
{
	HeapTuple tuple =
		SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(step->relid));
	Form_pg_class form;
	BgvOwner owner;
	BgvFork fork;

	if (tuple == NULL ||
		!bgv_class_has_files(form = (Form_pg_class) GETSTRUCT(tuple)))
		return STEP_NOT_FOR_IT;
	*table = form->relkind == RELKIND_INDEX
				 ? IndexGetRelation(step->relid, true)
				 : step->relid;
	if (!ConditionalLockRelationOid(*table, AccessShareLock))
		return STEP_SKIPPED;
	fork = bgv_class_fork(form);
	bgv_owner_lock(&fork, &owner);
	if (owner.ownership == BGV_OWNER_BUSY)
		return STEP_SKIPPED;
	if (owner.ownership != BGV_OWNED ||
		(owner.rules.unlogged && RecoveryInProgress()))
		return STEP_NOT_FOR_IT;
	if (form->relkind == RELKIND_INDEX)
		step->kind = BGV_KIND_INDEX;
	else if (owner.rules.layout != BGV_LAYOUT_HEAP)
		return STEP_NOT_FOR_IT;

	if (step->kind == BGV_KIND_VISIBILITY_MAP)
		fork.fork = VISIBILITYMAP_FORKNUM;
	if (!bgv_amcheck_can_check(step->kind, form->relam))
		return STEP_NOT_FOR_IT;
	bgv_finding_init(&step->finding, step->kind, BGV_SOURCE_CRASH, &fork,
					 InvalidBlockNumber, InvalidBlockNumber);
	step->finding.names = owner.names;
	BGV_COPY_TEXT(
		step->finding.detail,
		"a process crashed while checking this relation, so deep checks leave it out until it is rewritten");
	return is_unsafe(&step->finding) ? STEP_SKIPPED : STEP_DONE;
}

static List *
run_check(Step *step, Relation table)
{
	BlockNumber last;

	step->cost = step->blocks = RelationGetNumberOfBlocks(table);
	if (step->kind == BGV_KIND_VISIBILITY_MAP)
	{
		step->cost *= 2;
		return bgv_amcheck_check_map(step->relid);
	}
	if (step->kind == BGV_KIND_INDEX)
	{
		Relation index = relation_open(step->relid, NoLock);

		step->cost += RelationGetNumberOfBlocks(index);
		if (index->rd_index->indisvalid)
			bgv_amcheck_check_index(step->relid, index->rd_rel->relam);
		relation_close(index, NoLock);
		return NIL;
	}
	step->cost = 0;
	if (step->first >= step->blocks)
		return NIL;
	last = Min((uint64) step->first + HEAP_BLOCKS_PER_STEP, step->blocks) - 1;
	step->cost = last - step->first + 1;
	return bgv_amcheck_check_heap(step->relid, step->first, last);
}

static void
add_complaint(Step *step, BlockNumber block, const char *message)
{
	const char *text =
		IsTransactionState() ? bgv_text_from_database(message) : message;
	MemoryContext callers_memory = MemoryContextSwitchTo(step->memory);
	BgvComplaint *complaint = palloc(sizeof(BgvComplaint));

	*complaint = (BgvComplaint){block, pstrdup(text)};
	step->complaints = lappend(step->complaints, complaint);
	MemoryContextSwitchTo(callers_memory);
}

/* The end of the transaction releases the locks and resets the user. */
static void
step_work(void *argument)
{
	Step *step = argument;
	Oid table_oid = InvalidOid;
	Relation table;
	BgvCaller caller;
	List *complaints;
	ListCell *cell;

	step->result = lock_subject(step, &table_oid);
	if (step->result != STEP_DONE)
		return;
	table = relation_open(table_oid, NoLock);
	bgv_watchdog_begin(&step->finding, table_oid, table->rd_rel->reltoastrelid);
	bgv_refuse_temporary_schema(table->rd_rel->relowner);
	caller = bgv_run_as(table->rd_rel->relowner, BGV_SETTINGS_PINNED);
	PushActiveSnapshot(GetTransactionSnapshot());
	complaints = run_check(step, table);
	PopActiveSnapshot();
	bgv_return_to(caller);
	relation_close(table, NoLock);
	foreach(cell, complaints)
		add_complaint(step, ((BgvComplaint *) lfirst(cell))->block,
					  ((BgvComplaint *) lfirst(cell))->message);
	if (bgv_watchdog_end())
		step->result = STEP_SKIPPED;
}

/* An index is not to blame for an error that its table's rows raise. */
static bool
is_damage(const Step *step, const ErrorData *error)
{
	if (step->result != STEP_DONE || step->kind == BGV_KIND_VISIBILITY_MAP)
		return false;
	if (error->sqlerrcode == ERRCODE_DATA_CORRUPTED)
		return step->kind == BGV_KIND_HEAP ||
			   strncmp(error->filename, "verify_", strlen("verify_")) == 0;
	return error->sqlerrcode == ERRCODE_INDEX_CORRUPTED &&
		   step->kind == BGV_KIND_INDEX;
}

static Step
run_step(Oid relid, BgvKind kind, BlockNumber first, BgvBudget *budget)
{
	Step step = {.relid = relid,
				 .kind = kind,
				 .first = first,
				 .memory = CurrentMemoryContext,
				 .result = STEP_SKIPPED};
	ErrorData *error = bgv_run_in_transaction(step_work, &step);
	bool gave_way = bgv_watchdog_end();

	if (error != NULL && is_damage(&step, error))
		add_complaint(&step,
					  step.kind == BGV_KIND_HEAP ? first : InvalidBlockNumber,
					  error->message);
	else if (error != NULL)
	{
		if (!bgv_in_worker && !gave_way && bgv_error_is_transient(error))
			ReThrowError(error);
		if (!bgv_error_is_transient(error))
			ereport(
				LOG,
				errmsg(
					"bgverify could not run a deep check of relation %u in database %u: %s",
					relid, MyDatabaseId, error->message));
		step.result = STEP_SKIPPED;
	}
	bgv_budget_pay(budget, step.cost + 1);
	return step;
}

static void
record(const Step *step, const BgvComplaint *complaint)
{
	BgvFinding finding = step->finding;

	finding.source = BGV_SOURCE_DEEP;
	bgv_finding_set_blocks(&finding, complaint->block, complaint->block);
	BGV_COPY_TEXT(finding.detail, complaint->message);
	if (step->kind == BGV_KIND_VISIBILITY_MAP)
	{
		bgv_finding_set_blocks(&finding, InvalidBlockNumber,
							   InvalidBlockNumber);
		BGV_PRINT_TEXT(finding.detail, "block %u of the table %s",
					   complaint->block, complaint->message);
	}
	bgv_store_record(&finding);
}

static Step
run_confirmed(Oid relid, BgvKind kind, BlockNumber first, BgvBudget *budget)
{
	Step before = run_step(relid, kind, first, budget);
	Step step;
	ListCell *cell;
	ListCell *earlier;

	if (before.result != STEP_DONE || before.complaints == NIL)
		return before;
	step = run_step(relid, kind, first, budget);
	foreach(cell, step.complaints)
	{
		foreach(earlier, before.complaints)
		{
			if (((BgvComplaint *) lfirst(earlier))->block !=
				((BgvComplaint *) lfirst(cell))->block)
				continue;
			record(&step, lfirst(cell));
			break;
		}
		if (earlier != NULL && kind == BGV_KIND_VISIBILITY_MAP)
			break;
	}
	return step;
}

/* Returns false if some check had to be left out this time. */
bool
bgv_deep_check_relation(Oid relid, BlockNumber from, BgvBudget *budget,
						BgvDeepProgress progress)
{
	BgvSighting started = bgv_store_now();
	uint64 block = from;
	Step step;

	do
	{
		if (progress != NULL)
			progress(block);
		step = run_confirmed(relid, BGV_KIND_HEAP, block, budget);
		block += HEAP_BLOCKS_PER_STEP;
	} while (step.result == STEP_DONE && step.kind == BGV_KIND_HEAP &&
			 block < step.blocks);
	if (step.result == STEP_DONE && from == 0)
		bgv_store_close_unseen(BGV_SOURCE_DEEP, &step.finding.fork, started);
	if (step.result == STEP_SKIPPED || step.kind != BGV_KIND_HEAP)
		return step.result != STEP_SKIPPED;
	step = run_confirmed(relid, BGV_KIND_VISIBILITY_MAP, 0, budget);
	if (step.result == STEP_DONE)
		bgv_store_close_unseen(BGV_SOURCE_DEEP, &step.finding.fork, started);
	return step.result != STEP_SKIPPED;
}
