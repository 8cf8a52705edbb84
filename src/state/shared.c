/*
 * shared.c
 *	  The node's shared state, and signals between bgverify's processes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "state/shared.h"
#include "wait.h"

/* The reporter's own work is bounded; this is for when it is stuck. */
#define REPORTER_PATIENCE_MS 10000

BgvShared *bgv_shared = NULL;

/* Memory past "zeroed" is left untouched, so it costs nothing until used. */
void *
bgv_shared_allocate(const char *name, Size size, Size zeroed)
{
	bool found;

	return memset(ShmemInitStruct(name, size, &found), 0, zeroed);
}

void
bgv_shared_init(LWLock *lock)
{
	bgv_shared =
		bgv_shared_allocate("bgverify", sizeof(BgvShared), sizeof(BgvShared));
	bgv_shared->lock = lock;
	pg_atomic_init_u64(&bgv_shared->changes, 0);
	bgv_shared->live.heartbeat = GetCurrentTimestamp();
	bgv_shared->live.cost_limit = bgv_settings.cost_limit;
	bgv_shared->live.cost_delay = bgv_settings.cost_delay;
}

static void
detach(int code, Datum process)
{
	/* An error may have been raised under a lock. */
	LWLockReleaseAll();
	BGV_LOCKED(*(BgvProcess *) DatumGetPointer(process) = (BgvProcess){0});
}

void
bgv_process_attach(BgvProcess *process)
{
	before_shmem_exit(detach, PointerGetDatum(process));

	/* However long recovery took, the sweeper's silence counts from now. */
	if (!bgv_shared->live.started)
		bgv_heartbeat();
	BGV_LOCKED((*process = (BgvProcess){MyProcPid, MyLatch},
				bgv_shared->live.started = true));
}

/* Shows that the sweeper lives.  True, to serve as a "go on?" callback. */
bool
bgv_heartbeat(void)
{
	TimestampTz now = GetCurrentTimestamp();

	BGV_LOCKED(bgv_shared->live.heartbeat = now);
	return true;
}

/* Setting the latch of a process that has just left does no harm. */
void
bgv_process_wake(const BgvProcess *process)
{
	Latch *latch = *(Latch *volatile const *) &process->latch;

	if (latch != NULL && latch != MyLatch)
		SetLatch(latch);
}

/* Has the reporter save, store and announce what has changed. */
void
bgv_state_changed(void)
{
	pg_atomic_fetch_add_u64(&bgv_shared->changes, 1);
	bgv_process_wake(&bgv_shared->live.reporter);
}

/*
 * Waits until the reporter has tried to write what is now in shared memory to
 * the state file and, if asked, to the history tables.
 */
void
bgv_await_reporter(bool history_too)
{
	BgvLive *live = &bgv_shared->live;
	double started = bgv_clock_ms();
	int64 ticket;
	bool done;

	BGV_LOCKED(ticket = ++live->tickets.requested);
	bgv_state_changed();
	do
	{
		bgv_wait_since(BGV_WAIT_WORKER, started);
		BGV_LOCKED(done = live->reporter.pid == 0 ||
						  (history_too ? live->tickets.stored
									   : live->tickets.saved) >= ticket);
	} while (!done && bgv_clock_ms() - started < REPORTER_PATIENCE_MS);
}

/* The columns of bgverify.pass_history. */
void
bgv_pass_columns(BgvRow *row, const BgvPass *pass)
{
	static const char *const outcomes[BGV_OUTCOMES] = {"clean", "findings",
													   "incomplete"};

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
	bgv_row_bigint(row, "node_id", bgv_shared->node.id);
}
