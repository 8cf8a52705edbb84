/*
 * views.c
 *	  The functions behind the views.  Runs in sessions.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "commands/dbcommands.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/call.h"
#include "compat.h"
#include "state/ledger.h"
#include "state/outbox.h"
#include "state/recentchecks.h"
#include "state/round.h"
#include "sweep/throttle.h"
#include "wal/tally.h"

PG_FUNCTION_INFO_V1(bgv_get_status);
PG_FUNCTION_INFO_V1(bgv_get_metrics);
PG_FUNCTION_INFO_V1(bgv_get_wal_metrics);
PG_FUNCTION_INFO_V1(bgv_get_progress);
PG_FUNCTION_INFO_V1(bgv_get_findings);
PG_FUNCTION_INFO_V1(bgv_get_endpoints);
PG_FUNCTION_INFO_V1(bgv_get_verified_files);
PG_FUNCTION_INFO_V1(bgv_is_excluded);

static const char *
state_name(const BgvStatus *status)
{
	if (bgv_status_is_stopped(status))
		return "stopped";
	if (status->progress.pass_is_running)
		return "scanning";
	if (status->passes.paused)
		return "paused";
	return bgv_settings.enabled ? "waiting" : "disabled";
}

static bool
reads_medium(const BgvStatus *status)
{
	return bgv_settings.read_mode == BGV_READ_DIRECT &&
		   !status->passes.current.direct_refused &&
		   !status->passes.last.direct_refused;
}

Datum
bgv_get_status(PG_FUNCTION_ARGS)
{
	BgvRoundState rounds;
	BgvStatus status;
	BgvRow row = {0};
	const char *reason;

	bgv_call_begin(fcinfo);
	bgv_status_read(&status);
	bgv_row_text(&row, "node", bgv_node_name());
	bgv_row_text(&row, "role", bgv_role_name());
	bgv_row_text(&row, "health",
				 bgv_health_names[bgv_status_health(&status, &reason)]);
	bgv_row_text(&row, "reason", reason);
	bgv_row_text(&row, "state", state_name(&status));
	bgv_row_boolean(&row, "checksums", DataChecksumsEnabled());
	bgv_row_text(&row, "read_mode",
				 reads_medium(&status) ? "direct" : "cached");
	bgv_row_bigint(&row, "open_errors", status.findings.open[BGV_ERROR]);
	bgv_row_bigint(&row, "open_warnings", status.findings.open[BGV_WARNING]);
	bgv_row_time(&row, "last_pass_finished", status.passes.last.finished_at);
	bgv_row_time(&row, "next_pass_at",
				 bgv_wall_time(bgv_status_next_pass(&status)));
	bgv_row_time(&row, "heartbeat", bgv_wall_time(status.workers.heartbeat));
	bgv_row_text(&row, "excluded", status.notices[BGV_NOTICE_EXCLUDED]);
	bgv_rounds_copy(&rounds);
	bgv_row_text(&row, "deep_missing",
				 rounds.last.missing[0] != '\0'
					 ? rounds.last.missing
					 : rounds.current[BGV_ROUND_FULL].missing);
	bgv_row_text(&row, "webhook_error",
				 status.notices[BGV_NOTICE_WEBHOOK_ERROR]);
	bgv_row_text(&row, "history_error",
				 status.notices[BGV_NOTICE_HISTORY_ERROR]);
	return bgv_call_result(fcinfo, &row);
}

static double
seconds_between(TimestampTz start, TimestampTz end)
{
	return (double) (end - start) / USECS_PER_SEC;
}

/* No column is ever NULL, so that no series comes and goes. */
Datum
bgv_get_metrics(PG_FUNCTION_ARGS)
{
	BgvStatus status;
	BgvRow row = {0};
	const char *reason;

	bgv_call_begin(fcinfo);
	bgv_status_read(&status);
	bgv_row_bigint(&row, "health", bgv_status_health(&status, &reason));
	bgv_row_bigint(&row, "up", !bgv_status_is_stopped(&status));
	bgv_row_bigint(&row, "checksums_enabled", DataChecksumsEnabled());
	bgv_row_bigint(&row, "open_errors", status.findings.open[BGV_ERROR]);
	bgv_row_bigint(&row, "open_warnings", status.findings.open[BGV_WARNING]);
	bgv_row_bigint(&row, "findings_total", status.findings.last_id);
	bgv_row_bigint(&row, "passes_total", status.passes.finished);
	bgv_row_bigint(&row, "pages_verified_total", status.passes.pages_verified);
	bgv_row_bigint(&row, "suspects_dismissed_total",
				   status.progress.suspects_dismissed);
	bgv_row_bigint(&row, "pass_overdue", bgv_is_overdue(&status.passes));
	bgv_row_bigint(&row, "last_pass_incomplete",
				   status.passes.last.outcome == BGV_OUTCOME_INCOMPLETE);
	bgv_row_real(&row, "last_pass_duration_seconds",
				 seconds_between(status.passes.last.started_at,
								 status.passes.last.finished_at),
				 false);
	bgv_row_real(&row, "last_complete_pass_timestamp_seconds",
				 status.passes.last_complete
					 ? (double) timestamptz_to_time_t(
						   bgv_wall_time(status.passes.last_complete))
					 : 0,
				 false);
	bgv_row_real(&row, "heartbeat_age_seconds",
				 seconds_between(status.workers.heartbeat, status.now), false);
	bgv_row_real(&row, "pass_progress_ratio",
				 status.passes.current.id
					 ? (double) status.progress.blks_scanned /
						   (double) Max(status.progress.blks_total, 1)
					 : 0,
				 false);
	bgv_row_bigint(&row, "backoff_factor", bgv_pass_budget()->backoff);
	bgv_row_bigint(&row, "alerts_pending", bgv_outbox_count());
	bgv_row_bigint(&row, "alerts_failing",
				   status.notices[BGV_NOTICE_DELIVERY_ERROR][0] ||
					   status.notices[BGV_NOTICE_WEBHOOK_ERROR][0] ||
					   status.workers.pids[BGV_REPORTER] == 0);
	return bgv_call_result(fcinfo, &row);
}

