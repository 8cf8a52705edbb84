/*
 * workers.c
 *	  The sweeper's and the reporter's signs of life, and the way to wake them.
 *	  Used by every process.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/pmsignal.h"

#include "state/workers.h"

typedef struct Shared
{
	BgvWorkers workers;
	Latch *latches[BGV_WORKERS];
	bool started; /* a worker has run since the server started */
} Shared;

static Shared *shared;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	shared = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_workers_area = {"bgverify workers", sizeof(Shared),
										.attach = attach};

/* Runs in the postmaster.  A sweeper that never starts is silent from now. */
void
bgv_workers_expect(void)
{
	shared->workers.heartbeat = bgv_steady_now();
}

static void
set_process(BgvWorker worker, int pid, Latch *latch)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	shared->workers.pids[worker] = pid;
	shared->latches[worker] = latch;
	shared->started = true;
	LWLockRelease(lock);
}

static void
detach(int code, Datum worker)
{
	/* An error may have been raised under a lock. */
	LWLockReleaseAll();
	set_process(DatumGetInt32(worker), 0, NULL);
}

void
bgv_worker_attach(BgvWorker worker)
{
	before_shmem_exit(detach, Int32GetDatum(worker));

	/* However long recovery took, the sweeper's silence counts from now. */
	if (!shared->started)
		bgv_heartbeat();
	set_process(worker, MyProcPid, MyLatch);
}

/* Setting the latch of a process that has just left does no harm. */
void
bgv_worker_wake(BgvWorker worker)
{
	Latch *latch = *(Latch *volatile *) &shared->latches[worker];

	if (latch != NULL && latch != MyLatch)
		SetLatch(latch);
}

/* Takes no lock, as readers ask for each chunk. */
int
bgv_worker_pid(BgvWorker worker)
{
	return *(volatile int *) &shared->workers.pids[worker];
}

BgvWorkers
bgv_workers_read(void)
{
	BgvWorkers workers;

	BGV_LOCKED(lock, workers = shared->workers);
	return workers;
}

/* Shows that the sweeper lives.  True, to serve as a "go on?" callback. */
bool
bgv_heartbeat(void)
{
	BgvSteadyTime now = bgv_steady_now();

	/* Unthrottled passes may never sleep, and so never learn of this. */
	if (!PostmasterIsAlive())
		proc_exit(1);
	BGV_LOCKED(lock, shared->workers.heartbeat = now);
	return true;
}

/* Only the sweeper writes the count, and it may be failing under the lock. */
void
bgv_sweeper_failed(void)
{
	shared->workers.sweeper_failures++;
}

void
bgv_sweeper_progressed(void)
{
	shared->workers.sweeper_failures = 0;
}
