/*
 * changes.c
 *	  Counts changes to all that the state file keeps, and the requests of
 *	  processes that wait until those are written.  Used by every process.
 */
#include "postgres.h"

#include "state/changes.h"
#include "state/workers.h"
#include "wait.h"

/* The reporter's own work is bounded; this is for when it is stuck. */
#define REPORTER_PATIENCE_MS 10000

typedef struct Shared
{
	pg_atomic_uint64 changes;
	BgvTickets tickets;
} Shared;

static Shared *shared;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	shared = memory;
	lock = area_lock;
	pg_atomic_init_u64(&shared->changes, 0);
}

const BgvSharedArea bgv_changes_area = {"bgverify changes", sizeof(Shared),
										.attach = attach};

/* Has the reporter save, store and announce what has changed. */
void
bgv_state_changed(void)
{
	pg_atomic_fetch_add_u64(&shared->changes, 1);
	bgv_worker_wake(BGV_REPORTER);
}

/*
 * Waits until the reporter has tried to write what is now in shared memory to
 * the state file and, if asked, to the history tables.
 */
void
bgv_await_reporter(bool history_too)
{
	double started = bgv_clock_ms();
	BgvTickets tickets;
	int64 ticket;

	BGV_LOCKED(lock, ticket = ++shared->tickets.requested);
	bgv_state_changed();
	do
	{
		bgv_wait_since(BGV_WAIT_WORKER, started);
		tickets = bgv_tickets_read();
	} while ((history_too ? tickets.stored : tickets.saved) < ticket &&
			 bgv_worker_pid(BGV_REPORTER) != 0 &&
			 bgv_clock_ms() - started < REPORTER_PATIENCE_MS);
}

/* The reporter then tries again, soon and ever more rarely. */
void
bgv_request_history_retry(void)
{
	BGV_LOCKED(lock, shared->tickets.history_retries++);
	bgv_worker_wake(BGV_REPORTER);
}

uint64
bgv_state_changes(void)
{
	return pg_atomic_read_u64(&shared->changes);
}

BgvTickets
bgv_tickets_read(void)
{
	BgvTickets tickets;

	BGV_LOCKED(lock, tickets = shared->tickets);
	return tickets;
}

void
bgv_tickets_saved(int64 ticket)
{
	BGV_LOCKED(lock, shared->tickets.saved = ticket);
}

void
bgv_tickets_stored(int64 ticket)
{
	BGV_LOCKED(lock, shared->tickets.stored = ticket);
}
