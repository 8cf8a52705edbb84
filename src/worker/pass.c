/*
 * pass.c
 *	  Takes the current pass through its phases: list the files, compare them
 *	  with the catalogs, read them, settle the suspects, check deeply.  Runs in
 *	  the sweeper.
 *
 * Any phase may be told to stop.  A resumed pass lists and compares afresh, and
 * reads on from its position.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "db/databases.h"
#include "judge/clusterfiles.h"
#include "judge/examine.h"
#include "judge/recheck.h"
#include "state/changes.h"
#include "state/passes.h"
#include "state/progress.h"
#include "state/store.h"
#include "state/suspects.h"
#include "sweep/plan.h"
#include "sweep/throttle.h"
#include "text.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/exclusions.h"
#include "worker/pass.h"
#include "worker/readers.h"
#include "worker/schedule.h"

/* How long a pass waits for locks, DDL and worker slots before it goes on. */

#define VISIT_TRIES 20
#define RETRY_MS 100

/* A database that stays too busy to visit makes passes incomplete. */
#define BUSY_FOR_TOO_MANY_PASSES 3
#define BUSY_FOR_TOO_LONG_MS (60 * 60 * 1000)

/* A database that could not be visited, and why. */
typedef struct Failure
{
	Oid database;
	BgvJobReport report;
} Failure;

/* The pass that this sweeper saw begin, and when. */
static int64 begun_pass;
static BgvSighting begun_at;

static void
note_omission(const char *what)
{
	BgvPass *pass = bgv_pass_begin_edit();

	if (pass->omission[0] == '\0')
		BGV_COPY_TEXT(pass->omission, what);
	bgv_pass_end_edit();
}

static bool
is_left_out(const BgvSegment *segment)
{
	return bgv_segment_is_excluded(segment) ||
		   bgv_database_is_gone(segment->fork.database);
}

static void
note_unreadable_directory(Oid database, Oid tablespace, const char *path,
						  int error)
{
	if (is_left_out(&(BgvSegment){.fork = {database, tablespace}}))
		return;
	bgv_report_directory(database, path, error);
	note_omission(psprintf("directory \"%s\" could not be read", path));
}

static bool
pay_for_listing(void)
{
	bgv_handle_interrupts();
	bgv_budget_charge(bgv_pass_budget(), 1);
	while (bgv_schedule_may_go_on())
	{
		if (bgv_budget_allowance(bgv_pass_budget()) > 0)
			return true;
		bgv_budget_sleep(bgv_pass_budget());
	}
	return false;
}

static void
publish_plan(const BgvPlan *plan)
{
	BgvPass *pass;
	int64 files = 0;
	int64 excluded = 0;

	for (const BgvPlanFile *file = plan->files;
		 file < plan->files + plan->count; file++)
	{
		files += !file->left_out;
		if (file->left_out && bgv_segment_is_excluded(&file->known.segment))
			excluded += file->known.segment.blocks;
	}
	pass = bgv_pass_begin_edit();
	pass->files = files;
	pass->pages_excluded = excluded;
	bgv_pass_end_edit();
	bgv_progress_blocks(plan->start, bgv_plan_end(plan), 0);
}

/* Returns NULL if the pass must stop. */
static dsm_segment *
make_plan(void)
{
	static const BgvWalkCallbacks callbacks = {note_unreadable_directory,
											   pay_for_listing};
	BgvPass pass = bgv_current_pass();
	BgvSighting started = bgv_store_now();
	bool saw_all = bgv_check_cluster_files();
	BgvListing listing = {0};
	dsm_segment *segment;
	BgvPlan *plan;

	if (pass.id != begun_pass && !OidIsValid(pass.position.number))
	{
		begun_pass = pass.id;
		begun_at = started;
	}
	bgv_close_findings_of_dropped_databases();
	bgv_resolve_exclusions();
	if (!bgv_walk_cluster(&listing, &callbacks))
		return NULL;
	if (saw_all)
		bgv_store_close_unseen(BGV_SOURCE_CLUSTER, NULL, started);
	segment = dsm_create(bgv_plan_size(&listing), 0);
	plan = dsm_segment_address(segment);
	bgv_plan_init(plan, &listing, is_left_out);
	if (listing.segments != NULL)
		pfree(listing.segments);
	bgv_plan_start_at(plan, &pass.position, pass.position_block);
	publish_plan(plan);
	return segment;
}

/* Tries for a while if the database is busy.  Adds to "failures" if it must. */
static List *
visit_patiently(BgvJob job, BgvPhase phase, List *failures)
{
	/* With no slots, hundreds of databases must not each be waited for. */
	bool slots_ran_out =
		failures != NIL &&
		((Failure *) llast(failures))->report.result == BGV_RESULT_NO_SLOT;
	Failure failure = {job.scope};

	bgv_progress_phase(phase, job.scope);
	for (int tries = 1;
		 !bgv_database_is_gone(job.scope) && bgv_schedule_may_go_on(); tries++)
	{
		BgvJobResult result =
			bgv_dispatch(job, bgv_schedule_may_go_on, &failure.report);

		if (result == BGV_RESULT_DONE)
			break;
		if (result == BGV_RESULT_FAILED || tries == VISIT_TRIES ||
			(result == BGV_RESULT_NO_SLOT && slots_ran_out))
			return lappend(failures, memcpy(palloc(sizeof(failure)), &failure,
											sizeof(failure)));
		bgv_wait_fully(BGV_WAIT_RETRY, RETRY_MS);
		bgv_databases_refresh();
	}
	return failures;
}

