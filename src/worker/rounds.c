/*
 * rounds.c
 *	  Schedules rounds of deep checks, and sends a visitor to one database
 *	  after another.  Runs in the sweeper, between its other chores: it never
 *	  waits for that visitor, so no round can make a pass late.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "db/databases.h"
#include "settings.h"
#include "state/changes.h"
#include "state/workers.h"
#include "sweep/throttle.h"
#include "wait.h"
#include "worker/dispatch.h"
#include "worker/follower.h"
#include "worker/jobs.h"
#include "worker/rounds.h"
#include "worker/schedule.h"

#define RETRY_MS 200

/* Tries in a row that get no further, before a table or a database is skipped.
 */
#define TRIES_FOR_A_CALLER 20
#define TRIES_IN_BACKGROUND 600
#define MAX_FAILURES 2

/* Between passes that come back to back, collations get a share of the time. */
#define REST_PER_LOOK 50

/* A step this long is in code that has caught its cancellation. */
#define STUCK_MS 10000

/* The visit that is under way, or was the last. */
static struct
{
	bool is_running;
	bool is_stuck;
	BgvRoundKind kind;
	BgvSteadyTime round_started;
	BgvDeepPosition from;
	int tries;
	int failures;
	double not_before_ms;
} visit;

/* The deep pass that is waiting for its round just now, or 0. */
static int64 waiting_pass;

static void
begin_round(BgvRoundKind kind, int64 pass_id, bool is_requested)
{
	BgvRound round = {bgv_steady_now(), .pass_id = pass_id,
					  .is_requested = is_requested};

	bgv_rounds_begin_edit()->current[kind] = round;
	bgv_rounds_end_edit();
	if (kind == BGV_ROUND_FULL)
		bgv_deeplog_turn_over(InvalidOid);
	bgv_state_changed();
}

/* One that has not reached its end counts for nothing. */
static void
end_round(BgvRoundKind kind, bool reached_end)
{
	BgvSteadyTime now = bgv_steady_now();
	BgvRoundState *rounds = bgv_rounds_begin_edit();

	if (reached_end && kind == BGV_ROUND_FULL)
	{
		rounds->last = rounds->current[kind];
		rounds->last.finished = now;
		rounds->finished++;
	}
	rounds->current[kind] = (BgvRound){0};
	bgv_rounds_end_edit();
	if (reached_end)
		bgv_deeplog_remove(bgv_database_is_gone);
	bgv_state_changed();
}

/* The first after this one that is not excluded, or InvalidOid. */
static Oid
next_database(Oid after)
{
	for (const BgvDatabase *database = bgv_databases.items;
		 database < bgv_databases.items + bgv_databases.count; database++)
	{
		if (database->oid > after &&
			!bgv_list_contains(bgv_settings.exclude_databases,
							   NameStr(database->name)))
			return database->oid;
	}
	return InvalidOid;
}

/* Moves on to the next database, or ends the round. */
static void
leave_database(BgvRoundKind kind, Oid left)
{
	Oid next;

	visit.tries = visit.failures = 0;
	bgv_databases_refresh();
	if (!bgv_databases.current && bgv_databases.count == 0)
		bgv_round_note_gap(kind, "all databases (pg_database cannot be read)",
						   BGV_DEEP_ERROR);
	next = next_database(left);
	if (!OidIsValid(next))
	{
		end_round(kind, true);
		return;
	}
	bgv_rounds_begin_edit()->current[kind].position = (BgvDeepPosition){next};
	bgv_rounds_end_edit();
	if (kind == BGV_ROUND_FULL)
		bgv_deeplog_turn_over(next);
	bgv_state_changed();
}

/* The next visitor notes that table as skipped, and goes on after it. */
static void
give_up_table(BgvDeepOutcome outcome)
{
	bgv_rounds_begin_edit()->current[visit.kind].given_up = outcome;
	bgv_rounds_end_edit();
	visit.tries = visit.failures = 0;
}

static void
give_up_database(Oid database, const BgvJobReport *report)
{
	const char *what =
		psprintf("database \"%s\" (%s)", bgv_database_name(database),
				 report->result == BGV_RESULT_BUSY ? "it stayed locked"
												   : report->message);

	bgv_round_note_gap(visit.kind, what, BGV_DEEP_ERROR);
	ereport(LOG, errmsg("bgverify skipped deep checks of %s", what));
	leave_database(visit.kind, database);
}

