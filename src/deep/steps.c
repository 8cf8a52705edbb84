/*
 * steps.c
 *	  Cuts a check into short transactions, pays for each, and deals with its
 *	  errors.  Runs in a visitor or a session.
 *
 * A step's snapshot keeps the commit log and deleted index pages from being
 * reused under it.  CREATE INDEX CONCURRENTLY and a standby's replay wait for
 * snapshots, so a step is short, and the sleep comes after it (invariant 2).
 * A step that fails is run again, so it must move on only once a page is done.
 */
#include "postgres.h"

#include <time.h>

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "db/runas.h"
#include "db/transaction.h"
#include "deep/check.h"
#include "deep/crashes.h"
#include "text.h"
#include "wait.h"

#define STEP_MS 10

/* For a step that runs users' code, which cannot be told to end sooner. */
#define DEADLINE_MS 1000

/* Such code is also given up if this many steps in a row take this long. */
#define SLOW_STEP_MS 100
#define MAX_SLOW_STEPS 20

#define RETRY_MS 20
#define TRIES 2

/* This much work costs as much as a page: 7% of a core at the default rate. */
#define CPU_MICROSECONDS_PER_COST 15

typedef struct Attempt
{
	BgvCheck *check;
	BgvSubject *subject;
	BgvStep step;
	void *state;
	bool finished;
} Attempt;

/* 0 unless the last step had a deadline. */
static TimestampTz deadline;
static TimestampTz callers_deadline;
static bool missed_deadline;
static double last_step_ms;
static BgvSubject *current_subject;
static BgvIndex *last_evaluated;

void
bgv_note_outcome(BgvSubject *subject, BgvDeepOutcome outcome)
{
	subject->outcome = Max(subject->outcome, outcome);
}

/* Says whose fault an error or a crash would be; NULL for the step's own. */
void
bgv_set_evaluating(BgvCheck *check, BgvIndex *index)
{
	check->evaluating = index;
	if (index != NULL)
		last_evaluated = index;
	bgv_crash_blame(index != NULL ? &index->subject : current_subject);
}

/* Ask between pages.  Frees what the last one took. */
bool
bgv_step_is_over(BgvCheck *check)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(check->scratch);
	return check->doubts != NIL || bgv_reader_cost() >= check->allowance ||
		   bgv_clock_ms() >= check->step_ends_ms;
}

/* Borrows statement_timeout's timer, unless the caller's ends sooner. */
static void
set_deadline(void)
{
	TimestampTz end =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), DEADLINE_MS);

	callers_deadline = get_timeout_active(STATEMENT_TIMEOUT)
						   ? get_timeout_finish_time(STATEMENT_TIMEOUT)
						   : 0;
	if (callers_deadline != 0 && callers_deadline <= end)
		return;
	deadline = end;
	enable_timeout_at(STATEMENT_TIMEOUT, deadline);
}

/* A timer that has just fired is served here, while it can still be caught. */
static void
clear_deadline(void)
{
	if (deadline == 0)
		return;
	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
}

/*
 * CREATE INDEX CONCURRENTLY waits for snapshots that might use its index.  No
 * check uses one, so it need not wait for a function that is slow.  The end of
 * the transaction clears the flag, so a session cannot have it.
 */
static void
let_index_builds_pass(void)
{
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	MyProc->statusFlags |= PROC_IN_SAFE_IC;
	ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
	LWLockRelease(ProcArrayLock);
}

static void
work(void *argument)
{
	Attempt *attempt = argument;
	BgvCheck *check = attempt->check;
	bool as_owner = check->table != NULL && check->table->runs_users_code;
	BgvCaller caller = {0};

	check->step_memory = CurrentMemoryContext;
	MemoryContextSwitchTo(check->scratch);
	if (check->table != NULL && bgv_table_may_have_changed())
		bgv_table_refresh(check->table, &check->culprit);
	if (bgv_subject_is_done(check, attempt->subject) && check->doubts == NIL)
		return;
	if (as_owner && bgv_in_worker)
		let_index_builds_pass();
	PushActiveSnapshot(GetLatestSnapshot());
	if (as_owner)
	{
		XactReadOnly = true;
		caller = bgv_run_as(check->table->owner, BGV_SETTINGS_PINNED);
		set_deadline();
	}
	check->step_ends_ms = bgv_clock_ms() + STEP_MS;
	bgv_set_evaluating(check, NULL);
	attempt->finished = attempt->step(check, attempt->state);
	clear_deadline();
	if (as_owner)
		bgv_return_to(caller);
	PopActiveSnapshot();
}

static int64
cpu_cost(void)
{
	static int64 paid;
	struct timespec used;
	int64 total;
	int64 cost;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	total = (used.tv_sec * USECS_PER_SEC + used.tv_nsec / 1000) /
			CPU_MICROSECONDS_PER_COST;
	cost = total - paid;
	paid = total;
	return cost;
}

/* Runs one step and pays for it.  Returns its error, unless it is the user's.
 */
