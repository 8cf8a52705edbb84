/*
 * rows.c
 *	  Reads the keys of the rows on damaged pages from an index, without
 *	  touching those pages.  Runs in the calling session, whose rights are
 *	  checked first.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_type_d.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "db/owner.h"
#include "db/runas.h"
#include "remedy/duplicates.h"
#include "remedy/keyjson.h"
#include "remedy/rows.h"

typedef struct Search
{
	const BgvFinding *finding;
	BgvRowReceiver receive;
	void *argument;
	Relation table;
	Relation key_index;
	TupleDesc key_columns; /* NULL if the whole table must be readable */
	BgvKeyWriter *writer;
	MemoryContext row_memory;
	List *lost_values; /* OIDs of TOAST values, in order */
} Search;

typedef void (*EntryHandler)(Search *search, ItemPointer ctid, Datum *values,
							 bool *nulls);

/* The relation cache's own answer leaves out deferrable primary keys. */
static Oid
primary_key_index(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	foreach(cell, indexes)
	{
		HeapTuple tuple =
			SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (tuple != NULL && ((Form_pg_index) GETSTRUCT(tuple))->indisprimary)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

static Relation
open_key_index(Relation table)
{
	Oid index = primary_key_index(table);

	if (!OidIsValid(index))
		index = RelationGetReplicaIndex(table);
	if (!OidIsValid(index))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("no index can tell which rows of \"%s\" are affected",
				   RelationGetRelationName(table)),
			errdetail(
				"The table has neither a primary key nor a replica identity index."),
			errhint("Compare the table with a restored backup."));
	return index_open(index, AccessShareLock);
}

static bool
may_read_key(const Search *search, Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	if (search->key_columns == NULL)
		return false;
	for (int i = 0; i < search->key_columns->natts; i++)
	{
		AttrNumber column = get_attnum(
			relid, NameStr(TupleDescAttr(search->key_columns, i)->attname));

		if (pg_attribute_aclcheck(relid, column, GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
			return false;
	}
	return true;
}

/*
 * A partition may be read through any table above it.  A policy needs the
 * whole row, which is what cannot be read, so row security hides everything.
 */
static void
check_rights(const Search *search)
{
	Oid relid = RelationGetRelid(search->table);
	List *ways = lcons_oid(relid, search->table->rd_rel->relispartition
									  ? get_partition_ancestors(relid)
									  : NIL);
	bool row_security = false;
	ListCell *cell;

	foreach(cell, ways)
	{
		if (!may_read_key(search, lfirst_oid(cell)))
			continue;
		if (check_enable_rls(lfirst_oid(cell), InvalidOid, true) != RLS_ENABLED)
			return;
		row_security = true;
	}
	if (row_security)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"row security of table \"%s\" cannot be applied to damaged rows",
				RelationGetRelationName(search->table)),
			errhint(
				"Call this as the table's owner, or as a role with BYPASSRLS."));
	aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE,
				   RelationGetRelationName(search->table));
}

static void
prepare_keys(Search *search)
{
	Form_pg_index index = search->key_index->rd_index;

	search->key_columns = CreateTemplateTupleDesc(index->indnkeyatts);
	for (int i = 0; i < index->indnkeyatts; i++)
		TupleDescCopyEntry(search->key_columns, (AttrNumber) (i + 1),
						   RelationGetDescr(search->table),
						   index->indkey.values[i]);
	search->writer = bgv_key_writer(search->key_columns, index->indnkeyatts);
	search->row_memory = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify row", ALLOCSET_SMALL_SIZES);
}

static void
emit_row(Search *search, ItemPointer ctid, Datum *values, bool *nulls)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(search->row_memory);

	/* An index keeps a name without its padding. */
	for (int i = 0; i < search->key_columns->natts; i++)
	{
		if (!nulls[i] &&
			TupleDescAttr(RelationGetDescr(search->key_index), i)->atttypid ==
				CSTRINGOID)
			values[i] = DirectFunctionCall1(namein, values[i]);
	}
	search->receive(ctid, bgv_key_to_jsonb(search->writer, values, nulls),
					search->argument);
	MemoryContextSwitchTo(callers_memory);
	MemoryContextReset(search->row_memory);
}

/* Finds the entries that point at the finding's blocks.  Fetches no row. */
static void
scan_index(Search *search, Relation table, Relation index, EntryHandler handle)
{
	IndexScanDesc scan;
	ItemPointer ctid;

	if (index->rd_rel->relam != BTREE_AM_OID)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"index \"%s\" cannot tell which rows are affected, as it is not a B-tree",
				RelationGetRelationName(index)));
	scan = BGV_INDEX_BEGINSCAN(table, index, GetActiveSnapshot());
	scan->xs_want_itup = true;
	index_rescan(scan, NULL, 0, NULL, 0);
	while ((ctid = index_getnext_tid(scan, ForwardScanDirection)) != NULL)
	{
		BlockNumber block = ItemPointerGetBlockNumber(ctid);
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		CHECK_FOR_INTERRUPTS();
		if (BlockNumberIsValid(search->finding->first) &&
			(block < search->finding->first || block > search->finding->last))
			continue;
		index_deform_tuple(scan->xs_itup, scan->xs_itupdesc, values, nulls);
		handle(search, ctid, values, nulls);
	}
	index_endscan(scan);
}

