/*
 * throttle.c
 *	  Sleeps as vacuum's cost-based delay does, and longer while storage is
 *	  busy.  Runs in every process that reads.
 *
 * A sleep is recorded by its start, not its end.  So all who share a budget
 * sleep together, and a reload changes a sleep that is under way.
 *
 * Each kind of side work has a budget of its own, and is charged more the more
 * else is due: together they get at most half while a pass is.  What they spend
 * is charged to the pass too, so the pass gets just what they leave.
 */
#include "postgres.h"

#include <math.h>

#include "settings.h"
#include "sweep/throttle.h"
#include "wait.h"

/* Callers get control back this often, to notice a pause or a reload. */
#define LONGEST_NAP_MS 500

/* Work is due for this long after it has last been charged, or has slept. */
#define DUE_FOR_MS (2 * LONGEST_NAP_MS)

/* As in vacuum, one sleep is at most this many delays long. */
#define MAX_DELAYS 4

/* Storage is busy when reads are this slow, and this much slower than usual. */
#define BUSY_LATENCY_MS 20
#define BUSY_FACTOR 3
#define MAX_BACKOFF 8

typedef struct Shared
{
	BgvBudget pass_budget;
	BgvBudget side_budgets[BGV_SIDE_WORKS];

	/* A session cannot reload in mid-statement, so it reads these. */
	volatile int cost_limit;
	volatile double cost_delay;
} Shared;

static Shared *shared;

void
bgv_budget_init(BgvBudget *budget, bool lifted)
{
	*budget = (BgvBudget){.lifted = lifted, .backoff = 1};
	SpinLockInit(&budget->mutex);
}

/* The reporter calls this after each reload. */
void
bgv_throttle_publish_settings(void)
{
	shared->cost_limit = bgv_settings.cost_limit;
	shared->cost_delay = bgv_settings.cost_delay;
}

static void
attach(void *memory, LWLock *lock)
{
	shared = memory;
	bgv_budget_init(&shared->pass_budget, false);
	for (int i = 0; i < BGV_SIDE_WORKS; i++)
		bgv_budget_init(&shared->side_budgets[i], false);
	bgv_throttle_publish_settings();
}

const BgvSharedArea bgv_throttle_area = {"bgverify budget", sizeof(Shared),
										 .attach = attach};

/* The budget that the readers of a pass share. */
BgvBudget *
bgv_pass_budget(void)
{
	return &shared->pass_budget;
}

BgvBudget *
bgv_side_budget(BgvSideWork work)
{
	return &shared->side_budgets[work];
}

void
bgv_budget_set_pace(BgvBudget *budget, bool lifted, bool may_back_off)
{
	SpinLockAcquire(&budget->mutex);
	budget->lifted = lifted;
	budget->may_back_off = may_back_off;
	SpinLockRelease(&budget->mutex);
}

static int
cost_limit(void)
{
	return bgv_in_worker ? bgv_settings.cost_limit : shared->cost_limit;
}

static double
cost_delay(const BgvBudget *budget)
{
	if (budget->lifted)
		return 0;
	return bgv_in_worker ? bgv_settings.cost_delay : shared->cost_delay;
}

/* How much may be spent before the next sleep. */
int
bgv_budget_allowance(BgvBudget *budget)
{
	int64 balance;

	if (cost_delay(budget) == 0)
		return INT_MAX;
	SpinLockAcquire(&budget->mutex);
	balance = budget->balance;
	SpinLockRelease(&budget->mutex);
	return (int) Max(cost_limit() - balance, 0);
}

static void
add_to_balance(BgvBudget *budget, int64 cost, double due_until_ms)
{
	SpinLockAcquire(&budget->mutex);
	budget->balance += cost;
	budget->due_until_ms = Max(budget->due_until_ms, due_until_ms);
	SpinLockRelease(&budget->mutex);
}

static bool
is_due(BgvBudget *budget, double now)
{
	bool due;

	SpinLockAcquire(&budget->mutex);
	due = now < budget->due_until_ms;
	SpinLockRelease(&budget->mutex);
	return due;
}

/* Side work gets one part in this many. */
static int
parts_for(BgvSideWork work, bool pass_is_due)
{
	double now = bgv_clock_ms();
	int parts = 1;

	for (BgvSideWork other = 0; other < BGV_SIDE_WORKS; other++)
		parts += other != work && is_due(&shared->side_budgets[other], now);
	return pass_is_due ? 2 * parts : parts;
}