ErrorData *
bgv_try_step(BgvCheck *check, BgvSubject *subject, BgvStep step, void *state,
			 bool *finished)
{
	Attempt attempt = {check, subject, step, state, false};
	double started = bgv_clock_ms();
	ErrorData *error;
	int64 cost;

	/* A session's earlier work is not this step's. */
	if (!bgv_in_worker)
		(void) cpu_cost();
	deadline = 0;
	current_subject = subject;
	check->step++;
	check->evaluating = last_evaluated = NULL;
	check->allowance = bgv_budget_allowance(check->run->budget);
	bgv_reader_begin(check->run->budget);
	error = bgv_run_in_transaction(work, &attempt);
	bgv_crash_blame(NULL);
	last_step_ms = bgv_clock_ms() - started;
	missed_deadline = false;
	if (deadline != 0)
	{
		disable_timeout(STATEMENT_TIMEOUT, false);
		missed_deadline = error != NULL && GetCurrentTimestamp() >= deadline &&
						  error->sqlerrcode == ERRCODE_QUERY_CANCELED;
		if (callers_deadline != 0)
			enable_timeout_at(STATEMENT_TIMEOUT, callers_deadline);
	}
	MemoryContextReset(check->scratch);
	if (error != NULL && !bgv_in_worker && !missed_deadline &&
		error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	check->run->file = subject->file.fork;
	check->run->blocks = subject->file.blocks;
	check->run->blocks_read = Min(subject->blocks_done, subject->file.blocks);
	cost = cpu_cost();
	check->run->pay(check->run, Max(bgv_reader_cost(), cost));
	*finished = attempt.finished && error == NULL;
	return error;
}

/* The rest of the table is still checked without one index's expressions. */
static void
give_up(BgvCheck *check, BgvSubject *subject, BgvIndex *evaluated,
		BgvDeepOutcome outcome)
{
	if (evaluated != NULL)
	{
		evaluated->keys_unknown = true;
		bgv_note_outcome(&evaluated->subject, outcome);
	}
	else if (check->doubts != NIL)
		bgv_abandon_doubt(check, outcome);
	else
	{
		subject->is_finished = true;
		bgv_note_outcome(subject, outcome);
	}
}

/* The failures since a step last went well. */
typedef struct Trouble
{
	int errors;
	int slow_steps;
	double busy_since_ms;
} Trouble;

/* Returns BGV_DEEP_COMPLETE if the step is worth another try. */
static BgvDeepOutcome
weigh_error(BgvCheck *check, Trouble *trouble, const ErrorData *error)
{
	if (missed_deadline || !bgv_error_is_transient(error))
	{
		if (++trouble->errors < TRIES)
			return BGV_DEEP_COMPLETE;
		if (missed_deadline)
			return BGV_DEEP_TOO_SLOW;
		BGV_COPY_TEXT(check->run->error, error->message);
		return BGV_DEEP_ERROR;
	}
	if (trouble->busy_since_ms == 0)
		trouble->busy_since_ms = bgv_clock_ms();
	if (bgv_clock_ms() - trouble->busy_since_ms > check->run->patience_ms)
		return BGV_DEEP_BUSY;
	bgv_wait_fully(BGV_WAIT_RETRY, RETRY_MS);
	return BGV_DEEP_COMPLETE;
}

/*
 * Runs steps, and has the doubts of each settled before the next.  Returns
 * whether the last step was reached.
 */
bool
bgv_run_steps(BgvCheck *check, BgvSubject *subject, BgvStep step, void *state)
{
	/* A doubt that is settled says nothing of the step that keeps failing. */
	Trouble of_steps = {0};
	Trouble of_doubts = {0};
	bool finished = false;

	while (check->doubts != NIL ||
		   (!finished && !bgv_subject_is_done(check, subject)))
	{
		Trouble *trouble = check->doubts != NIL ? &of_doubts : &of_steps;
		bool settled;
		ErrorData *error =
			check->doubts != NIL
				? bgv_try_step(check,
							   ((BgvDoubt *) linitial(check->doubts))->subject,
							   bgv_settle_doubts, NULL, &settled)
				: bgv_try_step(check, subject, step, state, &finished);
		BgvIndex *evaluated = check->evaluating;
		BgvDeepOutcome outcome = BGV_DEEP_COMPLETE;

		if (error != NULL)
		{
			outcome = weigh_error(check, trouble, error);
			FreeErrorData(error);
		}
		else if (deadline == 0 || last_step_ms < SLOW_STEP_MS ||
				 (last_evaluated == NULL && !current_subject->runs_users_code))
			*trouble = (Trouble){0};
		else if (++trouble->slow_steps == MAX_SLOW_STEPS)
		{
			outcome = BGV_DEEP_TOO_SLOW;
			evaluated = last_evaluated;
		}
		if (outcome == BGV_DEEP_COMPLETE)
			continue;
		give_up(check, subject, evaluated, outcome);
		*trouble = (Trouble){0};
	}
	return finished;
}
