/*
 * readers.c
 *	  Reads a plan: the sweeper as reader 0, which also keeps the books, and
 *	  further readers as workers of their own.
 */
#include "postgres.h"

#include "compat.h"
#include "state/changes.h"
#include "state/fingerprints.h"
#include "state/notices.h"
#include "state/passes.h"
#include "state/progress.h"
#include "state/workers.h"
#include "sweep/scan.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/follower.h"
#include "worker/process.h"
#include "worker/readers.h"
#include "worker/rounds.h"
#include "worker/renewal.h"
#include "worker/schedule.h"

#define BOOKKEEPING_MS 10
#define RATE_SAMPLE_MS 2000
#define LAUNCH_RETRY_MS 1000
#define SUSPECTS_MS 500
#define POSITION_SAVE_MS 10000
#define LEDGER_SAVE_MS (5 * 60 * 1000)

typedef struct ReaderOrders
{
	dsm_handle plan;
	int reader;
	int sweeper_pid;
} ReaderOrders;

typedef struct Reading
{
	BgvScan scan;
	dsm_handle handle;
	BackgroundWorkerHandle *helpers[BGV_MAX_READERS];
	uint64 done; /* as last taken stock of */
	uint64 sample_position;
	double sample_ms;
	double sampled_rate; /* 0 until the first sample is complete */

	/* When each chore is next due. */
	double launch_ms;
	double suspects_ms;
	double position_ms;
	double ledger_ms;
} Reading;

static void
show_file(const BgvScan *scan)
{
	bgv_progress_file(scan->reader,
					  &scan->plan->files[scan->file].known.segment);
}

/* Is it time, and if so, when next? */
static bool
is_due(double *due_ms, double interval_ms)
{
	double now = bgv_clock_ms();

	if (now < *due_ms)
		return false;
	*due_ms = now + interval_ms;
	return true;
}

static void
hide_progress(int code, Datum reader)
{
	LWLockReleaseAll();
	bgv_progress_end_reader(DatumGetInt32(reader));
}

void
bgv_reader_main(Datum argument)
{
	BgvScan scan = {.budget = bgv_pass_budget(),
					.suspects = bgv_pass_suspects()};
	ReaderOrders orders;
	dsm_segment *segment;
	double show_ms = 0;

	memcpy(&orders, MyBgworkerEntry->bgw_extra, sizeof(orders));
	bgv_process_begin();
	bgv_process_connect(InvalidOid);
	segment = dsm_attach(orders.plan);
	if (segment == NULL)
		return;
	scan.plan = dsm_segment_address(segment);
	scan.reader = orders.reader;
	before_shmem_exit(hide_progress, Int32GetDatum(scan.reader));
	pgstat_report_activity(STATE_RUNNING, NULL);
	while (!scan.plan->closed && scan.reader < bgv_settings.workers &&
		   bgv_worker_pid(BGV_SWEEPER) == orders.sweeper_pid)
	{
		bgv_handle_interrupts();
		if (bgv_suspects_crowded(scan.suspects))
		{
			bgv_scan_drain(&scan);
			bgv_wait(BGV_WAIT_WORKER, 100);
		}
		else if (!bgv_scan_step(&scan))
			break;
		if (is_due(&show_ms, BOOKKEEPING_MS))
			show_file(&scan);
	}
	bgv_scan_drain(&scan);
}

/* Returns false if a reader has died with chunks in its hands. */
static bool
tend_helpers(Reading *reading)
{
	BgvPlan *plan = reading->scan.plan;
	bool may_launch = !plan->closed &&
					  pg_atomic_read_u64(&plan->cursor) < bgv_plan_end(plan) &&
					  is_due(&reading->launch_ms, LAUNCH_RETRY_MS);

	for (int reader = 1; reader < BGV_MAX_READERS; reader++)
	{
		BackgroundWorkerHandle **helper = &reading->helpers[reader];

		if (*helper != NULL && bgv_process_has_ended(*helper))
		{
			if (pg_atomic_read_u64(&plan->claimed[reader]) != BGV_NO_POSITION)
				return false;
			pfree(*helper);
			*helper = NULL;
		}
		if (*helper == NULL && may_launch && reader < bgv_settings.workers)
			*helper = bgv_process_launch(
				"reader", &(ReaderOrders){reading->handle, reader, MyProcPid},
				sizeof(ReaderOrders));
	}
	return true;
}

static bool
helpers_have_claims(const Reading *reading)
{
	for (int reader = 1; reader < BGV_MAX_READERS; reader++)
	{
		if (pg_atomic_read_u64(&reading->scan.plan->claimed[reader]) !=
			BGV_NO_POSITION)
			return true;
	}
	return false;
}

static double
sample_rate(Reading *reading, uint64 done)
{
	double elapsed = bgv_clock_ms() - reading->sample_ms;
	double rate = (double) (done - reading->sample_position) * BLCKSZ * 1000 /
				  Max(elapsed, 1);

	if (elapsed < RATE_SAMPLE_MS)
		return reading->sampled_rate > 0 ? reading->sampled_rate : rate;
	reading->sample_ms += elapsed;
	reading->sample_position = done;
	reading->sampled_rate = rate;
	return rate;
}

