/*
 * follower.c
 *	  Decides when the WAL is followed, and at what pace.  Runs in the sweeper.
 *
 * Following has no process of its own.  Each of the sweeper's long loops gives
 * it a turn, and a turn never sleeps: it tells when the next is due.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "judge/examine.h"
#include "state/passes.h"
#include "state/progress.h"
#include "state/workers.h"
#include "sweep/throttle.h"
#include "wait.h"
#include "wal/damage.h"
#include "wal/follow.h"
#include "worker/dispatch.h"
#include "worker/exclusions.h"
#include "worker/follower.h"
#include "worker/renewal.h"

/* With no throttle, a turn ends after this long. */
#define LONGEST_TURN_MS 50

/* One step reads no more than this, however large the allowance. */
#define LARGEST_STEP 512

/* A finding closes this soon after a checkpoint, or the drop of a slot. */
#define CLOSING_INTERVAL_MS 2000

static MemoryContext step_memory;
static BgvShare share;
static double due_ms;
static double closing_due_ms;

void
bgv_follower_start(void)
{
	bgv_wal_note_cut_by_recovery();
	step_memory = AllocSetContextCreate(TopMemoryContext, "bgverify WAL",
										ALLOCSET_DEFAULT_SIZES);
	bgv_follow_switch(bgv_settings.follow_wal);
}

static int
step(int allowance)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(step_memory);
	int cost =
		bgv_follow_step(Min(allowance, LARGEST_STEP), bgv_is_excluded_now);

	MemoryContextSwitchTo(callers_memory);
	MemoryContextReset(step_memory);
	return cost;
}

/* If so, the caller empties the pipeline, and gives the turn. */
bool
bgv_follower_is_due(void)
{
	double now = bgv_clock_ms();

	if (now < due_ms || step_memory == NULL)
		return false;
	bgv_follow_switch(bgv_settings.follow_wal);
	if (bgv_settings.enabled && bgv_passes_allow_other_work())
	{
		if (now >= closing_due_ms)
		{
			closing_due_ms = now + CLOSING_INTERVAL_MS;
			bgv_wal_close_unneeded();
		}
		if (bgv_follow_has_work())
			return true;
	}
	due_ms = now + BGV_FOLLOW_POLL_MS;
	return false;
}

/* Does what is due.  Returns the milliseconds until more may be. */
double
bgv_follower_turn(void)
{
	if (bgv_follower_is_due())
		bgv_refresh_excluded_tablespaces();
	return bgv_follower_turn_beside_visitor();
}

/* Likewise, for a sweeper that cannot send another visitor now. */
double
bgv_follower_turn_beside_visitor(void)
{
	if (bgv_follower_is_due())
	{
		bool halved =
			bgv_progress_read().pass_is_running || bgv_renewal_is_running();
		double started = bgv_clock_ms();
		int allowance = bgv_share_allowance(&share, halved);

		if (!bgv_excluded_tablespaces_are_current())
			return BGV_FOLLOW_POLL_MS;
		while (allowance > 0 && bgv_excluded_tablespaces_are_current())
		{
			int cost = step(allowance);

			bgv_share_charge(&share, cost, halved);
			allowance -= cost;
			if (bgv_clock_ms() - started >= LONGEST_TURN_MS ||
				!bgv_follow_has_work())
				break;
		}
		due_ms = bgv_clock_ms();
		due_ms += Min(
			Max(bgv_share_delay(&share, halved), halved ? due_ms - started : 0),
			BGV_FOLLOW_POLL_MS);
	}
	return step_memory != NULL && bgv_settings.enabled
			   ? Max(due_ms - bgv_clock_ms(), 0)
			   : BGV_HEARTBEAT_MS;
}

/* For a loop that sends no visitors itself.  Their verdicts must not wait. */
void
bgv_follower_turn_and_examine(void)
{
	static double examine_due_ms;

	(void) bgv_follower_turn();
	if (bgv_clock_ms() >= examine_due_ms)
	{
		(void) bgv_dispatch_suspects();
		examine_due_ms = bgv_clock_ms() + BGV_FOLLOW_POLL_MS;
	}
}

/*
 * verify_cluster() catches up first, at its own pace, so that a lost write is
 * named as one.  Past its goal it waits only for doubts, and not for long.
 */
void
bgv_follower_catch_up(BgvWalPayment pay)
{
	double progressed_ms = bgv_clock_ms();

	if (bgv_current_pass().trigger != BGV_TRIGGER_CALLER)
		return;
	bgv_follow_switch(bgv_settings.follow_wal);
	bgv_follow_set_goal();
	for (int cost = 0; pay(cost) && bgv_settings.follow_wal;)
	{
		bool has_work = bgv_follow_has_work();
		bool reached_goal = bgv_follow_reached_goal();
		bool crowded = bgv_suspects_crowded(bgv_pass_suspects());

		bgv_refresh_excluded_tablespaces();
		if (has_work && !reached_goal)
			progressed_ms = bgv_clock_ms();
		else if (!bgv_follow_has_doubts() && (reached_goal || !crowded))
			break;
		else if (bgv_clock_ms() - progressed_ms > BGV_PATIENCE_MS)
		{
			bgv_pass_note_omission(
				"some fresh pages could not be judged, as the WAL ran ahead or their relations stayed locked");
			break;
		}
		cost = has_work ? step(Max(bgv_budget_allowance(bgv_pass_budget()), 1))
						: 0;
		if (crowded && bgv_dispatch_suspects() == 0 &&
			!bgv_suspects_crowded(bgv_pass_suspects()))
			progressed_ms = bgv_clock_ms();
		else if (!has_work)
			bgv_wait(BGV_WAIT_RETRY, 10);
	}
	(void) bgv_dispatch_suspects();
}
