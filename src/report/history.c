/*
 * history.c
 *	  Copies findings and passes from shared memory into the history tables,
 *	  and applies their retention.  Runs in a visitor of bgverify.database.
 *
 * Each transaction is short and locks one table, so DROP EXTENSION neither
 * waits long nor deadlocks.  The tables have no unique index: one would make
 * the restore of a dump fail on rows that were stored meanwhile.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "db/runas.h"
#include "db/transaction.h"
#include "report/history.h"
#include "settings.h"
#include "state/passes.h"
#include "state/store.h"
#include "wait.h"

/* Is the extension in this database, at the library's version? */
BgvInstallation
bgv_installation(const char **sql_version)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	BgvInstallation installation = BGV_NOT_INSTALLED;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum("bgverify"));
	scan =
		systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
	{
		bool isnull;

		*sql_version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion,
						 RelationGetDescr(catalog), &isnull));
		installation = strcmp(*sql_version, BGV_VERSION) == 0
						   ? BGV_INSTALLED
						   : BGV_OTHER_VERSION;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return installation;
}

static bool
is_unstored(const BgvFinding *finding, const void *unused)
{
	return !finding->in_history;
}

bool
bgv_history_is_behind(void)
{
	BgvFinding finding;
	BgvPass pass;
	int finding_cursor = 0;
	int pass_cursor = 0;

	return bgv_next_unstored_pass(&pass_cursor, &pass) ||
		   bgv_store_next(&finding_cursor, is_unstored, NULL, &finding);
}

/*
 * A role that was merely granted TRIGGER can attach a function of its own, or
 * call one in a condition.  The table does not say who made a trigger.
 */
static bool
has_foreign_trigger(Relation table)
{
	const TriggerDesc *triggers = table->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];
		HeapTuple function =
			SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(trigger->tgfoid));

		if (function == NULL || trigger->tgqual != NULL ||
			!has_privs_of_role(((Form_pg_proc) GETSTRUCT(function))->proowner,
							   table->rd_rel->relowner))
			return true;
	}
	return false;
}

/* A user may have made a table of this name, with triggers, to be written. */
static BgvCaller
begin_writing(const char *table)
{
	const char *version;
	BgvInstallation installation = bgv_installation(&version);
	BgvCaller caller;
	Relation relation;
	Oid relid;

	if (installation == BGV_NOT_INSTALLED)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"bgverify\" has not been created there"));
	if (installation == BGV_OTHER_VERSION)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the extension is at version %s, but the library is %s",
					   version, BGV_VERSION));
	relid = RangeVarGetRelid(makeRangeVar("bgverify", pstrdup(table), -1),
							 RowExclusiveLock, false);
	if (getExtensionOfObject(RelationRelationId, relid) !=
		get_extension_oid("bgverify", false))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("table \"bgverify.%s\" does not belong to the extension",
					   table));
	relation = table_open(relid, NoLock);
	caller = bgv_run_as(relation->rd_rel->relowner, BGV_SETTINGS_PINNED);

	/* Then only those fire that the owner has enabled with ALWAYS or REPLICA.
	 */
	if (has_foreign_trigger(relation))
		bgv_pin_setting("session_replication_role", "replica");
	table_close(relation, NoLock);
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	return caller;
}

static void
end_writing(BgvCaller caller)
{
	PopActiveSnapshot();
	SPI_finish();
	bgv_return_to(caller);
}

/* A statement that replaces the row with the same node_id and key. */
static SPIPlanPtr
prepare_upsert(const char *table, const char *key, const BgvRow *row)
{
	Oid types[BGV_MAX_COLUMNS];
	StringInfoData names;
	StringInfoData values;
	StringInfoData match;

	initStringInfo(&names);
	initStringInfo(&values);
	initStringInfo(&match);
	for (int i = 0; i < row->count; i++)
	{
		const char *name = row->columns[i].name;

		types[i] = row->columns[i].type;
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", name);
		appendStringInfo(&values, "%s$%d", i > 0 ? ", " : "", i + 1);
		if (strcmp(name, key) == 0 || strcmp(name, "node_id") == 0)
			appendStringInfo(&match, " AND %s = $%d", name, i + 1);
	}
	return SPI_prepare(
		psprintf(
			"WITH updated AS (UPDATE bgverify.%s SET (%s) = (%s) WHERE true%s RETURNING 1) INSERT INTO bgverify.%s (%s) SELECT %s WHERE NOT EXISTS (SELECT FROM updated)",
			table, names.data, values.data, match.data, table, names.data,
			values.data),
		row->count, types);
}

typedef struct Batch
{
	BgvHistoryTable table;
	const BgvHistoryEntry *entries;
	int count;
} Batch;

static void
write_batch(void *argument)
{
	const Batch *batch = argument;
	bool passes = batch->table == BGV_PASS_HISTORY;
	const char *table = passes ? "pass_history" : "finding_history";
	BgvCaller caller = begin_writing(table);
	SPIPlanPtr plan = NULL;

	for (int n = 0; n < batch->count; n++)
	{
		const BgvRow *row = &batch->entries[n].row;
		Datum values[BGV_MAX_COLUMNS];
		char nulls[BGV_MAX_COLUMNS];

		if (plan == NULL)
			plan = prepare_upsert(table, passes ? "pass_id" : "id", row);
		for (int i = 0; i < row->count; i++)
		{
			values[i] = bgv_column_datum(&row->columns[i]);
			nulls[i] = row->columns[i].isnull ? 'n' : ' ';
		}
		if (SPI_execute_plan(plan, values, nulls, false, 0) != SPI_OK_INSERT)
			elog(ERROR, "could not write to bgverify.%s", table);
	}
	end_writing(caller);
}

