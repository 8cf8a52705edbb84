/*
 * call.c
 *	  Checks a call's preconditions and shapes its result.  Runs in sessions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "api/call.h"
#include "compat.h"
#include "report/history.h"
#include "state/store.h"

/* Call first: until then, not even the number of arguments is certain. */
void
bgv_call_begin(FunctionCallInfo fcinfo)
{
	const char *version;

	if (!bgv_has_shared_memory)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("bgverify is not running, as it was not preloaded"),
			errhint(
				"Add bgverify to shared_preload_libraries, and restart the server."));
	if (bgv_installation(&version) == BGV_OTHER_VERSION)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"extension \"bgverify\" is at version %s, but the loaded library is version %s",
				version, BGV_VERSION),
			errhint(
				"Restart the server to load the installed library, then run ALTER EXTENSION bgverify UPDATE."));
}

void
bgv_call_begin_set(FunctionCallInfo fcinfo)
{
	bgv_call_begin(fcinfo);
	InitMaterializedSRF(fcinfo, 0);
}

static HeapTuple
make_tuple(TupleDesc columns, const BgvRow *row)
{
	Datum values[BGV_MAX_COLUMNS];
	bool nulls[BGV_MAX_COLUMNS];

	for (int i = 0; i < Max(row->count, columns->natts); i++)
	{
		if (row->count != columns->natts ||
			row->columns[i].type != TupleDescAttr(columns, i)->atttypid)
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg(
					"the SQL definition of this function does not match the bgverify library"),
				errhint(
					"Undo changes to the extension's objects, or create it again."));
		values[i] = bgv_column_datum(&row->columns[i]);
		nulls[i] = row->columns[i].isnull;
	}
	return heap_form_tuple(columns, values, nulls);
}

void
bgv_call_add_row(FunctionCallInfo fcinfo, const BgvRow *row)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_puttuple(result->setResult, make_tuple(result->setDesc, row));
}

/* For a row with no NULL, of types that a BgvRow does not have. */
void
bgv_call_add_values(FunctionCallInfo fcinfo, Datum *values)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool nulls[BGV_MAX_COLUMNS] = {0};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

void
bgv_call_add_finding(FunctionCallInfo fcinfo, const BgvFinding *finding)
{
	static MemoryContext scratch;
	MemoryContext callers_memory;
	BgvRow row;

	if (scratch == NULL)
		scratch = AllocSetContextCreate(TopMemoryContext, "bgverify finding",
										ALLOCSET_DEFAULT_SIZES);
	callers_memory = MemoryContextSwitchTo(scratch);
	row.count = 0;
	bgv_finding_columns(&row, finding);
	bgv_call_add_row(fcinfo, &row);
	MemoryContextSwitchTo(callers_memory);
	MemoryContextReset(scratch);
}

/* For a function that returns one row. */
Datum
bgv_call_result(FunctionCallInfo fcinfo, const BgvRow *row)
{
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(make_tuple(BlessTupleDesc(columns), row));
}

/* A strict function would answer NULL with no rows, which looks like health. */
void
bgv_call_require(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("argument \"%s\" must not be null", name),
			errhint(
				"Pass a value, or leave out an argument that has a default."));
}

/* The open finding whose id is the first argument. */
void
bgv_call_open_finding(FunctionCallInfo fcinfo, BgvFinding *finding)
{
	bgv_call_require(fcinfo, 0, "id");
	if (!bgv_store_get(PG_GETARG_INT64(0), finding) ||
		!bgv_finding_is_open(finding))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("there is no open finding with id " INT64_FORMAT,
				   PG_GETARG_INT64(0)),
			errhint(
				"bgverify.findings lists the open findings of this server."));
}
