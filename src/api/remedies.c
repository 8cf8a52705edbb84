/*
 * remedies.c
 *	  affected_rows(), evidence() and repair().  Runs in sessions.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/call.h"
#include "compat.h"
#include "conninfo.h"
#include "remedy/repair.h"
#include "remedy/rows.h"
#include "state/changes.h"
#include "state/evidence.h"

PG_FUNCTION_INFO_V1(bgv_call_affected_rows);
PG_FUNCTION_INFO_V1(bgv_call_evidence);
PG_FUNCTION_INFO_V1(bgv_call_repair);

static void
add_affected_row(ItemPointer ctid, Datum key, void *fcinfo)
{
	Datum values[] = {PointerGetDatum(ctid), key};

	bgv_call_add_values(fcinfo, values);
}

Datum
bgv_call_affected_rows(PG_FUNCTION_ARGS)
{
	BgvFinding finding;

	bgv_call_begin_set(fcinfo);
	bgv_call_open_finding(fcinfo, &finding);
	bgv_affected_rows(&finding, add_affected_row, fcinfo);
	return (Datum) 0;
}

Datum
bgv_call_evidence(PG_FUNCTION_ARGS)
{
	bytea *page = palloc(VARHDRSZ + BLCKSZ);
	BgvEvidence *list;
	int count;

	bgv_call_begin_set(fcinfo);
	bgv_call_require(fcinfo, 0, "id");
	if (!superuser())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to read damaged pages"),
			errdetail(
				"They hold rows of any table, so only a superuser may read them."));
	SET_VARSIZE(page, VARHDRSZ + BLCKSZ);
	list = bgv_evidence_list(&count);
	for (int i = 0; i < count; i++)
	{
		Datum values[] = {Int64GetDatum(list[i].block), PointerGetDatum(page)};

		if (list[i].finding_id == PG_GETARG_INT64(0) &&
			bgv_evidence_read(&list[i], VARDATA(page)))
			bgv_call_add_values(fcinfo, values);
	}
	return (Datum) 0;
}

/* Whoever chooses the source chooses the pages, and uses the server's keys. */
static const char *
source_argument(FunctionCallInfo fcinfo)
{
	const char *source;
	const char *fault;

	/* A plan from before the update to 1.1.0 passes one argument. */
	if (PG_NARGS() < 2 || PG_ARGISNULL(1))
		return bgv_settings.peers;
	source = text_to_cstring(PG_GETARG_TEXT_PP(1));
	if ((fault = bgv_conninfo_fault(source)) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid source"), errdetail("%s", fault),
				errhidestmt(true), errhidecontext(true));
	if (!superuser())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to repair from a source"),
			errdetail(
				"Only a superuser may choose a node other than those of bgverify.peers."));
	return source;
}

Datum
bgv_call_repair(PG_FUNCTION_ARGS)
{
	BgvFinding finding;
	BgvRow row = {0};
	const char *detail;
	const char *source;
	bool repaired;

	bgv_call_begin(fcinfo);
	source = source_argument(fcinfo);
	bgv_call_open_finding(fcinfo, &finding);
	repaired = bgv_repair(&finding, source, true, &detail);
	if (repaired)
		bgv_await_reporter(true);
	bgv_row_boolean(&row, "repaired", repaired);
	bgv_row_text(&row, "detail", detail);
	return bgv_call_result(fcinfo, &row);
}
