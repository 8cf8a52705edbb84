/*
 * renewal.c
 *	  A renewal is a small pass, over the groups in which a round has verified
 *	  fresh pages.  Runs in the sweeper.
 *
 * It hands out extents and replaces the ledger, as a pass's plan does, so the
 * two never exist at once.  A long pass takes a break for it, and then resumes
 * as it would after a pause.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "db/databases.h"
#include "state/passes.h"
#include "sweep/extents.h"
#include "sweep/scan.h"
#include "wait.h"
#include "wal/follow.h"
#include "wal/freshgroups.h"
#include "worker/dispatch.h"
#include "worker/follower.h"
#include "worker/readers.h"
#include "worker/renewal.h"
#include "worker/schedule.h"

/* A pass reads for this many times as long as its last break has cost. */
#define READING_PER_BREAK 10
#define SHORTEST_READING_MS 5000

static BgvFreshGroups groups;
static bool is_running;

/* When the sweeper last turned from its own work to a pass's. */
static double turned_ms;
static double last_duration_ms;
static double break_allowed_ms;

/* A page that is about to be a finding must not become a witness. */
bool
bgv_renewal_is_due(void)
{
	return bgv_fresh_groups_exist() && bgv_follow_is_between_rounds() &&
		   bgv_settings.enabled && bgv_passes_allow_other_work();
}

/* Asked by a pass that is reading, first when it has begun to. */
bool
bgv_renewal_needs_break(void)
{
	double now = bgv_clock_ms();

	if (break_allowed_ms == 0)
		break_allowed_ms =
			now + Max(READING_PER_BREAK * (now - turned_ms + last_duration_ms),
					  SHORTEST_READING_MS);
	return now >= break_allowed_ms && bgv_renewal_is_due() &&
		   bgv_current_pass().trigger != BGV_TRIGGER_CALLER;
}

bool
bgv_renewal_is_running(void)
{
	return is_running;
}

static bool
may_go_on(void)
{
	bgv_handle_interrupts();
	return bgv_schedule_may_recheck() && bgv_settings.enabled;
}

/* For work worth one page.  The pipeline must be empty. */
static bool
pay_for_page(void)
{
	bgv_budget_charge(bgv_pass_budget(), 1);
	while (may_go_on())
	{
		bgv_follower_turn_and_examine();
		if (bgv_budget_allowance(bgv_pass_budget()) > 0)
			return true;
		bgv_budget_sleep(bgv_pass_budget());
	}
	return false;
}

static bool
is_left_out(const BgvSegment *segment)
{
	return !bgv_fresh_groups_reach(&groups, segment);
}

/* A database that cannot be visited gets its fingerprints from a pass. */
static void
name_owners(dsm_segment *segment)
{
	bgv_databases_refresh();
	for (int i = 0; i < groups.count && may_go_on(); i++)
	{
		Oid database = groups.items[i].fork.database;
		BgvJobReport report;

		if ((i == 0 || groups.items[i - 1].fork.database != database) &&
			!bgv_database_is_gone(database))
			(void) bgv_dispatch((BgvJob){BGV_JOB_SURVEY, .scope = database,
										 .plan = dsm_segment_handle(segment)},
								may_go_on, &report);
	}
}

static void
read_group(BgvScan *scan, const BgvFreshGroup *group)
{
	BgvPlan *plan = scan->plan;
	int place = bgv_plan_find(plan, &group->fork, group->first / RELSEG_SIZE);
	BgvPlanFile *file = &plan->files[place];
	BlockNumber first = group->first % RELSEG_SIZE;
	BlockNumber end = Min(first + BGV_GROUP_PAGES, file->known.segment.blocks);

	if (!bgv_plan_has_fingerprints(file) || first >= end ||
		end > file->known.capacity)
		return;
	scan->file = place;
	scan->next = file->position + first;
	scan->end = file->position + end;
	while (scan->next < scan->end && may_go_on())
		(void) bgv_scan_step(scan);
	bgv_scan_drain(scan);
	if (scan->next == scan->end)
		bgv_plan_enter_group(file, first, end);
}

static void
renew(void)
{
	BgvScan scan = {.budget = bgv_pass_budget(),
					.suspects = bgv_pass_suspects()};
	BgvListing listing = {0};
	dsm_segment *segment;
	bool paid = true;

	bgv_fresh_groups_list(&groups, &listing);
	segment = dsm_create(bgv_plan_size(&listing), 0);
	scan.plan = dsm_segment_address(segment);
	bgv_plan_init(scan.plan, &listing, is_left_out);
	bgv_plan_make_partial(scan.plan);

	/* The ledger is read twice, and written. */
	for (size_t i = 3 * sizeof(BgvLedgerRecord) * listing.count / BLCKSZ;
		 i > 0 && paid; i--)
		paid = pay_for_page();
	name_owners(segment);
	for (int next = 0; may_go_on() && !(paid = bgv_plan_vet_witnesses(
											scan.plan, &next, scan.suspects));)
		(void) bgv_dispatch_suspects();
	if (paid && may_go_on())
	{
		bgv_plan_allot_extents(scan.plan, pay_for_page);
		for (int i = 0; i < groups.count && pay_for_page() &&
						!bgv_suspects_crowded(scan.suspects);
			 i++)
			read_group(&scan, &groups.items[i]);
		bgv_save_ledger(scan.plan);
	}
	dsm_detach(segment);
}

/* Called each time that the sweeper is between runs of a pass. */
void
bgv_renew_fingerprints(void)
{
	double started = bgv_clock_ms();

	if (bgv_renewal_is_due())
	{
		(void) bgv_dispatch_suspects();
		groups = bgv_fresh_groups_take();
		is_running = true;
		bgv_budget_set_pace(bgv_pass_budget(), false, true);
		if (groups.count > 0)
			renew();
		is_running = false;
	}
	turned_ms = bgv_clock_ms();
	last_duration_ms = turned_ms - started;
	break_allowed_ms = 0;
}
