/*
 * passes.c
 *	  The current pass, the finished ones, and who waits for one.  The sweeper
 *	  moves passes along; sessions ask for them, and the reporter saves them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "settings.h"
#include "state/changes.h"
#include "state/passes.h"
#include "state/workers.h"

typedef struct Shared
{
	BgvPassState state;
	BgvCallers callers;
} Shared;

static BgvPassState *state;
static BgvCallers *callers;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	state = &((Shared *) memory)->state;
	callers = &((Shared *) memory)->callers;
	lock = area_lock;
}

const BgvSharedArea bgv_passes_area = {"bgverify passes", sizeof(Shared),
									   .attach = attach};

/* Runs in the postmaster, before any other process exists. */
void
bgv_passes_restore(const BgvPassState *saved)
{
	*state = *saved;
}

/* Likewise, for a node that has no past of its own. */
void
bgv_passes_start_afresh(void)
{
	uint64 random = 0;

	state->created_at = bgv_steady_now();
	(void) pg_strong_random(&random, sizeof(random));

	/* Short enough for a JSON number to hold exactly. */
	state->node_id = (int64) ((random ^ state->created_at) >> 16);
}

void
bgv_passes_copy(BgvPassState *copy)
{
	/* Takes the page faults of fresh memory before the lock. */
	memset(copy, 0, sizeof(*copy));
	BGV_LOCKED(lock, *copy = *state);
}

/* It never changes while the server runs. */
int64
bgv_node_id(void)
{
	return state->node_id;
}

void
bgv_passes_summarize(BgvPassSummary *summary)
{
	LWLockAcquire(lock, LW_SHARED);
	summary->current = state->current;
	summary->last = state->last;
	summary->paused = state->paused;
	summary->start_requested = state->start_requested;
	summary->callers_waiting = callers->waiting;
	summary->last_started = state->last_started;
	summary->last_complete = state->last_complete;
	summary->covered_since = Max(state->last_complete, state->created_at);
	summary->finished = state->passes_finished;
	summary->pages_verified =
		state->pages_verified + state->current.pages_verified;
	LWLockRelease(lock);
}

BgvPass
bgv_current_pass(void)
{
	BgvPass pass;

	BGV_LOCKED(lock, pass = state->current);
	return pass;
}

/* Locks the current pass until bgv_pass_end_edit(). */
BgvPass *
bgv_pass_begin_edit(void)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	return &state->current;
}

void
bgv_pass_end_edit(void)
{
	LWLockRelease(lock);
}

/* Makes the current pass, if there is one, incomplete.  The first cause stays.
 */
void
bgv_pass_note_omission(const char *what)
{
	BgvPass *pass = bgv_pass_begin_edit();

	if (pass->id != 0 && pass->omission[0] == '\0')
		BGV_COPY_TEXT(pass->omission, what);
	bgv_pass_end_edit();
}

/* The finished pass with this id or, once that is forgotten, a later one. */
bool
bgv_finished_pass(int64 id, BgvPass *pass)
{
	BGV_LOCKED(lock, *pass = state->recent[id % BGV_RECENT_PASSES]);
	return pass->id >= id;
}

/* Copies the next finished pass that the history table lacks. */
bool
bgv_next_unstored_pass(int *cursor, BgvPass *pass)
{
	const BgvPass *recent = state->recent;

	LWLockAcquire(lock, LW_SHARED);
	while (*cursor < BGV_RECENT_PASSES &&
		   (recent[*cursor].id == 0 || recent[*cursor].in_history))
		++*cursor;
	if (*cursor < BGV_RECENT_PASSES)
		*pass = recent[*cursor];
	LWLockRelease(lock);
	return (*cursor)++ < BGV_RECENT_PASSES;
}

void
bgv_mark_pass_stored(int64 id)
{
	BgvPass *pass = &state->recent[id % BGV_RECENT_PASSES];

	BGV_LOCKED(lock, pass->in_history |= pass->id == id);
}

void
bgv_passes_set_paused(bool paused)
{
	BGV_LOCKED(lock, state->paused = paused);
	bgv_worker_wake(BGV_SWEEPER);
}

void
bgv_passes_request_start(void)
{
	BGV_LOCKED(lock, state->start_requested = true);
	bgv_worker_wake(BGV_SWEEPER);
}

/* Counts a session's call in or, with -1, out.  Sets call->wanted_pass. */
void
bgv_passes_count_caller(BgvCallers *call, int sign)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	callers->waiting += sign;
	callers->unthrottled += sign * call->unthrottled;
	callers->deep += sign * call->deep;
	if (sign > 0)
		callers->wanted_pass = call->wanted_pass = state->last_pass_id + 1;
	LWLockRelease(lock);
	bgv_worker_wake(BGV_SWEEPER);
}

/* The static functions below need the lock. */

static bool
caller_needs_new_pass(void)
{
	return callers->waiting > 0 && callers->wanted_pass > state->last_pass_id;
}

static bool
is_abandoned(const BgvPass *pass)
{
	return pass->id != 0 && pass->ends_with_caller && callers->waiting == 0;
}

static void
begin_pass(BgvTrigger trigger, TimestampTz now)
{
	if (state->current.id != 0)
		state->suspended = state->current;
	state->current = (BgvPass){
		.id = ++state->last_pass_id,
		.trigger = trigger,
		.deep = trigger == BGV_TRIGGER_CALLER && callers->deep > 0,
		.ends_with_caller = trigger == BGV_TRIGGER_CALLER &&
							callers->unthrottled == callers->waiting,
		.started_at = now,
	};
	state->last_started = bgv_steady_now();
	state->start_requested = false;
}

