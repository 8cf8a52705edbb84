/*
 * table.c
 *	  Copies from the catalogs what the checks of one table need.  Runs in a
 *	  visitor or a session, in a transaction.
 *
 * No relation is locked, since even a moment's lock makes a NOWAIT command
 * fail.  So DDL can commit at any point, and leave an error or a copy that is
 * half old.  The first is tried again, and the second can only raise doubts,
 * which are judged with a copy that is made under a lock.  What must not
 * happen is that old bytes reach a new type's functions.  Changing a type so
 * gives the table a new file, which is therefore looked up again at the end.
 */
#include "postgres.h"

#include "access/gin.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/indexing.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "db/owner.h"
#include "deep/table.h"

/* The table that was described last, its TOAST table and their indexes. */
static Oid watched[64];
static int watched_count;
static bool changed;

static void
note_invalidation(Datum unused, Oid relid)
{
	changed |= !OidIsValid(relid) || watched_count > (int) lengthof(watched);
	for (int i = 0; i < watched_count && !changed; i++)
		changed = watched[i] == relid;
}

/* Has the server heard of any change since the last description? */
bool
bgv_table_may_have_changed(void)
{
	AcceptInvalidationMessages();
	return changed;
}

/* Returns NULL if it has been dropped. */
static Relation
open_unlocked(Oid relid, Oid *culprit)
{
	if (watched_count < (int) lengthof(watched))
		watched[watched_count] = relid;
	watched_count++;
	*culprit = relid;
	return RelationIdGetRelation(relid);
}

static uint8
alignment_of(char code)
{
	return (uint8) att_align_nominal(1, code);
}

/* Do the functions of this type of varying length follow nothing inside it? */
static bool
is_flat(Oid type)
{
	char category;
	bool is_preferred;

	get_type_category_preferred(type, &category, &is_preferred);
	return category == TYPCATEGORY_STRING || category == TYPCATEGORY_NETWORK ||
		   category == TYPCATEGORY_BITSTRING || type == BYTEAOID ||
		   type == JSONOID || type == XMLOID;
}

static BgvShape
shape_of(Form_pg_attribute column)
{
	BgvShape shape = {column->attlen, alignment_of(column->attalign),
					  column->attbyval};
	Oid type;
	Oid element;

	if (shape.length < -2 || shape.length == 0 ||
		(shape.by_value && (shape.length < 0 || shape.length > SIZEOF_DATUM ||
							(shape.length & (shape.length - 1)) != 0)))
		elog(ERROR, "column \"%s\" has an impossible length",
			 NameStr(column->attname));
	if (shape.length != -1 || column->attisdropped)
		return shape;
	type = getBaseType(column->atttypid);
	if (type == JSONBOID)
		shape.content = BGV_CONTENT_JSONB;
	else if (type == NUMERICOID)
		shape.content = BGV_CONTENT_NUMERIC;
	else if (OidIsValid(element = get_element_type(type)))
	{
		bool by_value;
		char alignment;

		get_typlenbyvalalign(element, &shape.element_length, &by_value,
							 &alignment);
		shape.element_alignment = alignment_of(alignment);
		shape.element_type = element;
		if (shape.element_length != -2)
			shape.content = BGV_CONTENT_ARRAY;
		shape.has_unchecked_insides =
			shape.element_length < 0 && !is_flat(getBaseType(element));
	}
	else
		shape.has_unchecked_insides = !is_flat(type);
	return shape;
}

/*
 * A damaged length inside a range, a row or an extension's value crashes the
 * function that gets it.  Only a page's checksum vouches for those.
 */
bool
bgv_shape_suits_functions(const BgvShape *shape)
{
	return !shape->has_unchecked_insides || DataChecksumsEnabled();
}

static void
describe_subject(BgvSubject *subject, BgvKind kind, Relation relation)
{
	Form_pg_class form = relation->rd_rel;
	BgvFork fork = bgv_class_fork(form);

	subject->kind = kind;
	if (bgv_settings.exclude_tablespaces[0] != '\0')
	{
		const char *name = get_tablespace_name(fork.tablespace);

		subject->is_excluded =
			name != NULL &&
			bgv_list_contains(bgv_settings.exclude_tablespaces, name);
	}
	bgv_file_init(&subject->file, &fork, bgv_class_rules(form).layout);
}