/* Moves the readers' results into the pass. */
static void
take_stock(Reading *reading)
{
	BgvPlan *plan = reading->scan.plan;

	/* A reader may announce a claim that it then loses, below the last mark. */
	uint64 announced = bgv_plan_done(plan);
	uint64 done = Max(announced, reading->done);
	const BgvPlanFile *file = &plan->files[bgv_plan_file_at(plan, done)];
	BgvTally tally = bgv_plan_take_tally(plan);
	BgvPass *pass = bgv_pass_begin_edit();

	pass->position = done < bgv_plan_end(plan)
						 ? file->known.segment.fork
						 : (BgvFork){OID_MAX, OID_MAX, OID_MAX};
	pass->position_block = bgv_plan_block(file, done);
	pass->pages_verified += tally.pages_verified;
	pass->pages_from_cache += tally.pages_from_cache;
	pass->suspects_dismissed += tally.suspects_dismissed;
	pass->direct_refused |= tally.direct_refused;
	bgv_pass_end_edit();
	bgv_progress_dismissed(tally.suspects_dismissed);
	bgv_progress_blocks(done, bgv_plan_end(plan), sample_rate(reading, done));
	if (done > reading->done)
		bgv_sweeper_progressed();
	reading->done = done;
}

/* Without fingerprints only coverage is lost, so verification goes on. */
void
bgv_save_ledger(BgvPlan *plan)
{
	int error = bgv_plan_save_ledger(plan);
	char problem[BGV_SENTENCE_SIZE] = "";

	if (error != 0)
		BGV_PRINT_TEXT(problem, "could not write file \"%s\": %s",
					   BGV_LEDGER_PATH, strerror(error));
	else if (plan->write_error != 0)
		BGV_PRINT_TEXT(problem, "could not write file \"%s\": %s",
					   bgv_fingerprints_path(plan->generation),
					   strerror(plan->write_error));
	else if (plan->met_damage)
		BGV_PRINT_TEXT(
			problem,
			"found fingerprints in directory \"%s\" damaged or missing, and takes them anew",
			BGV_DIRECTORY);
	else if (plan->is_partial)
		return;
	if (bgv_notice_set(BGV_NOTICE_FINGERPRINTS_LOST, problem) &&
		problem[0] != '\0')
		ereport(
			WARNING, errcode(ERRCODE_IO_ERROR), errmsg("bgverify %s", problem),
			errdetail(
				"Verification goes on, but cannot compare those pages with an earlier pass."));
}

static void
do_chores(Reading *reading)
{
	bool crowded = bgv_suspects_crowded(bgv_pass_suspects());

	take_stock(reading);
	(void) bgv_tend_rounds();
	show_file(&reading->scan);
	if (bgv_follower_is_due())
	{
		bgv_scan_drain(&reading->scan);
		(void) bgv_follower_turn();
	}
	if (is_due(&reading->position_ms, POSITION_SAVE_MS))
		bgv_state_changed();
	if (is_due(&reading->ledger_ms, LEDGER_SAVE_MS))
	{
		bgv_scan_drain(&reading->scan);
		bgv_save_ledger(reading->scan.plan);
		bgv_dispatch_rechecks(bgv_schedule_may_go_on);
	}
	if (bgv_suspects_count(bgv_pass_suspects()) > 0 &&
		(crowded || is_due(&reading->suspects_ms, SUSPECTS_MS)))
	{
		bgv_scan_drain(&reading->scan);
		if (bgv_dispatch_suspects() > 0 && crowded)
			bgv_wait(BGV_WAIT_RETRY, BOOKKEEPING_MS);
	}
}

/* Returns true if the plan was read to its end. */
bool
bgv_read_plan(dsm_segment *segment)
{
	BgvPlan *plan = dsm_segment_address(segment);
	double now = bgv_clock_ms();
	double chores_ms = 0;
	Reading reading = {
		.scan = {.plan = plan,
				 .budget = bgv_pass_budget(),
				 .suspects = bgv_pass_suspects()},
		.handle = dsm_segment_handle(segment),
		.done = plan->start,
		.sample_position = plan->start,
		.sample_ms = now,
		.position_ms = now + POSITION_SAVE_MS,
		.ledger_ms = now + LEDGER_SAVE_MS,
	};

	while (bgv_plan_done(plan) < bgv_plan_end(plan))
	{
		bgv_handle_interrupts();
		if (is_due(&chores_ms, BOOKKEEPING_MS) ||
			bgv_suspects_crowded(bgv_pass_suspects()))
		{
			if (!bgv_schedule_may_go_on() || !tend_helpers(&reading) ||
				bgv_renewal_needs_break())
				break;
			do_chores(&reading);
		}
		if (!bgv_scan_step(&reading.scan))
			bgv_wait(BGV_WAIT_WORKER, 1);
	}
	plan->closed = true;
	bgv_scan_drain(&reading.scan);
	while (tend_helpers(&reading) && helpers_have_claims(&reading))
		bgv_wait(BGV_WAIT_WORKER, 1);
	for (int reader = 1; reader < BGV_MAX_READERS; reader++)
	{
		if (reading.helpers[reader] != NULL)
			pfree(reading.helpers[reader]);
	}
	take_stock(&reading);
	bgv_save_ledger(plan);
	return reading.done == bgv_plan_end(plan);
}
