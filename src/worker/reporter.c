/*
 * reporter.c
 *	  The worker that saves the state file, has history stored and sends
 *	  alerts.  It reads no relation and waits for no other process, so it can
 *	  still tell when the sweeper has stopped (invariant 6).
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "db/databases.h"
#include "report/announce.h"
#include "report/deliver.h"
#include "report/history.h"
#include "report/http.h"
#include "state/changes.h"
#include "state/evidence.h"
#include "state/statefile.h"
#include "sweep/throttle.h"
#include "text.h"
#include "wait.h"
#include "worker/healer.h"
#include "worker/jobs.h"
#include "worker/process.h"

#define NEVER_MS 1e18

/* Saving takes at most a twentieth of the time, unless someone waits for it. */
#define SAVE_PAUSE_FACTOR 20
#define SAVE_PAUSE_MS 100
#define SAVE_RETRY_MS 5000

#define HISTORY_PAUSE_MS 1000
#define HISTORY_LONGEST_RETRY_MS (10 * 60 * 1000)
#define RETENTION_MS (60 * 60 * 1000)
#define PRUNE_MS 60000

static struct
{
	uint64 changes;
	int64 serial; /* of the last event in it */
	double not_before_ms;
} saved;

static struct
{
	bool visiting;
	int64 ticket;
	uint64 changes;
	int64 retries;
	double pause_ms;
	double not_before_ms;
	double retention_at_ms;
} history;

/* Returns when it wants to be called again. */
static double
tend_state_file(void)
{
	BgvTickets tickets = bgv_tickets_read();
	uint64 changes = bgv_state_changes();
	bool failing = bgv_notice_is_set(BGV_NOTICE_STATE_ERROR);
	bool awaited =
		tickets.saved < tickets.requested ||
		(changes != saved.changes && bgv_outbox_last_serial() > saved.serial);
	double started = bgv_clock_ms();

	if (!awaited && changes == saved.changes && !failing)
		return NEVER_MS;
	if (!awaited && started < saved.not_before_ms)
		return saved.not_before_ms;

	/* Alerts go out even if it fails. */
	failing = !bgv_statefile_save();
	saved.changes = changes;
	saved.serial = bgv_outbox_last_serial();
	saved.not_before_ms =
		started + Max((bgv_clock_ms() - started) * SAVE_PAUSE_FACTOR,
					  failing ? SAVE_RETRY_MS : SAVE_PAUSE_MS);
	bgv_tickets_saved(tickets.requested);
	return failing ? saved.not_before_ms : NEVER_MS;
}

static void
history_attempted(const BgvJobReport *report)
{

	bool done = report->result == BGV_RESULT_DONE;

	if (report->result != BGV_RESULT_BUSY &&
		bgv_notice_set(BGV_NOTICE_HISTORY_ERROR, report->message))
	{
		if (done)
			ereport(LOG,
					errmsg("bgverify now stores history in database \"%s\"",
						   bgv_settings.database));
		else
			ereport(
				LOG,
				errmsg("bgverify cannot store history in database \"%s\": %s",
					   bgv_settings.database, report->message),
				errdetail(
					"Verification, log messages and alerts go on, and history is stored once it can be."));
	}
	history.visiting = false;
	history.pause_ms =
		done ? HISTORY_PAUSE_MS
			 : Min(Max(history.pause_ms * 2, HISTORY_PAUSE_MS / 4.0),
				   HISTORY_LONGEST_RETRY_MS);
	if (report->result == BGV_RESULT_BUSY ||
		report->result == BGV_RESULT_NO_SLOT)
		history.pause_ms = Min(history.pause_ms, BGV_HEARTBEAT_MS);
	history.not_before_ms = bgv_clock_ms() + history.pause_ms;
	history.retention_at_ms = bgv_clock_ms() + RETENTION_MS;
	history.changes = 0;
	bgv_tickets_stored(history.ticket);
}

static void
start_history_visit(void)
{
	const BgvDatabase *database;

	bgv_databases_refresh();
	database = bgv_database_by_name(bgv_settings.database);
	history.visiting = database != NULL;
	if (database != NULL)
		bgv_job_start((BgvJob){BGV_JOB_HISTORY, database->oid, database->oid});
	else if (bgv_databases.current)
		history_attempted(
			&(BgvJobReport){BGV_RESULT_FAILED, "the database does not exist"});
	else
		history_attempted(
			&(BgvJobReport){BGV_RESULT_FAILED, "pg_database cannot be read"});
}

/* Returns when it wants to be called again. */
static double
tend_history(void)
{
	BgvTickets tickets = bgv_tickets_read();
	BgvJobReport report;
	double now = bgv_clock_ms();

	if (history.visiting)
	{
		if (!bgv_job_has_ended(BGV_JOB_HISTORY, &report))
			return NEVER_MS;
		history_attempted(&report);
		return now;
	}
	if (tickets.history_retries != history.retries)
	{
		history.retries = tickets.history_retries;
		history.pause_ms = 0;
		history.not_before_ms =
			Min(history.not_before_ms, now + HISTORY_PAUSE_MS / 4.0);
	}
	if (tickets.stored == tickets.saved && now < history.not_before_ms)
		return history.not_before_ms;

	/* A standby keeps it all in the state file until it is promoted. */
	history.ticket = tickets.saved;
	if (!RecoveryInProgress() &&
		(now >= history.retention_at_ms ||
		 (history.changes != saved.changes && bgv_history_is_behind())))
	{
		start_history_visit();
		return now;
	}
	history.changes = RecoveryInProgress() ? 0 : saved.changes;
	bgv_tickets_stored(history.ticket);
	return NEVER_MS;
}

static void
apply_settings(void)
{

	static int retention = -1;

	bgv_throttle_publish_settings();
	bgv_deliver_configure();
	history.not_before_ms = 0;
	if (retention < 0)
		history.retention_at_ms = bgv_clock_ms() + RETENTION_MS;
	else if (retention != bgv_settings.history_retention)
		history.retention_at_ms = 0;
	retention = bgv_settings.history_retention;
}

static void
save_at_exit(int code, Datum unused)
{
	LWLockReleaseAll();
	(void) bgv_statefile_save();
}

void
bgv_reporter_main(Datum argument)
{
	int reloads = -1;
	double prune_at_ms = 0;

	bgv_process_begin();
	bgv_process_connect(InvalidOid);
	bgv_worker_attach(BGV_REPORTER);
	before_shmem_exit(save_at_exit, 0);
	bgv_http_init();
	bgv_evidence_seal_all();
	bgv_state_changed();
	for (;;)
	{
		double wanted[4];
		double next;

		MemoryContextReset(CurrentMemoryContext);
		if (reloads != bgv_reloads)
			apply_settings();
		reloads = bgv_reloads;
		if (bgv_clock_ms() >= prune_at_ms)
		{
			bgv_evidence_prune();
			prune_at_ms = bgv_clock_ms() + PRUNE_MS;
		}
		bgv_tend_healer();
		wanted[0] = bgv_announce();
		wanted[1] = tend_state_file();
		wanted[2] = bgv_deliver(saved.serial);
		wanted[3] = tend_history();
		next = Min(Min(wanted[0], wanted[1]), Min(wanted[2], wanted[3]));

		/* Delivery makes changes of its own, and wakes nobody for them. */
		if (bgv_state_changes() != saved.changes)
			next = Min(next, bgv_outbox_last_serial() > saved.serial
								 ? 0
								 : saved.not_before_ms);
		bgv_http_wait(next - bgv_clock_ms());
	}
}