static void
retire_pass(TimestampTz now)
{
	state->current.finished_at = Max(now, state->current.started_at);
	state->recent[state->current.id % BGV_RECENT_PASSES] = state->current;
	state->pages_verified += state->current.pages_verified;
	state->current = state->suspended;
	state->suspended = (BgvPass){0};
}

/* Earlier passes lacked a check that is now possible, so a new one is due. */
void
bgv_passes_forget_coverage(void)
{
	BgvSteadyTime now = bgv_steady_now();

	LWLockAcquire(lock, LW_EXCLUSIVE);
	state->created_at = now;
	state->last_started = state->last_complete = 0;
	state->current = state->suspended = (BgvPass){0};
	LWLockRelease(lock);
	bgv_state_changed();
}

/* Returns true if checksums were turned on or off since the last call. */
bool
bgv_passes_note_checksums(void)
{
	bool changed;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	changed = state->lacked_checksums == DataChecksumsEnabled();
	state->lacked_checksums = !DataChecksumsEnabled();
	LWLockRelease(lock);
	bgv_state_changed();
	return changed;
}

/* Begins a pass if a caller needs one, or if there is none and one is due. */
void
bgv_passes_begin(bool due)
{
	TimestampTz now = GetCurrentTimestamp();
	BgvPass *pass = &state->current;
	int64 before;
	bool changed;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	before = pass->id;
	if (is_abandoned(pass))
	{
		pass->outcome = BGV_OUTCOME_INCOMPLETE;
		BGV_COPY_TEXT(pass->omission, "verify_cluster() was cancelled");
		retire_pass(now);
	}
	if (caller_needs_new_pass() &&
		(pass->id == 0 || pass->trigger != BGV_TRIGGER_CALLER))
		begin_pass(BGV_TRIGGER_CALLER, now);
	else if (before == 0 && due)
		begin_pass(state->start_requested ? BGV_TRIGGER_START_PASS
										  : BGV_TRIGGER_SCHEDULE,
				   now);
	changed = pass->id != before;
	LWLockRelease(lock);
	if (changed)
		bgv_state_changed();
}

/* How the current pass may run.  "in_hours" tells of the schedule alone. */
BgvPace
bgv_pass_pace(bool in_hours)
{
	BgvPass *pass = &state->current;
	BgvPace pace = BGV_PACE_STOP;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	if (pass->trigger == BGV_TRIGGER_CALLER && callers->waiting > 0)
		pace = callers->unthrottled > 0 ? BGV_PACE_FLAT_OUT : BGV_PACE_STEADY;
	else if (pass->id != 0 && !is_abandoned(pass) && !caller_needs_new_pass())
	{
		if (pass->trigger == BGV_TRIGGER_CALLER || state->start_requested)
			pass->trigger = BGV_TRIGGER_START_PASS;
		if (!state->paused &&
			(pass->trigger == BGV_TRIGGER_START_PASS || in_hours))
			pace = BGV_PACE_YIELDING;
	}
	LWLockRelease(lock);
	return pace;
}

/* False during a pause, and while a caller waits for its pass to begin. */
bool
bgv_passes_allow_other_work(void)
{
	bool allowed;

	BGV_LOCKED(lock, allowed = !caller_needs_new_pass() && !state->paused);
	return allowed;
}

/* The current pass has reached its end, with this many findings open. */
void
bgv_pass_finish(int errors, int warnings)
{
	TimestampTz now = GetCurrentTimestamp();
	BgvPass *pass = &state->current;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	pass->errors = errors;
	pass->warnings = warnings;
	pass->finished_at = Max(now, pass->started_at);
	if (pass->omission[0] != '\0')
		pass->outcome = BGV_OUTCOME_INCOMPLETE;
	else
	{
		pass->outcome =
			errors + warnings > 0 ? BGV_OUTCOME_FINDINGS : BGV_OUTCOME_CLEAN;
		state->last_complete = bgv_steady_now();
	}
	state->last = *pass;
	state->passes_finished++;

	/* This pass has covered all that the suspended one had left. */
	state->pages_verified += state->suspended.pages_verified;
	state->suspended = (BgvPass){0};
	retire_pass(now);
	LWLockRelease(lock);
	bgv_state_changed();
}

/* The columns of bgverify.pass_history. */
void
bgv_pass_columns(BgvRow *row, const BgvPass *pass)
{
	static const char *const outcomes[BGV_OUTCOMES] = {
		[BGV_OUTCOME_CLEAN] = "clean",
		[BGV_OUTCOME_FINDINGS] = "findings",
		[BGV_OUTCOME_INCOMPLETE] = "incomplete",
	};

	bgv_row_text(row, "node", bgv_node_name());
	bgv_row_bigint(row, "pass_id", pass->id);
	bgv_row_time(row, "started_at", pass->started_at);
	bgv_row_time(row, "finished_at", pass->finished_at);
	bgv_row_text(row, "outcome", outcomes[pass->outcome]);
	bgv_row_bigint(row, "files", pass->files);
	bgv_row_bigint(row, "pages_verified", pass->pages_verified);
	bgv_row_bigint(row, "pages_from_cache", pass->pages_from_cache);
	bgv_row_bigint(row, "pages_skipped", pass->pages_skipped);
	bgv_row_bigint(row, "errors", pass->errors);
	bgv_row_bigint(row, "warnings", pass->warnings);
	bgv_row_bigint(row, "pages_excluded", pass->pages_excluded);
	bgv_row_bigint(row, "suspects_dismissed", pass->suspects_dismissed);
	bgv_row_boolean(row, "deep", pass->deep);
	bgv_row_bigint(row, "deep_skipped", pass->deep_skipped);
	bgv_row_text(row, "detail", pass->omission);
	bgv_row_bigint(row, "node_id", bgv_node_id());
}