static void
add_progress(FunctionCallInfo fcinfo, const BgvReaderProgress *reader,
			 int64 pass_id, const BgvProgress *progress)
{
	char path[BGV_PATH_SIZE] = "";
	BgvRow row = {0};

	if (reader->pid == 0)
		return;
	if (OidIsValid(reader->fork.number))
		bgv_segment_path(&reader->fork, reader->segno, path);
	bgv_row_number(&row, "pid", INT4OID, reader->pid, false);
	bgv_row_number(&row, "pass_id", INT8OID, pass_id, pass_id == 0);
	bgv_row_text(&row, "phase", bgv_phase_names[reader->phase]);
	bgv_row_number(&row, "datid", OIDOID, reader->fork.database, false);
	bgv_row_text(&row, "path", path);
	bgv_row_bigint(&row, "blks_total", progress->blks_total);
	bgv_row_bigint(&row, "blks_scanned", progress->blks_scanned);
	bgv_row_bigint(&row, "bytes_per_second",
				   (int64) progress->bytes_per_second);
	bgv_call_add_row(fcinfo, &row);
}

Datum
bgv_get_wal_metrics(PG_FUNCTION_ARGS)
{
	BgvRow row = {0};

	bgv_call_begin(fcinfo);
	bgv_wal_tally_columns(&row);
	return bgv_call_result(fcinfo, &row);
}

