/*
 * sweeper.c
 *	  The main loop of the worker that runs passes.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "deep/crashes.h"
#include "state/health.h"
#include "state/ledger.h"
#include "state/oldledger.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/follower.h"
#include "worker/pass.h"
#include "worker/process.h"
#include "worker/rounds.h"
#include "worker/renewal.h"
#include "worker/schedule.h"

/* A worker that fails at every start has a heartbeat, but verifies nothing. */
static void
count_failure(const ErrorData *error)
{
	if (error->sqlerrcode != ERRCODE_ADMIN_SHUTDOWN)
		bgv_sweeper_failed();
}

static void
stop_scanning(int code, Datum unused)
{
	LWLockReleaseAll();
	bgv_progress_end_pass();
}

/* What was done to the cluster while it was stopped can void what is known. */
static void
take_stock_of_past(void)
{
	if (bgv_passes_note_checksums())
	{
		bgv_store_expose_all();
		if (DataChecksumsEnabled())
			bgv_passes_forget_coverage();
	}
	if (bgv_ledger_migrate() && !DataChecksumsEnabled())
		bgv_passes_forget_coverage();
	bgv_ledger_discard_if_foreign();
}

/* The first recheck confirms loaded findings; later ones are scheduled work. */
static void
idle(bool just_started)
{
	double follow_ms = bgv_follower_turn();
	double wait_ms = bgv_dispatch_suspects();
	TimestampTz now = GetCurrentTimestamp();
	BgvStatus status;
	double rounds_ms;
	BgvSteadyTime next;

	if (just_started || (bgv_settings.enabled && bgv_window_opens(now) == now))
		bgv_dispatch_rechecks(bgv_schedule_may_recheck);
	rounds_ms = bgv_tend_rounds();
	wait_ms = Min(wait_ms, rounds_ms);
	bgv_status_read(&status);
	next = bgv_status_next_pass(&status);
	if (next != 0)
		wait_ms =
			Min(wait_ms,
				(double) TimestampDifferenceMilliseconds(status.now, next));

	/* Waiting for a visitor may have used up a caller's wake-up. */
	if (status.passes.callers_waiting > 0 || bgv_renewal_is_due())
		wait_ms = Min(wait_ms, 10);
	pgstat_report_activity(STATE_IDLE, NULL);
	bgv_wait(BGV_WAIT_IDLE, Min(wait_ms, follow_ms));
}

static void
sweep(void)
{
	bgv_process_begin();
	bgv_process_connect(InvalidOid);
	take_stock_of_past();
	bgv_worker_attach(BGV_SWEEPER);
	before_shmem_exit(stop_scanning, 0);

	bgv_report_crashes();
	bgv_follower_start();
	for (bool just_started = true;; just_started = false)
	{
		MemoryContextReset(CurrentMemoryContext);
		bgv_handle_interrupts();
		bgv_renew_fingerprints();
		if (bgv_schedule_pass())
		{
			pgstat_report_activity(STATE_RUNNING, "verifying");
			bgv_run_pass();
		}
		else
			idle(just_started);
	}
}

void
bgv_sweeper_main(Datum argument)
{
	bgv_process_run(sweep, count_failure);
}