static void
take_report(const BgvRound *round, const BgvJobReport *report)
{
	Oid database = round->position.database;
	bool can_skip_table = OidIsValid(round->position.table) &&
						  round->given_up == BGV_DEEP_COMPLETE;

	if (report->result == BGV_RESULT_DONE)
	{
		bgv_rounds_begin_edit()->current[visit.kind].has_shared_catalogs = true;
		bgv_rounds_end_edit();
		leave_database(visit.kind, database);
		return;
	}
	if (memcmp(&round->position, &visit.from, sizeof(visit.from)) != 0)
		visit.tries = visit.failures = 0;
	visit.failures += report->result == BGV_RESULT_FAILED;
	visit.tries += report->result != BGV_RESULT_NO_SLOT || waiting_pass != 0;
	visit.not_before_ms = bgv_clock_ms() + RETRY_MS;
	bgv_databases_refresh();
	if (bgv_database_is_gone(database))
		leave_database(visit.kind, database);
	else if (!visit.is_stuck && visit.failures < MAX_FAILURES &&
			 visit.tries <
				 (waiting_pass ? TRIES_FOR_A_CALLER : TRIES_IN_BACKGROUND))
		return;
	else if (!can_skip_table || report->result == BGV_RESULT_NO_SLOT)
		give_up_database(database, report);
	else if (visit.is_stuck)
		give_up_table(BGV_DEEP_TOO_SLOW);
	else
		give_up_table(visit.failures > 0 ? BGV_DEEP_ERROR : BGV_DEEP_BUSY);
}

static bool
is_in_hours(void)
{
	TimestampTz now = GetCurrentTimestamp();

	return bgv_settings.enabled && bgv_window_opens(now) == now;
}

static bool
is_due(const BgvRoundState *rounds, const BgvPassSummary *passes)
{
	return bgv_settings.deep_interval > 0 && passes->finished > 0 &&
		   rounds->current[BGV_ROUND_FULL].started == 0 &&
		   (rounds->last.started == 0 ||
			bgv_seconds_have_passed(rounds->last.started,
									bgv_settings.deep_interval));
}

/* A library is mostly replaced with a restart, so the first look comes then. */
static void
begin_and_drop_rounds(const BgvRoundState *rounds, const BgvPassSummary *passes)
{
	static bool has_looked;
	const BgvRound *full = &rounds->current[BGV_ROUND_FULL];

	for (int kind = 0; kind < BGV_ROUND_KINDS; kind++)
	{
		const BgvRound *round = &rounds->current[kind];

		if (round->started != 0 &&
			(round->pass_id != 0 ? round->pass_id != passes->current.id
								 : bgv_settings.deep_interval == 0))
			end_round(kind, false);
	}
	if (full->started == 0 && !passes->current.deep && is_due(rounds, passes) &&
		is_in_hours() && !passes->paused)
		begin_round(BGV_ROUND_FULL, 0, false);
	if (rounds->current[BGV_ROUND_COLLATIONS].started == 0 &&
		bgv_settings.deep_interval > 0)
	{
		if (bgv_round_take_request())
			begin_round(BGV_ROUND_COLLATIONS, 0, !bgv_settings.enabled);
		else if (!has_looked && passes->finished > 0 && bgv_settings.enabled)
			begin_round(BGV_ROUND_COLLATIONS, 0, false);
	}
	has_looked = true;
}

/* The round that should run now, or BGV_ROUND_KINDS. */
static BgvRoundKind
choose_round(const BgvRoundState *rounds, const BgvPassSummary *passes)
{
	if (waiting_pass != 0)
		return rounds->current[BGV_ROUND_FULL].started != 0 ? BGV_ROUND_FULL
															: BGV_ROUND_KINDS;
	for (int kind = 0; kind < BGV_ROUND_KINDS && !passes->paused; kind++)
	{
		const BgvRound *round = &rounds->current[kind];

		if (round->started != 0 && round->pass_id == 0 &&
			(round->is_requested || is_in_hours()))
			return kind;
	}
	return BGV_ROUND_KINDS;
}

/* Returns true if the visit has ended. */
static bool
watch_visit(const BgvRoundState *rounds, BgvRoundKind chosen)
{
	const BgvRound *round = &rounds->current[visit.kind];
	bool is_wanted = round->started == visit.round_started;
	double step_started = bgv_round_activity().step_started_ms;
	BgvRoundState after;
	BgvJobReport report;

	bgv_round_allow(is_wanted && chosen == visit.kind);
	if (!bgv_job_has_ended(BGV_JOB_DEEP, &report))
	{
		visit.is_stuck |=
			step_started != 0 && bgv_clock_ms() - step_started > STUCK_MS;

		/* It may wait out a pause or a window, but not for another's turn. */
		if (visit.is_stuck || !is_wanted ||
			(chosen != visit.kind && chosen != BGV_ROUND_KINDS) ||
			(!bgv_settings.enabled && !round->is_requested))
			bgv_job_cancel(BGV_JOB_DEEP);
		return false;
	}
	visit.is_running = false;
	bgv_rounds_copy(&after);
	if (is_wanted && (chosen == visit.kind || report.result == BGV_RESULT_DONE))
		take_report(&after.current[visit.kind], &report);
	return true;
}

static void
start_visit(BgvRoundKind kind, const BgvRound *round)
{
	if (round->started != visit.round_started)
		visit.tries = visit.failures = 0;
	visit.is_running = true;
	visit.is_stuck = false;
	visit.kind = kind;
	visit.round_started = round->started;
	visit.from = round->position;
	bgv_round_allow(true);
	bgv_job_start((BgvJob){BGV_JOB_DEEP, .database = round->position.database,
						   .scope = round->position.database, .round = kind});
}