Datum
bgv_get_progress(PG_FUNCTION_ARGS)
{
	BgvRoundActivity round;
	BgvStatus status;

	bgv_call_begin_set(fcinfo);
	bgv_status_read(&status);
	for (int i = 0; i < BGV_MAX_READERS && status.progress.pass_is_running; i++)
		add_progress(fcinfo, &status.progress.readers[i],
					 status.passes.current.id, &status.progress);
	round = bgv_round_activity();
	add_progress(fcinfo,
				 &(BgvReaderProgress){round.pid, BGV_PHASE_DEEP, round.file}, 0,
				 &(BgvProgress){.blks_total = round.blocks,
								.blks_scanned = round.blocks_read});
	return (Datum) 0;
}

Datum
bgv_get_findings(PG_FUNCTION_ARGS)
{
	BgvFinding finding;
	int cursor = 0;

	bgv_call_begin_set(fcinfo);
	while (bgv_store_next_open(&cursor, &finding))
		bgv_call_add_finding(fcinfo, &finding);
	return (Datum) 0;
}

Datum
bgv_get_endpoints(PG_FUNCTION_ARGS)
{
	bgv_call_begin_set(fcinfo);
	for (int i = 0; i < BGV_MAX_ENDPOINTS; i++)
	{
		BgvEndpointState endpoint = bgv_outbox_endpoint(i);
		BgvRow row = {0};

		if (endpoint.name[0] == '\0')
			continue;
		bgv_row_text(&row, "name", endpoint.name);
		bgv_row_text(&row, "format", bgv_format_names[endpoint.format]);
		bgv_row_bigint(&row, "pending", endpoint.pending);
		bgv_row_time(&row, "last_success", endpoint.last_success);
		bgv_row_text(&row, "last_error", endpoint.last_error);
		bgv_call_add_row(fcinfo, &row);
	}
	return (Datum) 0;
}

static void
add_verified(FunctionCallInfo fcinfo, const BgvFork *relation, TimestampTz at)
{
	Datum values[] = {ObjectIdGetDatum(relation->tablespace),
					  ObjectIdGetDatum(relation->number),
					  TimestampTzGetDatum(at)};

	if (at != 0 &&
		(relation->database == MyDatabaseId || !OidIsValid(relation->database)))
		bgv_call_add_values(fcinfo, values);
}

/* A relation is as verified as the least recently verified of its files. */
static void
add_from_ledger(FunctionCallInfo fcinfo, Oid database)
{
	BgvFork relation = {.database = database};
	TimestampTz oldest = 0;
	BgvLedgerRecord record;
	BgvLedger ledger;

	bgv_ledger_open(&ledger, &(BgvSegment){relation});
	while (bgv_ledger_next(&ledger, &record) &&
		   record.segment.fork.database == database)
	{
		if (!bgv_same_relation(&record.segment.fork, &relation))
		{
			add_verified(fcinfo, &relation, oldest);
			relation = record.segment.fork;
			oldest = record.verified_at;
		}
		if (record.verified_at != 0)
			oldest = Min(oldest, record.verified_at);
	}
	bgv_ledger_close(&ledger);
	add_verified(fcinfo, &relation, oldest);
}

Datum
bgv_get_verified_files(PG_FUNCTION_ARGS)
{
	BgvRecentCheck *checks;

	bgv_call_begin_set(fcinfo);
	add_from_ledger(fcinfo, InvalidOid);
	add_from_ledger(fcinfo, MyDatabaseId);
	checks = bgv_recent_checks_copy();
	for (int i = 0; i < BGV_RECENT_CHECKS; i++)
		add_verified(fcinfo, &checks[i].relation, checks[i].at);
	return (Datum) 0;
}

/* Takes a tablespace's name, and whether the relation is shared. */
Datum
bgv_is_excluded(PG_FUNCTION_ARGS)
{
	if (!bgv_has_shared_memory)
		PG_RETURN_NULL();
	PG_RETURN_BOOL(bgv_list_contains(bgv_settings.exclude_tablespaces,
									 NameStr(*PG_GETARG_NAME(0))) ||
				   (!PG_GETARG_BOOL(1) &&
					bgv_list_contains(bgv_settings.exclude_databases,
									  get_database_name(MyDatabaseId))));
}
