/*
 * suspects.c
 *	  A bounded queue of suspects.  Readers add to it, and a process in the
 *	  right database works it off.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/timestamp.h"

#include "io/walposition.h"
#include "state/suspects.h"
#include "state/workers.h"

/* A run of bad pages that keeps growing is examined after this long. */
#define LONGEST_GROWTH_MS 30000

struct BgvSuspects
{
	LWLock *lock; /* NULL in a session's private queue */
	int64 last_serial;
	int64 pages_dropped; /* for lack of room */
	int count;
	BgvSuspect items[BGV_MAX_SUSPECTS];
};

static BgvSuspects *pass_queue;

static void
attach(void *memory, LWLock *lock)
{
	pass_queue = memory;
	pass_queue->lock = lock;
}

const BgvSharedArea bgv_suspects_area = {"bgverify suspects",
										 sizeof(BgvSuspects),
										 offsetof(BgvSuspects, items), attach};

/* The queue that the sweeper and its readers share. */
BgvSuspects *
bgv_pass_suspects(void)
{
	return pass_queue;
}

/* Runs in the postmaster, before any other process exists. */
void
bgv_suspects_restore(const BgvSuspect *saved, int count)
{
	for (int i = 0; i < count; i++)
	{
		BgvSuspect *suspect = &pass_queue->items[pass_queue->count++];

		*suspect = saved[i];
		suspect->serial = ++pass_queue->last_serial;
		suspect->raised_at = bgv_steady_now();
	}
}

/* Read without the lock: this only steers who does what next. */
int
bgv_suspects_count(const BgvSuspects *queue)
{
	return *(volatile const int *) &queue->count;
}

BgvSuspects *
bgv_suspects_private(void)
{
	return memset(palloc(sizeof(BgvSuspects)), 0, offsetof(BgvSuspects, items));
}

static void
lock_queue(BgvSuspects *queue)
{
	if (queue->lock != NULL)
		LWLockAcquire(queue->lock, LW_EXCLUSIVE);
}

static void
unlock_queue(BgvSuspects *queue)
{
	if (queue->lock != NULL)
		LWLockRelease(queue->lock);
}

/* A doubt about a whole file counts as one. */
static int64
pages_of(const BgvSuspect *suspect)
{
	return suspect->suspicion == BGV_SUSPECT_SEGMENTS
			   ? 1
			   : (int64) suspect->last - suspect->first + 1;
}

/*
 * Whatever is undecided is a skip (invariant 4), but for a page that is about
 * to be overwritten, and an orphan, which would leave the pass clean anyway.
 */
static bool
counts_as_skipped(const BgvSuspect *suspect)
{
	return suspect->suspicion != BGV_SUSPECT_ORPHAN &&
		   suspect->holdup != BGV_HOLDUP_CHECKPOINT;
}

static bool
touch(const BgvSuspect *a, const BgvSuspect *b)
{
	return a->suspicion == b->suspicion && a->least_lsn == b->least_lsn &&
		   bgv_fork_compare(&a->fork, &b->fork) == 0 &&
		   XLogRecPtrIsInvalid(a->seen_lsn) ==
			   XLogRecPtrIsInvalid(b->seen_lsn) &&
		   (uint64) a->last + 1 >= b->first && (uint64) b->last + 1 >= a->first;
}

static void
remove_at(BgvSuspects *queue, int place)
{
	memmove(&queue->items[place], &queue->items[place + 1],
			(--queue->count - place) * sizeof(BgvSuspect));
}

