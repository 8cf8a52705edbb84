/*
 * health.c
 *	  Judges the node's health and schedule.  Views, alerts and the sweeper
 *	  all ask here, so they agree.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "io/fscall.h"
#include "state/health.h"
#include "wait.h"

/* Long enough for a restart of the worker, or one slow read, to pass unseen. */
#define STOPPED_AFTER_SECONDS 30
#define STOPPED_AFTER_FAILURES 5

const char *const bgv_health_names[] = {
	[BGV_HEALTH_OK] = "ok",
	[BGV_HEALTH_UNKNOWN] = "unknown",
	[BGV_HEALTH_WARNING] = "warning",
	[BGV_HEALTH_CORRUPT] = "corrupt",
};

const char *
bgv_role_name(void)
{
	return RecoveryInProgress() ? "standby" : "primary";
}

void
bgv_status_read(BgvStatus *status)
{
	status->findings = bgv_store_counts();
	bgv_passes_summarize(&status->passes);
	status->progress = bgv_progress_read();
	status->workers = bgv_workers_read();
	bgv_notices_read(status->notices);
	bgv_fs_find_hung(status->hung_path);
	status->now = bgv_steady_now();
}

bool
bgv_is_overdue(const BgvPassSummary *passes)
{
	return bgv_settings.overdue_after > 0 &&
		   bgv_seconds_have_passed(passes->covered_since,
								   bgv_settings.overdue_after);
}

static bool
has_stalled(const BgvStatus *status)
{
	return bgv_seconds_have_passed(status->workers.heartbeat,
								   STOPPED_AFTER_SECONDS) ||
		   status->workers.sweeper_failures >= STOPPED_AFTER_FAILURES;
}

bool
bgv_status_is_stopped(const BgvStatus *status)
{
	return status->workers.pids[BGV_SWEEPER] == 0 || has_stalled(status);
}

/* When a pass will next start or resume unasked, or 0 for never. */
BgvSteadyTime
bgv_status_next_pass(const BgvStatus *status)
{
	const BgvPassSummary *passes = &status->passes;
	bool unfinished =
		passes->current.id != 0 && !status->progress.pass_is_running;
	BgvSteadyTime due = status->now;
	BgvSteadyTime opens;
	TimestampTz time_of_day;

	if (passes->paused)
		return 0;
	if (passes->start_requested ||
		(unfinished && passes->current.trigger != BGV_TRIGGER_SCHEDULE))
		return due;
	if (!bgv_settings.enabled)
		return 0;
	if (!unfinished && !bgv_seconds_have_passed(passes->last_started,
												bgv_settings.pass_interval))
		due =
			bgv_seconds_after(passes->last_started, bgv_settings.pass_interval);

	/* A pass that is overdue does not wait for the window. */
	if (bgv_is_overdue(passes))
		return due;
	time_of_day = bgv_wall_time(due);
	opens = due + (bgv_window_opens(time_of_day) - time_of_day);
	if (bgv_settings.overdue_after > 0)
		opens = Min(opens, bgv_seconds_after(passes->covered_since,
											 bgv_settings.overdue_after));
	return Max(due, opens);
}

#define STOPPED_REASON                                                         \
	"The verification worker has stopped; see the server log."

BgvTrouble
bgv_status_trouble(const BgvStatus *status, const char **reason)
{
	const BgvPass *last = &status->passes.last;

	if (status->hung_path[0] != '\0')
	{
		*reason = psprintf(
			"Verification is stuck: the filesystem has not answered about \"%s\" for over %d s. Check its mount and the kernel log.",
			status->hung_path, BGV_HUNG_AFTER_SECONDS);
		return BGV_TROUBLE_HUNG;
	}
	if (has_stalled(status))
	{
		*reason = STOPPED_REASON;
		return BGV_TROUBLE_STOPPED;
	}
	if (bgv_is_overdue(&status->passes))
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

	const char *reason;

	if (status->findings.open[BGV_WARNING] > 0 && status->hung_path[0] == '\0')
		return open_findings_reason(status->findings.open[BGV_WARNING],
									"warning");
	if (status->workers.pids[BGV_SWEEPER] == 0)
		return STOPPED_REASON;
	if (bgv_status_trouble(status, &reason) != BGV_TROUBLE_NONE)
		return reason;
	if (status->workers.pids[BGV_REPORTER] == 0)
		return "The worker that saves findings and sends alerts has stopped; see the server log.";
	if (status->notices[BGV_NOTICE_WEBHOOK_ERROR][0])
		return psprintf("The webhook file was refused: %s.",
						status->notices[BGV_NOTICE_WEBHOOK_ERROR]);
	if (status->notices[BGV_NOTICE_DELIVERY_ERROR][0])
		return psprintf("Alerts cannot be delivered: %s.",
						status->notices[BGV_NOTICE_DELIVERY_ERROR]);
	if (status->notices[BGV_NOTICE_STATE_ERROR][0])
		return psprintf("Findings would not survive a restart: %s.",
						status->notices[BGV_NOTICE_STATE_ERROR]);
	if (status->notices[BGV_NOTICE_STATE_DAMAGE][0] &&
		status->passes.last_complete == 0)
		return psprintf("Earlier findings were lost: %s.",
						status->notices[BGV_NOTICE_STATE_DAMAGE]);
	if (status->notices[BGV_NOTICE_FINGERPRINTS_LOST][0])
		return psprintf(
			"Some pages could not be compared with an earlier pass: bgverify %s.",
			status->notices[BGV_NOTICE_FINGERPRINTS_LOST]);
	return NULL;
}

/* What "no damage is known" is worth. */
static const char *
coverage_remark(void)
{
	return DataChecksumsEnabled()
			   ? ""
			   : " Data checksums are off, so a page is compared with its fingerprint from an earlier pass, and damage from before that pass, or to a page that has changed since, can go unseen; to get them, stop the server and run \"pg_checksums --enable\" on its data directory.";
}

BgvHealth
bgv_status_health(const BgvStatus *status, const char **reason)
{
	if (status->findings.open[BGV_ERROR] > 0)
	{
		*reason =
			open_findings_reason(status->findings.open[BGV_ERROR], "error");
		if (status->hung_path[0] != '\0')
			*reason = psprintf("%s %s", *reason, warning_reason(status));
		return BGV_HEALTH_CORRUPT;
	}
	*reason = warning_reason(status);
	if (*reason != NULL)
		return BGV_HEALTH_WARNING;
	if (status->passes.last_complete == 0)
	{
		*reason = psprintf("No pass has completed yet.%s", coverage_remark());
		return BGV_HEALTH_UNKNOWN;
	}
	*reason = psprintf("No damage is known%s.%s",
					   status->passes.last.pages_excluded > 0
						   ? ", but some data is excluded from verification"
						   : "",
					   coverage_remark());
	return BGV_HEALTH_OK;
}