void
bgv_budget_charge(BgvBudget *budget, int cost)
{
	int parts = 1;
	double now;

	if (cost_delay(budget) == 0)
		return;
	now = bgv_clock_ms();
	for (BgvSideWork work = 0; work < BGV_SIDE_WORKS; work++)
	{
		bool pass_is_due;

		if (budget != &shared->side_budgets[work])
			continue;
		pass_is_due = is_due(&shared->pass_budget, now);
		parts = parts_for(work, pass_is_due);
		if (pass_is_due)
			add_to_balance(&shared->pass_budget, cost, 0);
	}
	add_to_balance(budget, (int64) cost * parts, now + DUE_FOR_MS);
}

static int
next_backoff(const BgvBudget *budget)
{
	if (!budget->may_back_off)
		return 1;
	if (budget->recent_latency_ms >
		Max(BUSY_LATENCY_MS, BUSY_FACTOR * budget->usual_latency_ms))
		return Min(budget->backoff * 2, MAX_BACKOFF);
	return Max(budget->backoff / 2, 1);
}

/* Does a part of the sleep that is due.  Hold nothing (invariant 2). */
void
bgv_budget_sleep(BgvBudget *budget)
{
	double now = bgv_clock_ms();
	double delay = cost_delay(budget);
	double limit = cost_limit();
	double delays;
	double left = 0;

	SpinLockAcquire(&budget->mutex);
	budget->due_until_ms = now + DUE_FOR_MS;
	delays = Min((double) budget->balance / limit, MAX_DELAYS);
	if (delays >= 1)
	{
		if (budget->sleep_started_ms == 0)
		{
			budget->sleep_started_ms = now;
			budget->backoff = next_backoff(budget);
		}
		left =
			budget->sleep_started_ms + delay * delays * budget->backoff - now;
		if (left <= 0)
			budget->balance = 0;
	}
	if (left <= 0)
		budget->sleep_started_ms = 0;
	SpinLockRelease(&budget->mutex);

	if (left > 0)
		bgv_wait_exactly(BGV_WAIT_THROTTLE, Min(left, LONGEST_NAP_MS));
}

/* Charges for work of any size, and does all the sleeping that it earns. */
void
bgv_budget_pay(BgvBudget *budget, int64 cost)
{
	for (;;)
	{
		int allowance = bgv_budget_allowance(budget);
		int part = (int) Min(cost, allowance);

		bgv_handle_interrupts();
		bgv_budget_charge(budget, part);
		cost -= part;
		if (cost == 0 && allowance > part)
			return;
		bgv_budget_sleep(budget);
	}
}

/* The usual latency follows a fall quickly and a rise slowly. */
void
bgv_budget_note_latency(BgvBudget *budget, double milliseconds)
{
	SpinLockAcquire(&budget->mutex);
	if (budget->usual_latency_ms == 0)
		budget->usual_latency_ms = budget->recent_latency_ms = milliseconds;
	budget->recent_latency_ms += (milliseconds - budget->recent_latency_ms) / 8;
	budget->usual_latency_ms +=
		(milliseconds - budget->usual_latency_ms) /
		(milliseconds < budget->usual_latency_ms ? 8 : 1024);
	SpinLockRelease(&budget->mutex);
}

/*
 * A share pays off its debt at the rate of the settings.  While a pass runs it
 * is halved, and what it spends is missing from the pass's budget.
 */
static double
share_limit(bool halved)
{
	return (double) cost_limit() / parts_for(BGV_SIDE_WAL, halved);
}

/* How long until the debt is paid. */
double
bgv_share_delay(BgvShare *share, bool halved)
{
	double now = bgv_clock_ms();
	double delay =
		halved ? cost_delay(bgv_pass_budget()) * bgv_pass_budget()->backoff
			   : bgv_settings.cost_delay;
	double ms_per_cost = delay / share_limit(halved);

	share->debt =
		delay > 0
			? Max(share->debt - (now - share->updated_ms) / ms_per_cost, 0)
			: 0;
	share->updated_ms = now;
	return share->debt * ms_per_cost;
}

/* A turn that comes a little early is not lost. */
int
bgv_share_allowance(BgvShare *share, bool halved)
{
	double limit = share_limit(halved);

	(void) bgv_share_delay(share, halved);
	return share->debt > limit / 2 ? 0 : (int) ceil(limit - share->debt);
}

void
bgv_share_charge(BgvShare *share, int cost, bool halved)
{
	share->debt += cost;

	/* A trickle is no reason to slow other side work down. */
	if (share->debt > share_limit(halved) / 2)
		add_to_balance(&shared->side_budgets[BGV_SIDE_WAL], 0,
					   bgv_clock_ms() + DUE_FOR_MS);
	if (halved)
		bgv_budget_charge(bgv_pass_budget(), cost);
}
