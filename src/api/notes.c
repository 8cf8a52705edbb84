/*
 * notes.c
 *	  acknowledge() and resolve(), by which a person answers a finding.  Runs in
 *	  sessions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/call.h"
#include "judge/recheck.h"
#include "state/changes.h"
#include "state/store.h"
#include "text.h"

PG_FUNCTION_INFO_V1(bgv_call_acknowledge);
PG_FUNCTION_INFO_V1(bgv_call_resolve);

/* The second argument, or else the note that the finding has. */
static const char *
read_note(FunctionCallInfo fcinfo, const BgvFinding *finding)
{
	const char *note =
		PG_ARGISNULL(1)
			? finding->note
			: bgv_text_from_database(text_to_cstring(PG_GETARG_TEXT_PP(1)));

	if (strlen(note) >= sizeof(finding->note))
		ereport(ERROR, errcode(ERRCODE_STRING_DATA_RIGHT_TRUNCATION),
				errmsg("the note is longer than %zu bytes",
					   sizeof(finding->note) - 1),
				errhint("Refer to a ticket for the rest."));
	return pstrdup(note);
}

static void
store_note(int64 id, const char *note, bool acknowledges)
{
	TimestampTz now = GetCurrentTimestamp();
	BgvFinding *finding = bgv_store_begin_edit(id);

	if (finding != NULL)
	{
		if (acknowledges)
			finding->acknowledged_at = now;
		BGV_COPY_TEXT(finding->note, note);
	}
	bgv_store_end_edit(finding, true);
}

Datum
bgv_call_acknowledge(PG_FUNCTION_ARGS)
{
	BgvFinding finding;

	bgv_call_begin(fcinfo);
	bgv_call_open_finding(fcinfo, &finding);
	store_note(finding.id, read_note(fcinfo, &finding), true);
	bgv_await_reporter(true);
	PG_RETURN_VOID();
}

/* In another database, the last recheck must do. */
Datum
bgv_call_resolve(PG_FUNCTION_ARGS)
{
	BgvFinding finding;
	const char *note;

	bgv_call_begin(fcinfo);
	bgv_call_open_finding(fcinfo, &finding);
	note = read_note(fcinfo, &finding);
	if (finding.fork.database == MyDatabaseId ||
		!OidIsValid(finding.fork.database))
		bgv_recheck_finding(&finding, NULL);
	(void) bgv_store_get(finding.id, &finding);
	if (bgv_finding_is_open(&finding) && finding.fate == BGV_FATE_ON_DISK)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the damage of finding " INT64_FORMAT " is still on disk",
				   finding.id),
			errdetail(
				"That is what its last check showed, and the next pass would find it again."),
			errhint(
				"Follow its advice in bgverify.findings. To stop the reminders, use bgverify.acknowledge()."));
	store_note(finding.id, note, false);
	bgv_store_close(&finding, BGV_CLOSED_RESOLVED);
	bgv_await_reporter(true);
	PG_RETURN_VOID();
}
