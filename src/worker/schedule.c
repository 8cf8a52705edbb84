/*
 * schedule.c
 *	  Decides when the current pass runs, and how fast.  Runs in the sweeper.
 *
 * A pass that must hold still, for a pause, the window or a caller, stops as it
 * would for a restart, and later resumes from its position.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "state/health.h"
#include "sweep/throttle.h"
#include "worker/schedule.h"

/* Once told to stop, a pass stays stopped, as it may have left work out. */
static bool stopped;

/* May the current pass go on?  Also sets the throttle for it. */
bool
bgv_schedule_may_go_on(void)
{
	TimestampTz now = GetCurrentTimestamp();
	BgvPassSummary passes;
	BgvPace pace = BGV_PACE_STOP;
	bool overdue;

	bgv_heartbeat();
	bgv_passes_summarize(&passes);
	overdue = bgv_is_overdue(&passes);
	if (!stopped)
		pace = bgv_pass_pace(bgv_settings.enabled &&
							 (overdue || bgv_window_opens(now) == now));
	stopped = pace == BGV_PACE_STOP;
	bgv_budget_set_pace(bgv_pass_budget(), pace == BGV_PACE_FLAT_OUT,
						(stopped || pace == BGV_PACE_YIELDING) && !overdue);
	return !stopped;
}

/* May open findings be rechecked between passes? */
bool
bgv_schedule_may_recheck(void)
{
	bgv_heartbeat();
	return bgv_passes_allow_other_work();
}

/* Begins a pass if one is due.  Returns true if there is one to run now. */
bool
bgv_schedule_pass(void)
{
	BgvStatus status;
	BgvSteadyTime due;

	bgv_status_read(&status);
	due = bgv_status_next_pass(&status);
	bgv_passes_begin(due != 0 && due <= status.now);
	stopped = false;
	return bgv_schedule_may_go_on();
}

/* The current pass has reached its end. */
void
bgv_schedule_finish(void)
{
	BgvFindingCounts counts = bgv_store_counts();

	bgv_sweeper_progressed();
	bgv_budget_set_pace(bgv_pass_budget(), false, false);
	bgv_progress_end_pass();
	bgv_pass_finish(counts.open[BGV_ERROR], counts.open[BGV_WARNING]);
}
