/*
 * passes.c
 *	  The functions that verify, and that steer passes.  Runs in sessions.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/call.h"
#include "api/relation.h"
#include "compat.h"
#include "state/changes.h"
#include "state/health.h"
#include "wait.h"

PG_FUNCTION_INFO_V1(bgv_call_verify_cluster);
PG_FUNCTION_INFO_V1(bgv_call_verify_relation);
PG_FUNCTION_INFO_V1(bgv_call_start_pass);
PG_FUNCTION_INFO_V1(bgv_call_pause);
PG_FUNCTION_INFO_V1(bgv_call_resume);

/* pause() returns once reading has stopped, or after this long. */
#define PAUSE_PATIENCE_MS 500

/* This session's share of the callers. */
static BgvCallers my_call;

static void
withdraw_call(int code, Datum unused)
{
	bgv_passes_count_caller(&my_call, -1);
}

static void
await_pass(BgvPass *pass)
{
	double started = bgv_clock_ms();

	while (!bgv_finished_pass(my_call.wanted_pass, pass))
	{
		BgvStatus status;
		BgvTrouble trouble;
		const char *reason;

		bgv_status_read(&status);
		trouble = bgv_status_trouble(&status, &reason);
		if (trouble == BGV_TROUBLE_HUNG)
			ereport(ERROR, errcode(ERRCODE_IO_ERROR),
					errmsg("the pass cannot go on"), errdetail("%s", reason));
		if (trouble == BGV_TROUBLE_STOPPED)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the bgverify worker has stopped"),
				errhint(
					"See the server log. It needs two of max_worker_processes for itself."));
		bgv_wait_since(BGV_WAIT_WORKER, started);
	}
}

Datum
bgv_call_verify_cluster(PG_FUNCTION_ARGS)
{
	BgvPass pass;
	BgvRow row = {0};

	bgv_call_begin(fcinfo);
	bgv_call_require(fcinfo, 0, "throttle");
	bgv_call_require(fcinfo, 1, "deep");
	my_call = (BgvCallers){.unthrottled = !PG_GETARG_BOOL(0),
						   .deep = PG_GETARG_BOOL(1)};
	bgv_passes_count_caller(&my_call, 1);
	PG_ENSURE_ERROR_CLEANUP(withdraw_call, 0);
	{
		await_pass(&pass);
	}
	PG_END_ENSURE_ERROR_CLEANUP(withdraw_call, 0);
	bgv_passes_count_caller(&my_call, -1);
	bgv_await_reporter(true);
	bgv_pass_columns(&row, &pass);
	return bgv_call_result(fcinfo, &row);
}

static void
check_verifiable(Oid relid)
{
	const char *name = get_rel_name(relid);
	char kind = get_rel_relkind(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid),
				errhint("Pass the name of a relation in this database."));
	if (!RELKIND_HAS_STORAGE(kind) && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_PARTITIONED_INDEX)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot verify \"%s\", as %s has no pages on this server",
				   name,
				   kind == RELKIND_VIEW
					   ? "a view"
					   : (kind == RELKIND_FOREIGN_TABLE ? "a foreign table"
														: "a type")),
			errhint("Pass a table, index, materialized view or sequence."));
	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot verify temporary relation \"%s\"", name),
			errhint(
				"Its pages are private to one session. Pass a permanent or unlogged relation."));
}

Datum
bgv_call_verify_relation(PG_FUNCTION_ARGS)
{
	BgvFinding finding;
	List *family;
	int64 changes;
	int cursor = 0;

	bgv_call_begin_set(fcinfo);
	bgv_call_require(fcinfo, 0, "relation");
	bgv_call_require(fcinfo, 1, "throttle");
	bgv_call_require(fcinfo, 2, "deep");
	check_verifiable(PG_GETARG_OID(0));
	changes = bgv_store_counts().changes;
	family = bgv_verify_relation(PG_GETARG_OID(0), PG_GETARG_BOOL(1),
								 PG_GETARG_BOOL(2));
	while (bgv_store_next_open(&cursor, &finding))
	{
		if ((finding.fork.database == MyDatabaseId ||
			 !OidIsValid(finding.fork.database)) &&
			list_member_oid(family, finding.names.relid))
			bgv_call_add_finding(fcinfo, &finding);
	}
	if (bgv_store_counts().changes != changes)
		bgv_await_reporter(true);
	return (Datum) 0;
}

Datum
bgv_call_start_pass(PG_FUNCTION_ARGS)
{
	bgv_call_begin(fcinfo);
	bgv_passes_request_start();
	bgv_await_reporter(false);
	PG_RETURN_VOID();
}

Datum
bgv_call_resume(PG_FUNCTION_ARGS)
{
	bgv_call_begin(fcinfo);
	bgv_passes_set_paused(false);
	bgv_await_reporter(false);
	PG_RETURN_VOID();
}

Datum
bgv_call_pause(PG_FUNCTION_ARGS)
{
	double started = bgv_clock_ms();
	BgvStatus status;

	bgv_call_begin(fcinfo);
	bgv_passes_set_paused(true);
	bgv_await_reporter(false);
	bgv_status_read(&status);
	while (status.progress.pass_is_running &&
		   status.passes.callers_waiting == 0 &&
		   bgv_clock_ms() - started < PAUSE_PATIENCE_MS)
	{
		bgv_wait_since(BGV_WAIT_WORKER, started);
		bgv_status_read(&status);
	}
	PG_RETURN_VOID();
}