ErrorData *
bgv_history_write(BgvHistoryTable table, const BgvHistoryEntry *entries,
				  int count)
{
	return bgv_run_in_transaction(write_batch, &(Batch){table, entries, count});
}

static void
finding_row(BgvRow *row, const BgvFinding *finding)
{
	bgv_row_text(row, "node", bgv_node_name());
	bgv_row_bigint(row, "node_id", bgv_node_id());
	bgv_finding_columns(row, finding);
	bgv_finding_closing_columns(row, finding);
}

/* For the names and types of its columns. */
BgvRow
bgv_history_blank_row(BgvHistoryTable table)
{
	BgvRow row = {0};

	if (table == BGV_PASS_HISTORY)
		bgv_pass_columns(&row, palloc0(sizeof(BgvPass)));
	else
		finding_row(&row, palloc0(sizeof(BgvFinding)));
	return row;
}

/* A row points into what it was made of, so that is kept in memory too. */
static bool
next_unstored(BgvHistoryTable table, int *cursor, BgvHistoryEntry *entry)
{
	BgvFinding *finding;

	if (table == BGV_PASS_HISTORY)
	{
		BgvPass *pass = palloc(sizeof(BgvPass));

		if (!bgv_next_unstored_pass(cursor, pass))
			return false;
		*entry = (BgvHistoryEntry){pass->id};
		bgv_pass_columns(&entry->row, pass);
		return true;
	}
	finding = palloc(sizeof(BgvFinding));
	if (!bgv_store_next(cursor, is_unstored, NULL, finding))
		return false;
	*entry = (BgvHistoryEntry){finding->id, finding->version};
	finding_row(&entry->row, finding);
	return true;
}

/* The next batch of this node's rows that history lacks. */
BgvHistoryEntry *
bgv_history_unstored(BgvHistoryTable table, int *cursor, int *count)
{
	BgvHistoryEntry *entries =
		palloc(BGV_HISTORY_BATCH * sizeof(BgvHistoryEntry));

	*count = 0;
	while (*count < BGV_HISTORY_BATCH &&
		   next_unstored(table, cursor, &entries[*count]))
		++*count;
	return entries;
}

void
bgv_history_mark_stored(BgvHistoryTable table, int64 id, uint32 version)
{
	BgvFinding *finding;

	if (id <= 0)
		return;
	if (table == BGV_PASS_HISTORY)
	{
		bgv_mark_pass_stored(id);
		return;
	}
	finding = bgv_store_begin_edit(id);
	if (finding != NULL && finding->version == version)
		finding->in_history = true;
	bgv_store_end_edit(finding, false);
}

static ErrorData *
store_all(BgvHistoryTable table)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify history", ALLOCSET_DEFAULT_SIZES);
	int cursor = 0;
	int count;

	do
	{
		MemoryContext callers_memory = MemoryContextSwitchTo(scratch);
		BgvHistoryEntry *entries = bgv_history_unstored(table, &cursor, &count);
		ErrorData *error;

		MemoryContextSwitchTo(callers_memory);
		if ((error = bgv_history_write(table, entries, count)) != NULL)
			return error;
		for (int i = 0; i < count; i++)
			bgv_history_mark_stored(table, entries[i].id, entries[i].version);
		MemoryContextReset(scratch);
	} while (count == BGV_HISTORY_BATCH);
	return NULL;
}

typedef struct Expiry
{
	const char *table;
	const char *condition;
	uint64 deleted;
} Expiry;

static void
delete_expired(void *argument)
{
	Expiry *expiry = argument;
	Oid types[] = {TIMESTAMPTZOID, INT8OID};
	Datum values[] = {
		TimestampTzGetDatum(bgv_seconds_after(GetCurrentTimestamp(),
											  -bgv_settings.history_retention)),
		Int64GetDatum(bgv_node_id())};
	BgvCaller caller = begin_writing(expiry->table);

	if (SPI_execute_with_args(
			psprintf(
				"DELETE FROM bgverify.%s WHERE ctid = ANY (ARRAY(SELECT ctid FROM bgverify.%s WHERE %s LIMIT %d))",
				expiry->table, expiry->table, expiry->condition,
				BGV_HISTORY_BATCH),
			lengthof(types), types, values, NULL, false, 0) != SPI_OK_DELETE)
		elog(ERROR, "could not delete from bgverify.%s", expiry->table);
	expiry->deleted = SPI_processed;
	end_writing(caller);
}

static ErrorData *
expire(const char *table, const char *condition)
{
	Expiry expiry = {table, condition, BGV_HISTORY_BATCH};
	ErrorData *error = NULL;

	while (error == NULL && expiry.deleted == BGV_HISTORY_BATCH)
		error = bgv_run_in_transaction(delete_expired, &expiry);
	return error;
}

/* Returns the first error.  One table's does not keep the other behind. */
ErrorData *
bgv_history_store(void)
{
	ErrorData *finding_error = store_all(BGV_FINDING_HISTORY);
	ErrorData *pass_error = store_all(BGV_PASS_HISTORY);

	/* Nobody will close the rows of a former primary. */
	if (finding_error == NULL)
		finding_error = expire(
			"finding_history",
			"closed_at < $1 OR (closed_at IS NULL AND node_id <> $2 AND last_seen < $1)");
	if (pass_error == NULL)
		pass_error = expire("pass_history", "finished_at < $1");
	pgstat_report_stat(true);
	return finding_error != NULL ? finding_error : pass_error;
}