static void
note_lost_value(Search *search, ItemPointer ctid, Datum *values, bool *nulls)
{
	if (search->lost_values == NIL ||
		llast_oid(search->lost_values) != DatumGetObjectId(values[0]))
		search->lost_values =
			lappend_oid(search->lost_values, DatumGetObjectId(values[0]));
}

static bool
has_lost_value(const Search *search, TupleTableSlot *row)
{
	for (int i = 0; i < row->tts_nvalid; i++)
	{
		struct varatt_external pointer;
		ListCell wanted;

		if (row->tts_isnull[i] ||
			TupleDescAttr(row->tts_tupleDescriptor, i)->attlen != -1 ||
			TupleDescAttr(row->tts_tupleDescriptor, i)->attisdropped ||
			!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(row->tts_values[i])))
			continue;
		VARATT_EXTERNAL_GET_POINTER(pointer,
									DatumGetPointer(row->tts_values[i]));
		wanted.oid_value = pointer.va_valueid;
		if (bsearch(&wanted, search->lost_values->elements,
					list_length(search->lost_values), sizeof(ListCell),
					oid_cmp) != NULL)
			return true;
	}
	return false;
}

/* The TOAST index names the lost values, and the table's rows point at them. */
static void
find_owning_rows(Search *search, Oid toast_oid)
{
	Relation toast = table_open(toast_oid, AccessShareLock);
	Relation toast_index = open_key_index(toast);
	TupleTableSlot *row = table_slot_create(search->table, NULL);
	TableScanDesc scan =
		table_beginscan(search->table, GetActiveSnapshot(), 0, NULL);

	scan_index(search, toast, toast_index, note_lost_value);
	while (search->lost_values != NIL &&
		   table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!has_lost_value(search, row))
			continue;
		for (int i = 0; i < search->key_columns->natts; i++)
			values[i] = slot_getattr(
				row, search->key_index->rd_index->indkey.values[i], &nulls[i]);
		emit_row(search, &row->tts_tid, values, nulls);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	index_close(toast_index, AccessShareLock);
	table_close(toast, AccessShareLock);
}

static void
refuse_finding(const BgvFinding *finding)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("finding " INT64_FORMAT " is not about the rows of a table",
				   finding->id),
			errhint("See its advice in bgverify.findings."));
}

/* Locks the finding's table, and makes sure that the file is still its own. */
static Relation
open_table(const BgvFinding *finding)
{
	Oid relid = finding->names.relid;
	bool is_index = finding->names.relkind == RELKIND_INDEX;
	Relation table;
	BgvOwner owner = {.ownership = BGV_UNOWNED};

	if (OidIsValid(finding->fork.database) &&
		finding->fork.database != MyDatabaseId)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("finding " INT64_FORMAT " is in another database",
				   finding->id),
			errhint(
				"Connect to the database that bgverify.findings names, and create the extension if it lacks it."));
	if (finding->fork.fork != MAIN_FORKNUM || !OidIsValid(relid) ||
		finding->names.relkind == RELKIND_SEQUENCE)
		refuse_finding(finding);
	if (is_index)
		relid = IndexGetRelation(relid, true);
	else if (finding->names.relkind == RELKIND_TOASTVALUE)
		relid = bgv_table_of_toast(relid);
	table = try_table_open(relid, AccessShareLock);
	if (table != NULL)
		bgv_owner_lock(&finding->fork, &owner);
	if (owner.ownership != BGV_OWNED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the table of finding " INT64_FORMAT
					   " has been dropped or rewritten",
					   finding->id));
	return table;
}

/* What stands between a unique index and its rebuild is its duplicates. */
static void
list_duplicates(const Search *search)
{
	Relation index = index_open(search->finding->names.relid, AccessShareLock);
	BgvCaller caller;

	if (!index->rd_index->indisunique || index->rd_rel->relam != BTREE_AM_OID)
		refuse_finding(search->finding);
	check_rights(search);
	caller = bgv_run_as(search->table->rd_rel->relowner, BGV_SETTINGS_PINNED);
	bgv_list_duplicates(search->table, index, search->receive,
						search->argument);
	bgv_return_to(caller);
	index_close(index, NoLock);
}

static void
list_damaged_rows(Search *search)
{
	BgvCaller caller;

	search->key_index = open_key_index(search->table);
	prepare_keys(search);
	check_rights(search);
	caller = bgv_run_as(search->table->rd_rel->relowner, BGV_SETTINGS_PINNED);
	if (search->finding->names.relkind == RELKIND_TOASTVALUE)
		find_owning_rows(search, search->finding->names.relid);
	else
		scan_index(search, search->table, search->key_index, emit_row);
	bgv_return_to(caller);
	index_close(search->key_index, NoLock);
}

void
bgv_affected_rows(const BgvFinding *finding, BgvRowReceiver receive,
				  void *argument)
{
	Search search = {.finding = finding,
					 .receive = receive,
					 .argument = argument,
					 .table = open_table(finding)};

	if (finding->names.relkind == RELKIND_INDEX)
		list_duplicates(&search);
	else
		list_damaged_rows(&search);
	table_close(search.table, NoLock);
}
