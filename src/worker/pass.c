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
#include "judge/catalog.h"
#include "judge/clusterfiles.h"
#include "judge/examine.h"
#include "judge/recheck.h"
#include "state/changes.h"
#include "state/passes.h"
#include "state/progress.h"
#include "state/store.h"
#include "state/suspects.h"
#include "sweep/extents.h"
#include "sweep/plan.h"
#include "sweep/throttle.h"
#include "text.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/exclusions.h"
#include "worker/follower.h"
#include "worker/pass.h"
#include "worker/readers.h"
#include "worker/rounds.h"
#include "worker/schedule.h"

/* Nobody waits for a scheduled pass, so it may wait longer itself. */
#define LONGEST_PATIENCE_MS 60000
#define PATIENCE_PER_INTERVAL 0.1

#define SOONEST_RETRY_MS 20
#define LATEST_RETRY_MS 1000

/* The visit to one database, or with InvalidOid to the shared catalogs. */
typedef struct Visit
{
	Oid scope;
	int failures;
	BgvJobResult result;
	const char *message;
} Visit;

/* The pass that this sweeper saw begin, and when. */
static int64 begun_pass;
static BgvSighting begun_at;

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
	bgv_pass_note_omission(
		psprintf("directory \"%s\" could not be read", path));
}

/* For work worth this many pages.  Returns false if the pass must stop. */
static bool
pay_for(int pages)
{
	bgv_handle_interrupts();
	bgv_budget_charge(bgv_pass_budget(), pages);
	while (bgv_schedule_may_go_on())
	{
		bgv_follower_turn_and_examine();
		if (bgv_budget_allowance(bgv_pass_budget()) > 0)
			return true;
		bgv_budget_sleep(bgv_pass_budget());
	}
	return false;
}

static bool
pay_for_page(void)
{
	return pay_for(1);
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
		files += !file->left_out && !bgv_plan_is_missing(file);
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
											   pay_for_page};
	BgvPass pass = bgv_current_pass();
	BgvSighting started = bgv_store_now();
	const char *omission = bgv_check_cluster_files();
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
	if (omission != NULL)
		bgv_pass_note_omission(omission);
	else
		bgv_close_mended_cluster_files(started);
	bgv_list_missing_files(&listing, NULL);
	segment = dsm_create(bgv_plan_size(&listing), 0);
	plan = dsm_segment_address(segment);
	bgv_plan_init(plan, &listing, is_left_out);
	if (listing.segments != NULL)
		pfree(listing.segments);
	bgv_plan_start_at(plan, &pass.position, pass.position_block);
	publish_plan(plan);
	return segment;
}

/* How long this pass waits for locks, DDL and worker slots, in each phase. */
static double
patience_ms(void)
{
	if (bgv_current_pass().trigger != BGV_TRIGGER_SCHEDULE)
		return BGV_PATIENCE_MS;
	return Max(BGV_PATIENCE_MS,
			   Min(bgv_settings.pass_interval * 1000.0 * PATIENCE_PER_INTERVAL,
				   LONGEST_PATIENCE_MS));
}

static List *
add_visit(List *visits, Oid scope)
{
	Visit *visit = palloc0(sizeof(Visit));

	visit->scope = scope;
	return lappend(visits, visit);
}

/* Returns true if another try is worth its while. */
static bool
try_visit(BgvJob job, BgvPhase phase, Visit *visit)
{
	BgvJobReport report;

	/* An error can be a passing shortage, but seldom twice. */
	if (visit->result == BGV_RESULT_DONE || visit->failures == 2)
		return false;
	job.scope = visit->scope;
	bgv_progress_phase(phase, job.scope);
	visit->result = bgv_database_is_gone(job.scope)
						? BGV_RESULT_DONE
						: bgv_dispatch(job, bgv_schedule_may_go_on, &report);
	if (visit->result == BGV_RESULT_DONE)
		return false;
	visit->message = visit->result == BGV_RESULT_BUSY ? "it stayed locked"
													  : pstrdup(report.message);
	return visit->result != BGV_RESULT_FAILED || ++visit->failures < 2;
}

/*
 * Makes the visits in rounds, so that one busy database delays no other, and
 * all share one patience.  Skipped is not clean (invariant 4).
 */
static void
visit_patiently(BgvJob job, BgvPhase phase, const List *visits)
{
	double patience = patience_ms();
	double waited = 0;
	ListCell *cell;

	for (;;)
	{
		double pause = Min(Max(waited / 8, SOONEST_RETRY_MS), LATEST_RETRY_MS);
		bool again = false;

		foreach(cell, visits)
		{
			if (!bgv_schedule_may_go_on())
				return;
			again |= try_visit(job, phase, lfirst(cell));
		}
		if (!again || waited >= patience)
			break;
		bgv_wait_fully(BGV_WAIT_RETRY, pause);
		waited += pause;
		bgv_databases_refresh();
	}
	foreach(cell, visits)
	{
		const Visit *visit = lfirst(cell);

		if (visit->result != BGV_RESULT_DONE && bgv_schedule_may_go_on())
			bgv_note_failed_visit(visit->scope, visit->message);
	}
}

