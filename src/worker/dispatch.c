/*
 * dispatch.c
 *	  Sends a visitor wherever suspects or findings are, and does without one
 *	  where a database cannot be opened.  Runs in the sweeper.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/timestamp.h"

#include "db/databases.h"
#include "judge/examine.h"
#include "judge/orphans.h"
#include "judge/recheck.h"
#include "state/health.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/follower.h"
#include "worker/schedule.h"

/* How many databases are tried as a way to the shared catalogs. */
#define HOSTS_TO_TRY 3

/* With no worker slot for this long, damage is reported by its path. */
#define SLOT_PATIENCE_MS 2000

/* Findings are rechecked this often during and between passes. */
#define RECHECK_INTERVAL_MS (15 * 60 * 1000)
#define RECHECK_RETRY_MS 5000

/* At once after a start, for the findings that were loaded. */
static double recheck_at_ms;

static BgvJobResult
visit(BgvJob job, BgvGoOn go_on, BgvJobReport *report)
{
	bgv_job_start(job);
	for (double wait_ms = bgv_follower_turn_beside_visitor();
		 !bgv_job_has_ended(job.kind, report);
		 wait_ms = bgv_follower_turn_beside_visitor())
	{
		if (!go_on())
			bgv_job_cancel(job.kind);
		bgv_wait(BGV_WAIT_WORKER, Min(wait_ms, 1000));
	}
	return report->result;
}

/* Has a job done for job.scope, and waits.  Needs a fresh database list. */
BgvJobResult
bgv_dispatch(BgvJob job, BgvGoOn go_on, BgvJobReport *report)
{
	const BgvDatabase *usual_host = bgv_database_by_name(bgv_settings.database);
	int tries = 0;

	*report = (BgvJobReport){BGV_RESULT_FAILED, "pg_database cannot be read"};
	job.database = OidIsValid(job.scope)
					   ? job.scope
					   : (usual_host ? usual_host->oid : InvalidOid);
	if (OidIsValid(job.database))
		visit(job, go_on, report);
	while (!OidIsValid(job.scope) &&
		   (report->result == BGV_RESULT_FAILED ||
			report->result == BGV_RESULT_BUSY) &&
		   tries < Min(HOSTS_TO_TRY, bgv_databases.count) && go_on())
	{
		job.database = bgv_databases.items[tries++].oid;
		visit(job, go_on, report);
	}

	/* A database that has just been dropped is no failure. */
	if (report->result == BGV_RESULT_FAILED)
	{
		bgv_databases_refresh();
		if (bgv_database_is_gone(job.database))
			report->result = BGV_RESULT_BUSY;
	}
	return report->result;
}

void
bgv_note_failed_visit(Oid scope, const char *cause)
{
	bgv_pass_note_omission(
		psprintf("the catalog of %s could not be checked (%s)",
				 OidIsValid(scope)
					 ? psprintf("database \"%s\"", bgv_database_name(scope))
					 : "shared relations",
				 cause));
}

static void
postpone_all(const BgvSuspect *suspects, int count, Oid database,
			 BgvHoldup holdup)
{
	for (int i = 0; i < count; i++)
	{
		BgvSuspect suspect = suspects[i];

		if (suspect.fork.database == database)
			bgv_postpone_suspect(bgv_pass_suspects(), &suspect,
								 holdup == BGV_HOLDUP_BUSY &&
										 suspect.holdup != BGV_HOLDUP_NONE
									 ? suspect.holdup
									 : holdup);
	}
}