/* Never waits.  Returns the milliseconds until it wants to be called again. */
double
bgv_tend_rounds(void)
{
	BgvPassSummary passes;
	BgvRoundState rounds;
	BgvRoundKind chosen;
	const BgvRound *round;

	bgv_passes_summarize(&passes);
	bgv_rounds_copy(&rounds);
	begin_and_drop_rounds(&rounds, &passes);
	bgv_rounds_copy(&rounds);
	chosen = choose_round(&rounds, &passes);
	bgv_budget_set_pace(bgv_side_budget(BGV_SIDE_DEEP),
						waiting_pass != 0 && bgv_pass_budget()->lifted,
						waiting_pass == 0);
	if (visit.is_running && !watch_visit(&rounds, chosen))
		return 1000;
	bgv_rounds_copy(&rounds);
	chosen = choose_round(&rounds, &passes);
	if (chosen == BGV_ROUND_KINDS)
		return Min(BGV_HEARTBEAT_MS, bgv_settings.deep_interval > 0
										 ? bgv_settings.deep_interval * 250.0
										 : BGV_HEARTBEAT_MS);
	if (bgv_clock_ms() < visit.not_before_ms)
		return visit.not_before_ms - bgv_clock_ms();
	round = &rounds.current[chosen];
	if (OidIsValid(round->position.database))
		start_visit(chosen, round);
	else
		leave_database(chosen, InvalidOid);
	return 0;
}

/*
 * For the last phase of a deep pass: a round from its start, in place of one
 * that is under way.  Returns false if the pass must stop first.
 */
bool
bgv_run_round_for_pass(BgvRound *result)
{
	BgvRoundState rounds;

	waiting_pass = bgv_current_pass().id;
	bgv_rounds_copy(&rounds);
	if (rounds.current[BGV_ROUND_FULL].pass_id != waiting_pass &&
		rounds.last.pass_id != waiting_pass)
		begin_round(BGV_ROUND_FULL, waiting_pass, true);
	while (rounds.last.pass_id != waiting_pass && bgv_schedule_may_go_on())
	{
		double follow_ms = bgv_follower_turn();
		double wait_ms = bgv_tend_rounds();

		bgv_rounds_copy(&rounds);
		if (rounds.last.pass_id != waiting_pass && wait_ms > 0)
			bgv_wait(BGV_WAIT_WORKER, Min(wait_ms, follow_ms));
	}
	*result = rounds.last;
	waiting_pass = 0;
	return result->pass_id == bgv_current_pass().id;
}

/*
 * These visits are apart from the round of collations, which would take the
 * place of a long check each time, mostly to find that nothing has changed.
 * A database that cannot be entered now is looked at after the next pass.
 */
static void
look_at_collations(const BgvPass *pass)
{
	static double not_before_ms;
	double started = bgv_clock_ms();
	BgvJobReport report;

	if (bgv_settings.deep_interval == 0 ||
		(pass->trigger == BGV_TRIGGER_CALLER && !bgv_settings.enabled) ||
		(pass->trigger == BGV_TRIGGER_SCHEDULE && started < not_before_ms))
		return;
	for (Oid database = next_database(InvalidOid);
		 OidIsValid(database) && bgv_schedule_may_go_on();
		 database = next_database(database))
		(void) bgv_dispatch((BgvJob){BGV_JOB_COLLATIONS, .scope = database},
							bgv_schedule_may_go_on, &report);
	not_before_ms = bgv_clock_ms() + REST_PER_LOOK * (bgv_clock_ms() - started);
}

/*
 * Call as a pass ends.  One that nobody waits for tells the history of the
 * round that has ended since the last.  And where start_pass() takes the place
 * of the schedule, it does so for rounds too.
 */
void
bgv_rounds_follow_pass(void)
{
	BgvPassSummary passes;
	BgvRoundState rounds;
	bool is_untold;

	bgv_passes_summarize(&passes);
	look_at_collations(&passes.current);
	if (passes.current.trigger == BGV_TRIGGER_CALLER || passes.current.deep)
		return;
	bgv_rounds_copy(&rounds);
	is_untold = rounds.last.started != 0 && rounds.last.pass_id == 0;
	if (is_untold)
	{
		BgvPass *pass = bgv_pass_begin_edit();

		pass->deep = true;
		pass->deep_skipped = rounds.last.skipped;
		bgv_pass_end_edit();
		bgv_rounds_begin_edit()->last.pass_id = passes.current.id;
		bgv_rounds_end_edit();
	}
	passes.finished++;
	if (passes.current.trigger == BGV_TRIGGER_START_PASS &&
		!bgv_settings.enabled && is_due(&rounds, &passes))
		begin_round(BGV_ROUND_FULL, 0, true);
}