/* The databases of this pass, whatever is created or dropped meanwhile. */
static List *
databases_to_visit(void)
{
	List *oids = NIL;

	for (const BgvDatabase *database = bgv_databases.items;
		 database < bgv_databases.items + bgv_databases.count; database++)
	{
		if (!bgv_database_is_excluded(database->oid))
			oids = lappend_oid(oids, database->oid);
	}
	return oids;
}

static void
survey_scopes(dsm_segment *segment, const List *scopes)
{
	List *visits = NIL;
	ListCell *cell;

	foreach(cell, scopes)
		visits = add_visit(visits, lfirst_oid(cell));
	visit_patiently(
		(BgvJob){BGV_JOB_SURVEY, .plan = dsm_segment_handle(segment)},
		BGV_PHASE_CATALOGS, visits);

	/* What a page shows on its face can be rechecked without its catalog. */
	foreach(cell, visits)
	{
		const Visit *visit = lfirst(cell);

		if (visit->result == BGV_RESULT_FAILED ||
			visit->result == BGV_RESULT_NO_SLOT)
			bgv_recheck_findings(visit->scope, InvalidOid, NULL);
	}
}

/* Whoever first reads a pg_class does the shared catalogs too. */
static void
survey_catalogs(dsm_segment *segment)
{
	BgvPlan *plan = dsm_segment_address(segment);
	List *databases = databases_to_visit();
	ListCell *cell;

	foreach(cell, databases)
	{
		const BgvDatabase *database = bgv_database_by_oid(lfirst_oid(cell));
		int pages = 0;

		bgv_progress_phase(BGV_PHASE_CATALOGS, database->oid);
		if (bgv_match_quiet_catalog(plan, database, &pages))
			databases = foreach_delete_current(databases, cell);
		if (!pay_for(pages))
			return;
	}
	survey_scopes(segment, databases);
	if (!plan->shared_surveyed)
		survey_scopes(segment, list_make1_oid(InvalidOid));
}

/* Returns false if the pass must stop. */
static bool
prepare_witnesses(BgvPlan *plan)
{
	int next = 0;

	while (bgv_schedule_may_go_on() &&
		   !bgv_plan_vet_witnesses(plan, &next, bgv_pass_suspects()))
		bgv_dispatch_suspects();
	if (!bgv_schedule_may_go_on())
		return false;
	bgv_plan_allot_extents(plan, pay_for_page);
	return true;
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
	bgv_settle_suspects(bgv_pass_suspects(), patience_ms(), dispatch_suspects,
						NULL);
}

static void
check_deeply(void)
{
	BgvRound round;

	bgv_progress_phase(BGV_PHASE_DEEP, InvalidOid);
	if (!bgv_run_round_for_pass(&round))
		return;
	bgv_pass_begin_edit()->deep_skipped = round.skipped;
	bgv_pass_end_edit();
	if (round.omission[0] != '\0')
		bgv_pass_note_omission(
			psprintf("deep checks skipped %s", round.omission));
}

static void
finish(void)
{
	int64 skipped = bgv_suspects_take_skipped(bgv_pass_suspects());

	bgv_pass_begin_edit()->pages_skipped = skipped;
	bgv_pass_end_edit();
	if (skipped > 0)
		bgv_pass_note_omission(psprintf(
			INT64_FORMAT
			" suspect pages could not be judged, as their relations stayed locked or their contents kept changing",
			skipped));
	if (begun_pass == bgv_current_pass().id &&
		bgv_current_pass().omission[0] == '\0')
		bgv_store_close_unseen(BGV_SOURCE_OVERFLOW, NULL, begun_at);
	bgv_rounds_follow_pass();
	bgv_schedule_finish();
}

/* Runs the current pass to its end, or until it must stop. */
void
bgv_run_pass(void)
{
	BgvPass *pass = bgv_pass_begin_edit();
	dsm_segment *segment;

	/* What was read without a check is not read again when the pass resumes. */
	if (!OidIsValid(pass->position.number))
		pass->omission[0] = '\0';
	bgv_pass_end_edit();
	bgv_progress_begin_pass();
	bgv_follower_catch_up(pay_for);
	segment = make_plan();
	if (segment != NULL)
	{
		bool read_all;

		survey_catalogs(segment);
		read_all = prepare_witnesses(dsm_segment_address(segment)) &&
				   bgv_read_plan(segment);
		dsm_detach(segment);
		if (read_all)
			bgv_wal_check_needed(pay_for);
		if (read_all)
			settle_suspects();
		if (read_all && bgv_current_pass().deep)
			check_deeply();
		if (read_all && bgv_schedule_may_go_on())
			finish();
	}
	bgv_progress_end_pass();
	bgv_state_changed();
}
