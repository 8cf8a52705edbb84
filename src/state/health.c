/*
 * health.c
 *	  Judges the node's health and schedule.  Views, alerts and the sweeper
 *	  all ask here, so they agree.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "state/health.h"
#include "wait.h"

/* Long enough for a restart of the worker, or one slow read, to pass unseen. */
#define STOPPED_AFTER_SECONDS 30
#define STOPPED_AFTER_FAILURES 5

const char *const bgv_health_names[] = {"ok", "unknown", "warning", "corrupt"};

const char *
bgv_role_name(void)
{
	return RecoveryInProgress() ? "standby" : "primary";
}

/* The last complete pass, or the first start.  All but the sweeper lock. */
TimestampTz
bgv_covered_since(void)
{
	return Max(bgv_shared->node.last_complete, bgv_shared->node.created_at);
}

void
bgv_status_read(BgvStatus *status)
{
	const BgvPassState *node = &bgv_shared->node;

	status->findings = bgv_store_counts();
	LWLockAcquire(bgv_shared->lock, LW_SHARED);
	status->live = bgv_shared->live;
	status->current = node->current;
	status->last = node->last;
	status->paused = node->paused;
	status->start_requested = node->start_requested;
	status->last_started = node->last_started;
	status->last_complete = node->last_complete;
	status->covered_since = bgv_covered_since();
	status->passes_finished = node->passes_finished;
	status->pages_verified =
		node->pages_verified + node->current.pages_verified;
	strlcpy(status->deep_missing, node->deep_missing, BGV_SENTENCE_SIZE);
	LWLockRelease(bgv_shared->lock);
	status->now = GetCurrentTimestamp();
}

bool
bgv_is_overdue(TimestampTz covered_since, TimestampTz now)
{
	return bgv_settings.overdue_after > 0 &&
		   now > bgv_seconds_after(covered_since, bgv_settings.overdue_after);
}

static bool
has_stalled(const BgvStatus *status)
{
	return status->now > bgv_seconds_after(status->live.heartbeat,
										   STOPPED_AFTER_SECONDS) ||
		   status->live.sweeper_failures >= STOPPED_AFTER_FAILURES;
}

bool
bgv_status_is_stopped(const BgvStatus *status)
{
	return status->live.sweeper.pid == 0 || has_stalled(status);
}

/* When a pass will next start or resume unasked, or 0 for never. */
TimestampTz
bgv_status_next_pass(const BgvStatus *status)
{
	bool unfinished =
		status->current.id != 0 && status->live.readers[0].pid == 0;
	TimestampTz due = status->now;
	TimestampTz opens;

	if (status->paused)
		return 0;
	if (status->start_requested ||
		(unfinished && status->current.trigger != BGV_TRIGGER_SCHEDULE))
		return due;
	if (!bgv_settings.enabled)
		return 0;

	/* A start in the future means that the clock was set back. */
	if (!unfinished && status->last_started != 0 &&
		status->last_started <= status->now)
		due = Max(due, bgv_seconds_after(status->last_started,
										 bgv_settings.pass_interval));
	opens = bgv_window_opens(due);
	if (bgv_is_overdue(status->covered_since, opens))
		return Max(due, bgv_seconds_after(status->covered_since,
										  bgv_settings.overdue_after));
	return opens;
}

#define STOPPED_REASON                                                         \
	"The verification worker has stopped; see the server log."

BgvTrouble
bgv_status_trouble(const BgvStatus *status, const char **reason)
{
	const BgvPass *last = &status->last;

	if (has_stalled(status))
	{
		*reason = STOPPED_REASON;
		return BGV_TROUBLE_STOPPED;
	}
	if (bgv_is_overdue(status->covered_since, status->now))
	{
		*reason =
			"A pass is overdue: none has completed within bgverify.overdue_after.";
		return BGV_TROUBLE_OVERDUE;
	}
	if (last->id != 0 && last->outcome == BGV_OUTCOME_INCOMPLETE)
	{
		*reason = psprintf("The last pass was incomplete: %s.", last->omission);
		return BGV_TROUBLE_INCOMPLETE;
	}
	*reason = "Verification is running normally.";
	return BGV_TROUBLE_NONE;
}

static const char *
open_findings_reason(int count, const char *severity)
{
	return psprintf("%d %s%s open; see bgverify.findings.", count, severity,
					count == 1 ? " is" : "s are");
}

static const char *
warning_reason(const BgvStatus *status)
{
	const BgvLive *live = &status->live;
	const char *reason;

	if (status->findings.open[BGV_WARNING] > 0)
		return open_findings_reason(status->findings.open[BGV_WARNING],
									"warning");
	if (live->sweeper.pid == 0)
		return STOPPED_REASON;
	if (bgv_status_trouble(status, &reason) != BGV_TROUBLE_NONE)
		return reason;
	if (live->reporter.pid == 0)
		return "The worker that saves findings and sends alerts has stopped; see the server log.";
	if (live->webhook_error[0])
		return psprintf("The webhook file was refused: %s.",
						live->webhook_error);
	if (live->delivery_error[0])
		return psprintf("Alerts cannot be delivered: %s.",
						live->delivery_error);
	if (live->state_error[0])
		return psprintf("Findings would not survive a restart: %s.",
						live->state_error);
	if (live->state_damage[0] && status->last_complete == 0)
		return psprintf("Earlier findings were lost: %s.", live->state_damage);
	if (!DataChecksumsEnabled())
		return "Data checksums are off, so only page headers and structure are checked; to get them, stop the server and run \"pg_checksums --enable\" on its data directory.";
	return NULL;
}

BgvHealth
bgv_status_health(const BgvStatus *status, const char **reason)
{
	if (status->findings.open[BGV_ERROR] > 0)
	{
		*reason =
			open_findings_reason(status->findings.open[BGV_ERROR], "error");
		return BGV_HEALTH_CORRUPT;
	}
	*reason = warning_reason(status);
	if (*reason != NULL)
		return BGV_HEALTH_WARNING;
	if (status->last_complete == 0)
	{
		*reason = "No pass has completed yet.";
		return BGV_HEALTH_UNKNOWN;
	}
	*reason =
		status->last.pages_excluded > 0
			? "No damage is known, but some data is excluded from verification."
			: "No damage is known.";
	return BGV_HEALTH_OK;
}