static void
examine_in(Oid database, BgvSuspect *suspects)
{
	static double no_slot_since_ms;
	BgvJobResult result = BGV_RESULT_BUSY;
	BgvJobReport report;

	if (!bgv_database_is_gone(database))
		result = bgv_dispatch((BgvJob){BGV_JOB_EXAMINE, .scope = database},
							  bgv_heartbeat, &report);
	if (result != BGV_RESULT_NO_SLOT)
		no_slot_since_ms = 0;
	else if (no_slot_since_ms == 0)
		no_slot_since_ms = bgv_clock_ms();

	if (result == BGV_RESULT_NO_SLOT &&
		bgv_clock_ms() - no_slot_since_ms > SLOT_PATIENCE_MS)
	{
		recheck_at_ms = bgv_clock_ms() + RECHECK_RETRY_MS;
		result = BGV_RESULT_FAILED;
	}
	if (result == BGV_RESULT_FAILED)
	{
		bgv_note_failed_visit(database, report.message);
		bgv_examine_suspects(bgv_pass_suspects(), database);
	}
	else if (result != BGV_RESULT_DONE)
		postpone_all(suspects, bgv_suspects_copy(bgv_pass_suspects(), suspects),
					 database,
					 bgv_database_is_gone(database) ? BGV_HOLDUP_NONE
													: BGV_HOLDUP_BUSY);
}

/* Has the due suspects examined.  Returns the milliseconds until more are. */
double
bgv_dispatch_suspects(void)
{
	BgvSuspect *suspects;
	BgvSteadyTime now = bgv_steady_now();
	double wait_ms = BGV_HEARTBEAT_MS;
	List *databases = NIL;
	ListCell *cell;
	int count;

	if (bgv_suspects_count(bgv_pass_suspects()) == 0)
		return wait_ms;
	suspects = palloc(BGV_MAX_SUSPECTS * sizeof(BgvSuspect));
	count = bgv_suspects_copy(bgv_pass_suspects(), suspects);
	for (int i = 0; i < count; i++)
	{
		if (bgv_suspect_is_due(&suspects[i], now))
			databases =
				list_append_unique_oid(databases, suspects[i].fork.database);
		else
			wait_ms = Min(wait_ms, (double) TimestampDifferenceMilliseconds(
									   now, suspects[i].not_before));
	}
	if (databases != NIL)
	{
		bgv_databases_refresh();
		wait_ms = 0;
	}
	foreach(cell, databases)
		examine_in(lfirst_oid(cell), suspects);
	list_free(databases);
	pfree(suspects);
	return wait_ms;
}

/* Needs a fresh database list. */
void
bgv_close_findings_of_dropped_databases(void)
{
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_open(&cursor, &finding))
	{
		/* A session may have found it in a database newer than the list. */
		if (!bgv_database_is_gone(finding.fork.database))
			continue;
		bgv_databases_refresh();

		/* A drop removes the files.  Otherwise the catalog has lost its row. */
		if (bgv_database_is_gone(finding.fork.database) &&
			(!OidIsValid(finding.fork.number) ||
			 bgv_relation_bytes(&finding.fork) == 0))
			bgv_store_close(&finding, BGV_CLOSED_DROPPED);
	}
}

/* A pass can take days, and a finding should close soon after its fix. */
void
bgv_dispatch_rechecks(BgvGoOn go_on)
{
	double started = bgv_clock_ms();
	bool all_done = true;
	List *databases = NIL;
	BgvFinding finding;
	ListCell *cell;
	int cursor = 0;

	if (bgv_clock_ms() < recheck_at_ms || !go_on())
		return;
	recheck_at_ms = started + RECHECK_INTERVAL_MS;
	while (bgv_store_next_open(&cursor, &finding))
		databases = list_append_unique_oid(databases, finding.fork.database);
	if (databases == NIL)
		return;
	bgv_databases_refresh();
	bgv_close_findings_of_dropped_databases();
	foreach(cell, databases)
	{
		BgvJobReport report;

		if (bgv_database_is_gone(lfirst_oid(cell)) || !go_on())
			continue;
		if (bgv_dispatch((BgvJob){BGV_JOB_RECHECK, .scope = lfirst_oid(cell)},
						 go_on, &report) == BGV_RESULT_FAILED)
			bgv_recheck_findings(lfirst_oid(cell), InvalidOid, NULL);
		else
			all_done &= report.result == BGV_RESULT_DONE;
	}

	/* However much damage there is, most of the time is the pass's. */
	recheck_at_ms =
		bgv_clock_ms() + Max(10 * (bgv_clock_ms() - started),
							 all_done ? RECHECK_INTERVAL_MS : RECHECK_RETRY_MS);
	list_free(databases);
}