/* The databases of this pass, whatever is created or dropped meanwhile. */
static List *
databases_to_visit(bool only_connectable)
{
	List *oids = NIL;

	for (const BgvDatabase *database = bgv_databases.items;
		 database < bgv_databases.items + bgv_databases.count; database++)
	{
		if (!bgv_database_is_excluded(database->oid) &&
			(database->allows_connections || !only_connectable))
			oids = lappend_oid(oids, database->oid);
	}
	return oids;
}

static List *
survey_catalogs(dsm_segment *segment)
{
	const BgvPlan *plan = dsm_segment_address(segment);
	List *scopes = lappend_oid(databases_to_visit(false), InvalidOid);
	List *failures = NIL;
	ListCell *cell;

	foreach(cell, scopes)
	{
		if (OidIsValid(lfirst_oid(cell)) || !plan->shared_surveyed)
			failures = visit_patiently(
				(BgvJob){BGV_JOB_SURVEY, .scope = lfirst_oid(cell),
						 .plan = dsm_segment_handle(segment)},
				BGV_PHASE_CATALOGS, failures);
	}
	foreach(cell, failures)
	{
		const Failure *failure = lfirst(cell);

		if (failure->report.result != BGV_RESULT_BUSY)
			bgv_recheck_findings(failure->database, InvalidOid, NULL);
	}
	return failures;
}

static double
dispatch_suspects(void *unused)
{
	double wait_ms = bgv_dispatch_suspects();

	return bgv_schedule_may_go_on() ? wait_ms : -1;
}

static void
settle_suspects(void)
{
	bgv_progress_phase(BGV_PHASE_CONFIRMING, InvalidOid);
	bgv_settle_suspects(bgv_pass_suspects(), dispatch_suspects, NULL);
}

static List *
check_deeply(List *failures)
{
	Oid from = bgv_current_pass().deep_position.database;
	List *databases = databases_to_visit(true);
	ListCell *cell;

	foreach(cell, databases)
	{
		Oid database = lfirst_oid(cell);

		if (database < from || !bgv_schedule_may_go_on())
			continue;
		if (database > from)
		{
			bgv_pass_begin_edit()->deep_position = (BgvDeepPosition){database};
			bgv_pass_end_edit();
		}
		failures = visit_patiently((BgvJob){BGV_JOB_DEEP, .scope = database},
								   BGV_PHASE_DEEP, failures);
	}
	return failures;
}

static bool
has_open_error(Oid database)
{
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_in(&cursor, database, InvalidOid, &finding))
	{
		if (finding.severity == BGV_ERROR)
			return true;
	}
	return false;
}

/* Follows one busy database from pass to pass.  True once it is too long. */
static bool
stays_busy(Oid database)
{
	static Oid followed;
	static int64 first_pass;
	static int64 latest_pass = -1;
	static double since_ms;
	BgvPassSummary passes;
	int64 pass;

	bgv_passes_summarize(&passes);
	pass = passes.finished;
	if (latest_pass < 0 || pass > latest_pass + 1)
	{
		followed = database;
		first_pass = pass;
		since_ms = bgv_clock_ms();
	}
	if (database != followed)
		return false;
	latest_pass = pass;
	return pass - first_pass + 1 >= BUSY_FOR_TOO_MANY_PASSES &&
		   bgv_clock_ms() - since_ms >= BUSY_FOR_TOO_LONG_MS;
}

/* Skipped is not clean (invariant 4), but a busy, healthy cluster is. */
static void
judge_failures(List *failures)
{
	ListCell *cell;

	foreach(cell, failures)
	{
		const Failure *failure = lfirst(cell);
		bool busy = failure->report.result == BGV_RESULT_BUSY;

		if (busy && !stays_busy(failure->database))
			continue;

		/* The finding that explains it is alarm enough. */
		if (failure->report.result == BGV_RESULT_FAILED &&
			(has_open_error(failure->database) || has_open_error(InvalidOid)))
			continue;
		note_omission(
			psprintf("the catalog of %s could not be checked (%s)",
					 OidIsValid(failure->database)
						 ? psprintf("database \"%s\"",
									bgv_database_name(failure->database))
						 : "shared relations",
					 busy ? "it stays locked" : failure->report.message));
	}
}

static void
finish(void)
{
	int64 skipped = bgv_suspects_take_skipped(bgv_pass_suspects());

	bgv_pass_begin_edit()->pages_skipped = skipped;
	bgv_pass_end_edit();
	if (skipped > 0)
		note_omission(psprintf(
			INT64_FORMAT
			" suspect pages could not be judged, as their relations stayed locked or their contents kept changing",
			skipped));
	if (begun_pass == bgv_current_pass().id &&
		bgv_current_pass().omission[0] == '\0')
		bgv_store_close_unseen(BGV_SOURCE_OVERFLOW, NULL, begun_at);
	bgv_schedule_finish();
}

/* Runs the current pass to its end, or until it must stop. */
void
bgv_run_pass(void)
{
	BgvPass *pass = bgv_pass_begin_edit();
	dsm_segment *segment;

	/* A resumed pass tries again all but the deep checks that it has left. */
	if (!OidIsValid(pass->deep_position.database))
		pass->omission[0] = '\0';
	bgv_pass_end_edit();
	bgv_progress_begin_pass();
	segment = make_plan();
	if (segment != NULL)
	{
		List *failures = survey_catalogs(segment);
		bool read_all = bgv_schedule_may_go_on() && bgv_read_plan(segment);

		dsm_detach(segment);
		if (read_all)
			settle_suspects();
		if (read_all && bgv_current_pass().deep)
			failures = check_deeply(failures);
		if (read_all)
			judge_failures(failures);
		if (read_all && bgv_schedule_may_go_on())
			finish();
	}
	bgv_progress_end_pass();
	bgv_state_changed();
}
