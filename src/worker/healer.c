/*
 * healer.c
 *	  The one permanent worker that waits for other nodes, so that a dead peer
 *	  delays nothing else.  It takes a slot only while the settings need it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "db/databases.h"
#include "remedy/unasked.h"
#include "settings.h"
#include "wait.h"
#include "worker/healer.h"
#include "worker/jobs.h"
#include "worker/process.h"

#define LOOK_MS 500
#define RELAUNCH_MS 2000
#define COLLECT_MS 10000

static BackgroundWorkerHandle *healer;

static bool
collects_history(void)
{
	return bgv_settings.peers[0] != '\0' && !RecoveryInProgress();
}

static bool
is_needed(void)
{
	return bgv_settings.auto_repair || collects_history();
}

static void
end_healer(int code, Datum unused)
{
	LWLockReleaseAll();
	if (healer != NULL)
		TerminateBackgroundWorker(healer);
}

/* The healer's end sets the reporter's latch. */
void
bgv_tend_healer(void)
{
	static double not_before_ms;
	static bool lacked_slot;

	if (healer != NULL && bgv_process_has_ended(healer))
	{
		pfree(healer);
		healer = NULL;
	}
	if (healer != NULL || !is_needed() || bgv_clock_ms() < not_before_ms)
		return;
	if (not_before_ms == 0)
		before_shmem_exit(end_healer, 0);
	not_before_ms = bgv_clock_ms() + RELAUNCH_MS;
	healer = bgv_process_launch("healer", "", 0);
	if (healer == NULL && !lacked_slot)
		ereport(
			WARNING,
			errmsg("bgverify cannot start its healer: no worker slot is free"),
			errhint("Raise max_worker_processes."));
	lacked_slot = healer == NULL;
}

static void
tend_standbys_history(void)
{
	static bool visiting;
	static double not_before_ms;
	static int reloads;
	const BgvDatabase *database;
	BgvJobReport report;

	if (visiting && !bgv_job_has_ended(BGV_JOB_STANDBYS, &report))
		return;
	visiting = false;
	if (!collects_history() ||
		(bgv_clock_ms() < not_before_ms && reloads == bgv_reloads))
		return;
	reloads = bgv_reloads;
	not_before_ms = bgv_clock_ms() + COLLECT_MS;

	/* The reporter tells why history has no place, and bgverify.nodes the rest.
	 */
	bgv_databases_refresh();
	database = bgv_database_by_name(bgv_settings.database);
	visiting = database != NULL;
	if (visiting)
		bgv_job_start((BgvJob){BGV_JOB_STANDBYS, database->oid});
}

void
bgv_healer_main(Datum argument)
{
	bgv_process_begin();
	bgv_process_connect(InvalidOid);

	while (is_needed())
	{
		MemoryContextReset(CurrentMemoryContext);
		tend_standbys_history();
		bgv_repair_unasked();
		bgv_wait(BGV_WAIT_IDLE, LOOK_MS);
	}
}
