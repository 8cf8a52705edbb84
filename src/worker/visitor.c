/*
 * visitor.c
 *	  The worker that does one job in one database.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_tablespace.h"

#include "compat.h"
#include "db/transaction.h"
#include "deep/collations.h"
#include "deep/deep.h"
#include "io/fscall.h"
#include "judge/catalog.h"
#include "judge/examine.h"
#include "judge/recheck.h"
#include "report/history.h"
#include "report/standbys.h"
#include "text.h"
#include "worker/jobs.h"
#include "worker/process.h"

static BgvJobReport report;

static bool connecting;

/* With no error the job is done, whatever happens afterwards. */
static void
report_outcome(const ErrorData *error)
{
	if (report.result == BGV_RESULT_DONE)
		return;
	if (error == NULL)
		report.result = BGV_RESULT_DONE;
	else
	{
		report.result =
			bgv_error_is_transient(error) ? BGV_RESULT_BUSY : BGV_RESULT_FAILED;
		BGV_COPY_TEXT(report.message, error->message);
	}
	bgv_job_report(&report);
}

/*
 * Connecting to a database whose pg_class lacks a critical index is a PANIC,
 * though nothing has changed, and a visit must not take the server down.  Any
 * other PANIC, such as that of a failed fsync, must.
 */
static bool
is_harmless_panic(const ErrorData *error)
{
	return connecting && error->funcname != NULL &&
		   strcmp(error->funcname, "load_critical_index") == 0;
}

/* The sender logs a failure once, so mere attempts stay silent. */
static void
intercept_failure(const ErrorData *error)
{
	if (error->elevel == PANIC && !is_harmless_panic(error))
		return;
	LWLockReleaseAll();
	report_outcome(error);
	if (connecting || bgv_error_is_transient(error))
	{
		/* Or any error on the way out would be raised to this one's level. */
		FlushErrorState();
		proc_exit(0);
	}
}

static void
find_excluded_tablespaces(void *argument)
{
	Relation catalog = table_open(TableSpaceRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;

	while (report.tablespace_count < BGV_MAX_EXCLUDED_TABLESPACES &&
		   (tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_tablespace form = (Form_pg_tablespace) GETSTRUCT(tuple);

		if (!bgv_list_contains(bgv_settings.exclude_tablespaces,
							   NameStr(form->spcname)))
			continue;
		report.tablespaces[report.tablespace_count++] = form->oid;
		BGV_PRINT_TEXT(report.message, "%s, tablespace \"%s\"", report.message,
					   NameStr(form->spcname));
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static ErrorData *
survey_scope(BgvPlan *plan, Oid scope)
{
	ErrorData *error;

	bgv_recheck_findings(scope, InvalidOid, bgv_pass_budget());
	error = bgv_match_catalog(plan, scope, bgv_pass_budget());
	if (error != NULL)
		return error;
	bgv_examine_suspects(bgv_pass_suspects(), scope);
	plan->shared_surveyed |= !OidIsValid(scope);
	return NULL;
}

static ErrorData *
survey(const BgvJob *job)
{
	dsm_segment *segment = dsm_attach(job->plan);
	BgvPlan *plan;
	ErrorData *error;

	/* The pass has ended. */
	if (segment == NULL)
		return NULL;
	plan = dsm_segment_address(segment);
	error = survey_scope(plan, job->scope);

	/* This saves a process.  If it fails, a visit of their own says why. */
	if (error == NULL && !plan->shared_surveyed)
	{
		report_outcome(NULL);
		(void) survey_scope(plan, InvalidOid);
	}
	return error;
}

static ErrorData *
do_job(const BgvJob *job)
{
	switch (job->kind)
	{
		case BGV_JOB_TABLESPACES:
			return bgv_run_in_transaction(find_excluded_tablespaces, NULL);
		case BGV_JOB_SURVEY:
			return survey(job);
		case BGV_JOB_RECHECK:
			bgv_recheck_findings(job->scope, InvalidOid, bgv_pass_budget());
			return NULL;
		case BGV_JOB_EXAMINE:
			bgv_examine_suspects(bgv_pass_suspects(), job->scope);
			return NULL;
		case BGV_JOB_COLLATIONS:
			return bgv_collations_survey();
		case BGV_JOB_DEEP:
			return bgv_deep_check_database(job->round);
		case BGV_JOB_STANDBYS:
			return bgv_collect_standbys_history();
		case BGV_JOB_HISTORY:
			return bgv_history_store();
	}
	pg_unreachable();
}

static void
connect_for(void *job)
{
	connecting = true;
	bgv_process_connect(((const BgvJob *) job)->database);
	connecting = false;
}

static void
visit(void)
{
	char directory[BGV_PATH_SIZE];
	BgvJob job;

	memcpy(&job, MyBgworkerEntry->bgw_extra, sizeof(job));
	if (!bgv_job_accept(&job))
		return;
	bgv_process_begin();
	bgv_directory_path(job.database, job.tablespace, directory);
	bgv_fs_watch(directory, connect_for, &job);

	pgstat_report_activity(STATE_RUNNING, NULL);
	report_outcome(do_job(&job));
}

void
bgv_visitor_main(Datum argument)
{
	bgv_process_run(visit, intercept_failure);
}
