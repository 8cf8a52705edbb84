/*
 * serverlog.c
 *	  Logs each opening and closing, and counts checksum failures for
 *	  pg_stat_database.  Used by every process.
 */
#include "postgres.h"

#include "catalog/pg_class_d.h"

#include "compat.h"
#include "state/serverlog.h"
#include "wait.h"

/* A session gets its findings as rows, so it sends these to the log only. */
void
bgv_log_opening(const BgvFinding *finding)
{
	char *summary = bgv_finding_summary(finding);
	char *advice =
		bgv_finding_advice(finding, bgv_finding_is_repairable(finding));
	int level = bgv_in_worker ? WARNING : LOG_SERVER_ONLY;

	ereport(finding->severity == BGV_INFO ? LOG_SERVER_ONLY : level,
			errcode(finding->names.relkind == RELKIND_INDEX
						? ERRCODE_INDEX_CORRUPTED
						: ERRCODE_DATA_CORRUPTED),
			errmsg("bgverify finding " INT64_FORMAT " opened (%s): %s",
				   finding->id, bgv_severity_names[finding->severity], summary),
			errdetail("File \"%s\": %s.", finding->path, finding->detail),
			errhint("%s", advice), errhidestmt(true));
	pfree(summary);
	pfree(advice);
	if (finding->kind == BGV_KIND_CHECKSUM)
	{
		pgstat_prepare_report_checksum_failure(finding->fork.database);
		pgstat_report_checksum_failures_in_db(finding->fork.database, 1);
	}
}

/* The damage no longer shows, but the finding stays open. */
void
bgv_log_hiding(const BgvFinding *finding)
{
	char *summary = bgv_finding_summary(finding);
	char *advice = bgv_finding_advice(finding, false);

	ereport(LOG_SERVER_ONLY,
			errmsg("bgverify finding " INT64_FORMAT
				   " stays open, though its damage no longer shows: %s",
				   finding->id, summary),
			errhint("%s", advice), errhidestmt(true));
	pfree(summary);
	pfree(advice);
}

void
bgv_log_closing(const BgvFinding *finding)
{
	char *summary = bgv_finding_summary(finding);

	ereport(LOG_SERVER_ONLY,
			errmsg("bgverify finding " INT64_FORMAT " closed (%s): %s",
				   finding->id, bgv_closed_reason_names[finding->closed_reason],
				   summary),
			errhidestmt(true));
	pfree(summary);
}
