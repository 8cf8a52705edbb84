/*
 * schedule.c
 *	  Decides which pass runs.  Runs in the sweeper.
 *
 * A pass that must hold still, for a pause, the window or a caller, stops as it
 * would for a restart, and later resumes from its position.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "state/health.h"
#include "text.h"
#include "sweep/throttle.h"
#include "wait.h"
#include "worker/schedule.h"

/* Once told to stop, a pass stays stopped, as it may have left work out. */
static bool stopped;

/* The functions below, up to the next such note, run under the lock. */

static bool
caller_needs_new_pass(void)
{
	const BgvCallers *callers = &bgv_shared->live.callers;

	return callers->waiting > 0 &&
		   callers->wanted_pass > bgv_shared->node.last_pass_id;
}

static bool
is_abandoned(const BgvPass *pass)
{
	return pass->id != 0 && pass->ends_with_caller &&
		   bgv_shared->live.callers.waiting == 0;
}

static void
begin_pass(BgvTrigger trigger, TimestampTz now)
{
	BgvPassState *node = &bgv_shared->node;
	const BgvCallers *callers = &bgv_shared->live.callers;
	bool deep_due =
		bgv_settings.deep_interval > 0 &&
		now >= bgv_seconds_after(node->last_deep, bgv_settings.deep_interval);

	if (node->current.id != 0)
		node->suspended = node->current;
	node->current = (BgvPass){
		.id = ++node->last_pass_id,
		.trigger = trigger,
		.deep = trigger == BGV_TRIGGER_CALLER ? callers->deep > 0 : deep_due,
		.ends_with_caller = trigger == BGV_TRIGGER_CALLER &&
							callers->unthrottled == callers->waiting,
		.started_at = now,
	};
	node->last_started = now;
	node->start_requested = false;
}

static void
retire_pass(TimestampTz now)
{
	BgvPassState *node = &bgv_shared->node;

	node->current.finished_at = now;
	node->recent[node->current.id % BGV_RECENT_PASSES] = node->current;
	node->pages_verified += node->current.pages_verified;
	node->current = node->suspended;
	node->suspended = (BgvPass){0};
}

static bool
may_run(BgvPass *pass, bool in_hours)
{
	const BgvPassState *node = &bgv_shared->node;

	if (pass->trigger == BGV_TRIGGER_CALLER &&
		bgv_shared->live.callers.waiting > 0)
		return true;
	if (is_abandoned(pass) || caller_needs_new_pass())
		return false;
	if (pass->trigger == BGV_TRIGGER_CALLER || node->start_requested)
		pass->trigger = BGV_TRIGGER_START_PASS;
	return !node->paused && (pass->trigger == BGV_TRIGGER_START_PASS ||
							 (bgv_settings.enabled && in_hours));
}

/* The functions below take the lock themselves. */

/* What was verified without checksums counts for nothing once they are on. */
void
bgv_schedule_note_checksums(void)
{
	BgvPassState *node = &bgv_shared->node;
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(bgv_shared->lock, LW_EXCLUSIVE);
	if (node->lacked_checksums && DataChecksumsEnabled())
	{
		node->created_at = now;
		node->last_started = node->last_complete = 0;
		node->current = node->suspended = (BgvPass){0};
	}
	node->lacked_checksums = !DataChecksumsEnabled();
	LWLockRelease(bgv_shared->lock);
	bgv_state_changed();
}

/* May the current pass go on?  Also sets the throttle for it. */
bool
bgv_schedule_may_go_on(void)
{
	BgvPass *pass = bgv_current_pass();
	TimestampTz now = GetCurrentTimestamp();
	bool overdue = bgv_is_overdue(bgv_covered_since(), now);
	bool in_hours = overdue || bgv_window_opens(now) == now;
	bool may;

	LWLockAcquire(bgv_shared->lock, LW_EXCLUSIVE);
	bgv_shared->live.heartbeat = now;
	may = !stopped && pass->id != 0 && may_run(pass, in_hours);
	stopped = !may;
	bgv_pass_budget->lifted = may && pass->trigger == BGV_TRIGGER_CALLER &&
							  bgv_shared->live.callers.unthrottled > 0;
	bgv_pass_budget->may_back_off =
		pass->trigger != BGV_TRIGGER_CALLER && !overdue;
	LWLockRelease(bgv_shared->lock);
	return may;
}

/* May work between passes go on? */
bool
bgv_schedule_may_recheck(void)
{
	bool may;

	bgv_heartbeat();
	BGV_LOCKED(may = !caller_needs_new_pass() && !bgv_shared->node.paused);
	return may;
}

/* Begins a pass if one is due.  Returns true if there is one to run now. */
bool
bgv_schedule_pass(void)
{
	BgvPass *pass = bgv_current_pass();
	int64 before = pass->id;
	BgvStatus status;
	TimestampTz due;

	bgv_status_read(&status);
	due = bgv_status_next_pass(&status);

	LWLockAcquire(bgv_shared->lock, LW_EXCLUSIVE);
	if (is_abandoned(pass))
	{
		pass->outcome = BGV_OUTCOME_INCOMPLETE;
		BGV_COPY_TEXT(pass->omission, "verify_cluster() was cancelled");
		retire_pass(status.now);
	}
	if (caller_needs_new_pass() &&
		(pass->id == 0 || pass->trigger != BGV_TRIGGER_CALLER))
		begin_pass(BGV_TRIGGER_CALLER, status.now);
	else if (before == 0 && due != 0 && due <= status.now)
		begin_pass(status.start_requested ? BGV_TRIGGER_START_PASS
										  : BGV_TRIGGER_SCHEDULE,
				   status.now);
	LWLockRelease(bgv_shared->lock);
	if (pass->id != before)
		bgv_state_changed();
	stopped = false;
	return bgv_schedule_may_go_on();
}

/* The current pass has reached its end. */
void
bgv_schedule_finish(void)
{
	BgvFindingCounts counts = bgv_store_counts();
	BgvPassState *node = &bgv_shared->node;
	BgvPass *pass = bgv_current_pass();
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(bgv_shared->lock, LW_EXCLUSIVE);
	pass->errors = counts.open[BGV_ERROR];
	pass->warnings = counts.open[BGV_WARNING];
	pass->finished_at = now;
	if (pass->omission[0] != '\0')
		pass->outcome = BGV_OUTCOME_INCOMPLETE;
	else
	{
		pass->outcome = pass->errors + pass->warnings > 0 ? BGV_OUTCOME_FINDINGS
														  : BGV_OUTCOME_CLEAN;
		node->last_complete = now;
	}
	if (pass->deep)
	{
		node->last_deep = pass->started_at;
		BGV_COPY_TEXT(node->deep_missing, pass->deep_missing);
	}
	node->last = *pass;
	node->passes_finished++;
	bgv_shared->live.sweeper_failures = 0;
	bgv_pass_budget->lifted = false;
	bgv_shared->live.readers[0].pid = 0;

	/* This pass has covered all that the suspended one had left. */
	node->pages_verified += node->suspended.pages_verified;
	node->suspended = (BgvPass){0};
	retire_pass(now);
	LWLockRelease(bgv_shared->lock);
	bgv_state_changed();
}