/* Adjacent blocks join into one suspect, whichever reader met them. */
void
bgv_suspects_add(BgvSuspects *queue, const BgvSuspect *suspect)
{
	BgvSuspect joined = *suspect;
	int room = BGV_MAX_SUSPECTS;

	/* Orphans can wait for long, and must not crowd out damage. */
	if (suspect->suspicion == BGV_SUSPECT_ORPHAN)
		room /= 4;
	joined.raised_at = bgv_steady_now();
	lock_queue(queue);
	for (int i = queue->count - 1; i >= 0; i--)
	{
		BgvSuspect *other = &queue->items[i];

		if (!touch(other, &joined))
			continue;
		if (other->first <= joined.first && other->last >= joined.last)
		{
			unlock_queue(queue);
			return;
		}
		joined.first = Min(joined.first, other->first);
		joined.last = Max(joined.last, other->last);
		joined.seen_lsn = Min(joined.seen_lsn, other->seen_lsn);
		if (TransactionIdPrecedes(other->horizon, joined.horizon))
			joined.horizon = other->horizon;
		joined.raised_at = Min(joined.raised_at, other->raised_at);
		remove_at(queue, i);
	}
	joined.serial = ++queue->last_serial;
	joined.not_before =
		Min(joined.not_before,
			TimestampTzPlusMilliseconds(joined.raised_at, LONGEST_GROWTH_MS));
	if (queue->count < room)
		queue->items[queue->count++] = joined;
	else if (joined.suspicion != BGV_SUSPECT_ORPHAN)
		queue->pages_dropped += pages_of(&joined);
	unlock_queue(queue);
}

/* "items" has room for BGV_MAX_SUSPECTS.  Returns how many there are. */
int
bgv_suspects_copy(BgvSuspects *queue, BgvSuspect *items)
{
	int count;

	/* Takes the page faults of fresh memory before the lock. */
	memset(items, 0, bgv_suspects_count(queue) * sizeof(BgvSuspect));
	lock_queue(queue);
	count = queue->count;
	memcpy(items, queue->items, count * sizeof(BgvSuspect));
	unlock_queue(queue);
	return count;
}

/*
 * Puts back an examined copy, or removes it if nothing holds it up.  A suspect
 * that grew meanwhile has a new serial, and so stays for another look.
 */
void
bgv_suspects_settle(BgvSuspects *queue, const BgvSuspect *suspect)
{
	lock_queue(queue);
	for (int i = 0; i < queue->count; i++)
	{
		if (queue->items[i].serial != suspect->serial)
			continue;
		if (suspect->holdup == BGV_HOLDUP_NONE)
			remove_at(queue, i);
		else
			queue->items[i] = *suspect;
		break;
	}
	unlock_queue(queue);
}

bool
bgv_suspect_is_due(const BgvSuspect *suspect, BgvSteadyTime now)
{
	return now >= suspect->not_before ||
		   (suspect->holdup == BGV_HOLDUP_CHECKPOINT &&
			bgv_wal_redo() > suspect->dirty_at);
}

/* Makes every suspect due, as no more reading will add to them. */
void
bgv_suspects_hurry(BgvSuspects *queue)
{
	lock_queue(queue);
	for (int i = 0; i < queue->count; i++)
		queue->items[i].not_before = 0;
	unlock_queue(queue);
}

/* At the end of a pass: how many pages it has left undecided. */
int64
bgv_suspects_take_skipped(BgvSuspects *queue)
{
	int64 pages;

	lock_queue(queue);
	pages = queue->pages_dropped;
	queue->pages_dropped = 0;
	for (int i = 0; i < queue->count; i++)
	{
		if (counts_as_skipped(&queue->items[i]))
			pages += pages_of(&queue->items[i]);
	}
	unlock_queue(queue);
	return pages;
}

/* Is any suspect worth waiting for, as it may be decided within moments? */
bool
bgv_suspects_unsettled(BgvSuspects *queue)
{
	bool unsettled = false;

	lock_queue(queue);
	for (int i = 0; i < queue->count; i++)
		unsettled |= queue->items[i].holdup == BGV_HOLDUP_NONE ||
					 queue->items[i].holdup == BGV_HOLDUP_BUSY;
	unlock_queue(queue);
	return unsettled;
}

/* Leaves what a session could not decide to the sweeper. */
void
bgv_suspects_hand_over(const BgvSuspects *queue)
{
	for (int i = 0; i < queue->count; i++)
		bgv_suspects_add(pass_queue, &queue->items[i]);
	if (queue->count > 0)
		bgv_worker_wake(BGV_SWEEPER);
}