static char *
tree_of(Relation index, AttrNumber column)
{
	bool isnull;
	Datum tree =
		SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &isnull);

	return isnull ? NULL : TextDatumGetCString(tree);
}

static void
describe_order(BgvIndex *index, Relation relation, int i)
{
	BgvIndexColumn *column = &index->columns[i];
	AttrNumber number = (AttrNumber) (i + 1);
	bool is_gin = relation->rd_rel->relam == GIN_AM_OID;
	Oid type = TupleDescAttr(RelationGetDescr(relation), i)->atttypid;

	StaticAssertStmt(GIN_COMPARE_PROC == BTORDER_PROC,
					 "the comparators differ in number");
	column->comparator = index_getprocid(relation, number, BTORDER_PROC);
	column->collation = relation->rd_indcollation[i];
	column->descending = (relation->rd_indoption[i] & INDOPTION_DESC) != 0;
	column->nulls_first =
		(relation->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
	if (is_gin && !OidIsValid(column->comparator))
		column->comparator =
			lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc;
	if (is_gin && !OidIsValid(column->collation))
		column->collation = DEFAULT_COLLATION_OID;
	if (OidIsValid(index_getprocid(relation, number,
								   relation->rd_indam->amoptsprocnum)))
		column->options = RelationGetIndexAttOptions(relation, true)[i];
	index->subject.runs_users_code |=
		column->comparator >= FirstNormalObjectId ||
		type >= FirstNormalObjectId;
}

/* A B-tree stores a column as it is, but for the padding of a name. */
static void
require_same_shape(const BgvIndex *index, int i, TupleDesc table_columns)
{
	AttrNumber source = index->columns[i].source;
	const BgvShape *shape = &index->shape.shapes[i];
	Form_pg_attribute column;

	if (source == 0 && index->expressions != NULL)
		return;
	if (source <= 0 || source > table_columns->natts)
		elog(ERROR, "the index is on column %d, which its table lacks", source);
	column = TupleDescAttr(table_columns, source - 1);
	if (column->attbyval != shape->by_value ||
		(column->attlen != shape->length &&
		 (column->attlen != NAMEDATALEN || shape->length != -2)))
		elog(ERROR, "the index and its table differ on column \"%s\"",
			 NameStr(column->attname));
}

static void
describe_keys(BgvIndex *index, Relation relation, TupleDesc table_columns)
{
	Form_pg_index form = relation->rd_index;

	index->shape.columns = form->indnatts;
	index->shape.key_columns = form->indnkeyatts;
	for (int i = 0; i < form->indnatts; i++)
	{
		index->shape.shapes[i] =
			shape_of(TupleDescAttr(RelationGetDescr(relation), i));
		index->columns[i].source = form->indkey.values[i];
		if (i >= form->indnkeyatts)
			continue;
		describe_order(index, relation, i);
		if (!bgv_shape_suits_functions(&index->shape.shapes[i]))
		{
			index->subject.outcome = BGV_DEEP_OPAQUE_TYPE;
			index->subject.is_finished = true;
		}
	}
	if (relation->rd_rel->relam != BTREE_AM_OID)
		return;
	index->is_unique = form->indisunique;
	index->nulls_are_equal = BGV_NULLS_NOT_DISTINCT(form);

	/* The relation cache has them simplified, under some session's settings. */
	index->expressions = tree_of(relation, Anum_pg_index_indexprs);
	index->predicate = tree_of(relation, Anum_pg_index_indpred);
	index->subject.runs_users_code |=
		index->expressions != NULL || index->predicate != NULL;
	for (int i = 0; i < form->indnatts; i++)
		require_same_shape(index, i, table_columns);
}

/*
 * An index that is not valid may lack rows, or be unknown to vacuum.  One of
 * another extension's type is not opened, which would load that extension.
 */
static BgvIndex *
describe_index(Oid relid, TupleDesc table_columns, Oid *culprit)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	BgvIndex *index = NULL;
	Relation relation;

	*culprit = relid;
	if (tuple == NULL)
		elog(ERROR, "its index, with OID %u, does not exist", relid);
	if (bgv_class_rules((Form_pg_class) GETSTRUCT(tuple)).layout ==
			BGV_LAYOUT_UNKNOWN ||
		(relation = open_unlocked(relid, culprit)) == NULL)
		return NULL;
	if (relation->rd_index != NULL && relation->rd_index->indisvalid &&
		relation->rd_index->indisready)
	{
		index = palloc0(sizeof(BgvIndex));
		describe_subject(&index->subject, BGV_KIND_INDEX, relation);
		if (relation->rd_rel->relam == BTREE_AM_OID ||
			relation->rd_rel->relam == GIN_AM_OID)
			describe_keys(index, relation, table_columns);
		bgv_class_names((Form_pg_class) GETSTRUCT(tuple),
						&index->subject.names);
	}
	RelationClose(relation);
	return index;
}

