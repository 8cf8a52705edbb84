/*
 * round.c
 *	  The rounds of deep checks.  The sweeper begins and ends them, a visitor
 *	  moves their position, and the reporter saves them.
 */
#include "postgres.h"

#include "storage/pmsignal.h"

#include "state/round.h"

typedef struct Shared
{
	BgvRoundState state;
	BgvRoundActivity activity;
	volatile bool is_allowed;
	bool collations_changed;
} Shared;

static Shared *shared;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	shared = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_round_area = {"bgverify rounds", sizeof(Shared),
									  .attach = attach};

/* Runs in the postmaster, before any other process exists. */
void
bgv_rounds_restore(const BgvRoundState *saved)
{
	shared->state = *saved;
}

void
bgv_rounds_copy(BgvRoundState *copy)
{
	BGV_LOCKED(lock, *copy = shared->state);
}

/* Locks them until bgv_rounds_end_edit(). */
BgvRoundState *
bgv_rounds_begin_edit(void)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	return &shared->state;
}

void
bgv_rounds_end_edit(void)
{
	LWLockRelease(lock);
}

/* "what" names something that was not wholly checked, and says why. */
void
bgv_round_note_gap(BgvRoundKind kind, const char *what, BgvDeepOutcome outcome)
{
	const BgvDeepOutcomeInfo *info = &bgv_deep_outcomes[outcome];
	BgvRound *round = &bgv_rounds_begin_edit()->current[kind];
	char before[BGV_SENTENCE_SIZE];

	/* The first skip must not be crowded out by mere limits. */
	BGV_COPY_TEXT(before, round->missing);
	if (before[0] == '\0')
		BGV_COPY_TEXT(round->missing, what);
	else if (info->is_skip && round->skipped == 0)
		BGV_PRINT_TEXT(round->missing, "%s; %s", what, before);
	else
		BGV_PRINT_TEXT(round->missing, "%s; %s", before, what);
	round->skipped += info->is_skip;
	if (info->is_skip && !info->is_explained && round->omission[0] == '\0')
		BGV_COPY_TEXT(round->omission, what);
	bgv_rounds_end_edit();
}

/* The sweeper decides, and the visitor asks between its steps. */
void
bgv_round_allow(bool allowed)
{
	shared->is_allowed = allowed;
}

bool
bgv_round_is_allowed(void)
{
	return shared->is_allowed && PostmasterIsAlive();
}

void
bgv_round_set_activity(BgvRoundActivity activity)
{
	BGV_LOCKED(lock, shared->activity = activity);
}

BgvRoundActivity
bgv_round_activity(void)
{
	BgvRoundActivity activity;

	BGV_LOCKED(lock, activity = shared->activity);
	return activity;
}

/* A visitor has seen a collation whose indexes are due. */
void
bgv_round_request_collations(void)
{
	BGV_LOCKED(lock, shared->collations_changed = true);
}

bool
bgv_round_take_request(void)
{
	bool requested;

	BGV_LOCKED(lock, (requested = shared->collations_changed,
					  shared->collations_changed = false));
	return requested;
}
