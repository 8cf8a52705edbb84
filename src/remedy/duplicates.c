/*
 * duplicates.c
 *	  Lists the rows that would make REINDEX of a unique index fail.  Runs in
 *	  the calling session, as the table's owner.
 *
 * The index itself is not asked: it may be out of order, or lack one of the
 * rows, which is how duplicates get in.  The table's keys are sorted instead.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "db/runas.h"
#include "remedy/duplicates.h"
#include "remedy/keyjson.h"

typedef struct Listing
{
	Relation table;
	Relation index;
	int keys;
	IndexInfo *info;
	TupleDesc columns; /* the keys, then the row's ctid */
	Tuplesortstate *sort;
	EState *estate;
} Listing;

/* The relation cache has them simplified, under the caller's settings. */
static Node *
stored_tree(Relation index, AttrNumber column)
{
	bool isnull;
	Datum tree =
		SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &isnull);

	return isnull ? NULL : stringToNode(TextDatumGetCString(tree));
}

static void
describe_keys(Listing *listing)
{
	IndexInfo *info = makeNode(IndexInfo);
	int expressions = 0;

	info->ii_NumIndexAttrs = info->ii_NumIndexKeyAttrs = listing->keys;
	info->ii_Expressions =
		(List *) stored_tree(listing->index, Anum_pg_index_indexprs);
	info->ii_Predicate = make_ands_implicit(
		(Expr *) stored_tree(listing->index, Anum_pg_index_indpred));
	listing->info = info;
	listing->columns = CreateTemplateTupleDesc(listing->keys + 1);
	for (int i = 0; i < listing->keys; i++)
	{
		AttrNumber source = listing->index->rd_index->indkey.values[i];
		AttrNumber number = (AttrNumber) (i + 1);

		info->ii_IndexAttrNumbers[i] = source;
		if (source != 0)
			TupleDescCopyEntry(listing->columns, number,
							   RelationGetDescr(listing->table), source);
		else
			TupleDescInitEntry(
				listing->columns, number,
				NameStr(TupleDescAttr(RelationGetDescr(listing->index), i)
							->attname),
				exprType(list_nth(info->ii_Expressions, expressions++)), -1, 0);
	}
	TupleDescInitEntry(listing->columns, (AttrNumber) (listing->keys + 1),
					   "ctid", TIDOID, -1, 0);
}

static void
begin_sort(Listing *listing)
{
	Relation index = listing->index;
	AttrNumber numbers[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];
	bool nulls_first[INDEX_MAX_KEYS] = {0};

	for (int i = 0; i < listing->keys; i++)
	{
		numbers[i] = (AttrNumber) (i + 1);
		operators[i] =
			get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
								index->rd_opcintype[i], BTLessStrategyNumber);
	}
	listing->sort = tuplesort_begin_heap(
		listing->columns, listing->keys, numbers, operators,
		index->rd_indcollation, nulls_first, maintenance_work_mem, NULL, 0);
}

static void
sort_keys(Listing *listing, TupleTableSlot *key)
{
	ExprContext *context = GetPerTupleExprContext(listing->estate);
	ExprState *predicate =
		ExecPrepareQual(listing->info->ii_Predicate, listing->estate);
	TupleTableSlot *row = table_slot_create(listing->table, NULL);
	TableScanDesc scan =
		table_beginscan(listing->table, GetActiveSnapshot(), 0, NULL);

	context->ecxt_scantuple = row;
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		if (!ExecQual(predicate, context))
			continue;
		ExecClearTuple(key);
		FormIndexDatum(listing->info, row, listing->estate, key->tts_values,
					   key->tts_isnull);
		key->tts_values[listing->keys] = PointerGetDatum(&row->tts_tid);
		key->tts_isnull[listing->keys] = false;
		if (BGV_NULLS_NOT_DISTINCT(listing->index->rd_index) ||
			memchr(key->tts_isnull, true, listing->keys) == NULL)
			tuplesort_puttupleslot(listing->sort, ExecStoreVirtualTuple(key));
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	tuplesort_performsort(listing->sort);
}

static bool
same_key(const Listing *listing, const TupleTableSlot *a,
		 const TupleTableSlot *b)
{
	for (int i = 0; i < listing->keys; i++)
	{
		if (a->tts_isnull[i] != b->tts_isnull[i] ||
			(!a->tts_isnull[i] &&
			 DatumGetInt32(FunctionCall2Coll(
				 index_getprocinfo(listing->index, (AttrNumber) (i + 1),
								   BTORDER_PROC),
				 listing->index->rd_indcollation[i], a->tts_values[i],
				 b->tts_values[i])) != 0))
			return false;
	}
	return true;
}

/* Gives them in order of key.  The index must be a unique B-tree. */
void
bgv_list_duplicates(Relation table, Relation index, BgvRowReceiver receive,
					void *argument)
{
	Listing listing = {table, index,
					   IndexRelationGetNumberOfKeyAttributes(index),
					   .estate = CreateExecutorState()};
	TupleTableSlot *last;
	TupleTableSlot *next;
	BgvKeyWriter *writer;
	bool last_is_given = false;

	bgv_refuse_temporary_schema(table->rd_rel->relowner);
	describe_keys(&listing);
	begin_sort(&listing);
	sort_keys(&listing,
			  MakeSingleTupleTableSlot(listing.columns, &TTSOpsVirtual));
	writer = bgv_key_writer(listing.columns, listing.keys);
	last = MakeSingleTupleTableSlot(listing.columns, &TTSOpsMinimalTuple);
	next = MakeSingleTupleTableSlot(listing.columns, &TTSOpsMinimalTuple);
	while (tuplesort_gettupleslot(listing.sort, true, true, next, NULL))
	{
		TupleTableSlot *pair[] = {last, next};
		MemoryContext callers_memory =
			MemoryContextSwitchTo(GetPerTupleMemoryContext(listing.estate));
		bool repeats;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(next);
		repeats = !TTS_EMPTY(last) && same_key(&listing, last, next);
		for (int i = last_is_given; repeats && i < 2; i++)
			receive((ItemPointer) DatumGetPointer(
						pair[i]->tts_values[listing.keys]),
					bgv_key_to_jsonb(writer, pair[i]->tts_values,
									 pair[i]->tts_isnull),
					argument);
		MemoryContextSwitchTo(callers_memory);
		ResetPerTupleExprContext(listing.estate);
		last_is_given = repeats;
		last = pair[1];
		next = pair[0];
	}
	tuplesort_end(listing.sort);
	FreeExecutorState(listing.estate);
}