static List *
describe_indexes(Relation relation, TupleDesc columns, Oid *culprit)
{
	List *oids = RelationGetIndexList(relation);
	List *indexes = NIL;
	ListCell *cell;

	RelationClose(relation);
	foreach(cell, oids)
	{
		BgvIndex *index = describe_index(lfirst_oid(cell), columns, culprit);

		if (index != NULL)
			indexes = lappend(indexes, index);
	}
	return indexes;
}

static void
describe_toast(BgvTable *table, Oid *culprit)
{
	Relation toast = open_unlocked(table->toast_oid, culprit);
	BgvFork fork;
	List *indexes;

	if (toast == NULL || toast->rd_rel->relkind != RELKIND_TOASTVALUE)
		elog(ERROR, "its TOAST table, with OID %u, does not exist",
			 table->toast_oid);
	fork = bgv_class_fork(toast->rd_rel);
	bgv_file_init(&table->toast, &fork, BGV_LAYOUT_HEAP);
	indexes = describe_indexes(
		toast, CreateTupleDescCopy(RelationGetDescr(toast)), culprit);
	if (indexes != NIL)
		table->toast_index = linitial(indexes);
}

/* Asks the catalog itself, as caches hear of a commit only some time after. */
static bool
still_has_file(const BgvSubject *subject)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	BgvFork fork = {0};

	InvalidateCatalogSnapshot();
	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(subject->names.relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		fork = bgv_class_fork((Form_pg_class) GETSTRUCT(tuple));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return bgv_same_relation(&fork, &subject->file.fork);
}

static bool
has_rows_here(Form_pg_class form)
{
	return bgv_class_has_files(form) && form->relam == HEAP_TABLE_AM_OID &&
		   (form->relpersistence != RELPERSISTENCE_UNLOGGED ||
			!RecoveryInProgress());
}

/*
 * Returns NULL if it is gone, or has no rows that can be checked.  After an
 * error, "culprit" is the relation that was being described.
 */
BgvTable *
bgv_table_describe(Oid relid, Oid *culprit)
{
	static bool listening;
	HeapTuple tuple;
	Relation relation;
	BgvTable *table;
	ListCell *cell;

	if (!listening)
		CacheRegisterRelcacheCallback(note_invalidation, 0);
	listening = true;
	AcceptInvalidationMessages();
	watched_count = 0;
	changed = false;
	*culprit = InvalidOid;
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (tuple != NULL &&
		((Form_pg_class) GETSTRUCT(tuple))->relkind == RELKIND_INDEX &&
		!SearchSysCacheExists1(INDEXRELID, ObjectIdGetDatum(relid)))
	{
		*culprit = relid;
		elog(ERROR, "it has no row in pg_index");
	}
	if (tuple == NULL || !has_rows_here((Form_pg_class) GETSTRUCT(tuple)) ||
		(relation = open_unlocked(relid, culprit)) == NULL)
		return NULL;

	table = palloc0(sizeof(BgvTable));
	describe_subject(&table->heap, BGV_KIND_HEAP, relation);
	table->owner = relation->rd_rel->relowner;
	table->oldest_xid = relation->rd_rel->relfrozenxid;
	table->oldest_multi = relation->rd_rel->relminmxid;
	table->toast_oid = relation->rd_rel->reltoastrelid;
	table->columns = CreateTupleDescCopyConstr(RelationGetDescr(relation));
	table->indexes = describe_indexes(relation, table->columns, culprit);
	*culprit = relid;
	table->shapes = palloc(table->columns->natts * sizeof(BgvShape));
	for (int i = 0; i < table->columns->natts; i++)
		table->shapes[i] = shape_of(TupleDescAttr(table->columns, i));
	bgv_class_names((Form_pg_class) GETSTRUCT(tuple), &table->heap.names);
	if (OidIsValid(table->toast_oid))
		describe_toast(table, culprit);
	foreach(cell, table->indexes)
		table->runs_users_code |=
			((BgvIndex *) lfirst(cell))->subject.runs_users_code;

	table->map = table->heap;
	table->map.kind = BGV_KIND_VISIBILITY_MAP;
	table->map.file.fork.fork = VISIBILITYMAP_FORKNUM;
	table->map.file.layout = BGV_LAYOUT_UNKNOWN;
	*culprit = InvalidOid;
	if (!still_has_file(&table->heap))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the table was rewritten while it was looked up"));
	return table;
}

static void
refresh_index(BgvIndex *index, const BgvTable *fresh)
{
	ListCell *cell;

	index->subject.is_gone = true;
	foreach(cell, fresh->indexes)
	{
		const BgvSubject *other = &((BgvIndex *) lfirst(cell))->subject;

		if (bgv_same_relation(&other->file.fork, &index->subject.file.fork))
		{
			index->subject.is_gone = false;
			index->subject.names = other->names;
		}
	}
}

/* Takes over what can change while the table keeps its file. */
void
bgv_table_refresh(BgvTable *table, Oid *culprit)
{
	MemoryContext memory = table->heap.file.memory;
	const BgvTable *fresh;
	MemoryContext callers_memory;
	ListCell *cell;

	PG_TRY();
	{
		fresh = bgv_table_describe(table->heap.names.relid, culprit);
	}
	PG_CATCH();
	{
		changed = true;
		PG_RE_THROW();
	}
	PG_END_TRY();
	if (fresh == NULL ||
		!bgv_same_relation(&fresh->heap.file.fork, &table->heap.file.fork))
	{
		table->heap.is_gone = true;
		return;
	}
	table->heap.names = table->map.names = fresh->heap.names;
	table->owner = fresh->owner;
	table->oldest_xid = fresh->oldest_xid;
	table->oldest_multi = fresh->oldest_multi;
	foreach(cell, table->indexes)
		refresh_index(lfirst(cell), fresh);

	callers_memory = MemoryContextSwitchTo(memory);
	FreeTupleDesc(table->columns);
	table->columns = CreateTupleDescCopyConstr(fresh->columns);
	table->shapes =
		repalloc(table->shapes, table->columns->natts * sizeof(BgvShape));
	memcpy(table->shapes, fresh->shapes,
		   table->columns->natts * sizeof(BgvShape));
	table->toast_oid = fresh->toast_oid;
	if (!bgv_same_relation(&fresh->toast.fork, &table->toast.fork))
		bgv_file_init(&table->toast, &fresh->toast.fork, BGV_LAYOUT_HEAP);
	if (fresh->toast_index == NULL)
		table->toast_index = NULL;
	else if (table->toast_index == NULL ||
			 !bgv_same_relation(&fresh->toast_index->subject.file.fork,
								&table->toast_index->subject.file.fork))
	{
		/* That of a TOAST table has no expression or option to point at. */
		table->toast_index = palloc(sizeof(BgvIndex));
		*table->toast_index = *fresh->toast_index;
		table->toast_index->subject.file.memory = memory;
	}
	MemoryContextSwitchTo(callers_memory);
}
