/*
 * jobs.c
 *	  Sends visitors, collects their reports, and gets them out of the way.
 *
 * Commands such as DROP DATABASE fail if any process is connected.  So such a
 * command first takes a lock that says "keep out", then ends the visitors
 * that are there.  A visitor first says where it is going, then tries that
 * lock.  Whichever comes second sees the other.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_tablespace_d.h"
#include "storage/lock.h"

#include "compat.h"
#include "db/databases.h"
#include "wait.h"
#include "worker/jobs.h"
#include "worker/process.h"

/* Past this, the command goes ahead, and does its own waiting. */
#define EVICTION_PATIENCE_MS 5000

/* Long enough for the visit that was refused a worker slot to try again. */
#define MAKE_WAY_MS 3000

/* SQL's advisory locks have 1 or 2 in this field. */
#define KEEP_OUT_LOCK_KIND 0xB67

typedef struct Slot
{
	int64 ticket; /* of the visit whose report is wanted */
	int pid;
	Oid database;
	double barred_until_ms; /* its worker slot is wanted for another visit */
	BgvJobReport report;
} Slot;

enum
{
	SWEEPERS_SLOT,
	REPORTERS_SLOT,
	DEEP_SLOT,
	HEALERS_SLOT,
	SLOT_COUNT
};

static Slot *slots;
static LWLock *lock;

/* In a visitor. */
static Slot *my_slot;
static int64 my_ticket;

/* In a sender. */
static BackgroundWorkerHandle *visitors[SLOT_COUNT];

static void
attach(void *memory, LWLock *area_lock)
{
	slots = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_jobs_area = {"bgverify jobs", SLOT_COUNT * sizeof(Slot),
									 .attach = attach};

static int
slot_for(BgvJobKind kind)
{
	if (kind == BGV_JOB_DEEP)
		return DEEP_SLOT;
	if (kind == BGV_JOB_STANDBYS)
		return HEALERS_SLOT;
	return kind == BGV_JOB_HISTORY ? REPORTERS_SLOT : SWEEPERS_SLOT;
}

void
bgv_job_cancel(BgvJobKind kind)
{
	if (visitors[slot_for(kind)] != NULL)
		TerminateBackgroundWorker(visitors[slot_for(kind)]);
}

static void
cancel_at_exit(int code, Datum unused)
{
	LWLockReleaseAll();
	for (int i = 0; i < SLOT_COUNT; i++)
	{
		if (visitors[i] != NULL)
			TerminateBackgroundWorker(visitors[i]);
	}
}

/* A deep check can run for days, and must not keep the last worker slot. */
static void
make_deep_check_give_way(void)
{
	Slot *slot = &slots[DEEP_SLOT];
	double until = bgv_clock_ms() + MAKE_WAY_MS;
	int pid;

	BGV_LOCKED(lock,
			   (pid = slot->pid, slot->barred_until_ms =
									 pid != 0 ? until : slot->barred_until_ms));
	if (pid != 0)
		(void) kill(pid, SIGTERM);
}

void
bgv_job_start(BgvJob job)
{
	static bool has_sent;
	const BgvDatabase *database = bgv_database_by_oid(job.database);
	BackgroundWorkerHandle **visitor = &visitors[slot_for(job.kind)];
	Slot *slot = &slots[slot_for(job.kind)];
	double barred_until;

	job.tablespace =
		database != NULL ? database->tablespace : DEFAULTTABLESPACE_OID;
	if (!has_sent)
		before_shmem_exit(cancel_at_exit, 0);
	has_sent = true;
	BGV_LOCKED(lock, (job.ticket = ++slot->ticket,
					  barred_until = slot->barred_until_ms,
					  slot->report = (BgvJobReport){BGV_RESULT_BUSY}));
	if (bgv_clock_ms() >= barred_until)
		*visitor = bgv_process_launch("visitor", &job, sizeof(job));
	if (*visitor != NULL)
		return;
	BGV_LOCKED(lock,
			   slot->report = ((BgvJobReport){
				   BGV_RESULT_NO_SLOT,
				   "no worker slot is free; raise max_worker_processes"}));
	if (job.kind != BGV_JOB_DEEP)
		make_deep_check_give_way();
}

/* The sender's latch is set when the visitor ends. */
bool
bgv_job_has_ended(BgvJobKind kind, BgvJobReport *report)
{
	BackgroundWorkerHandle **visitor = &visitors[slot_for(kind)];

	if (*visitor != NULL)
	{
		if (!bgv_process_has_ended(*visitor))
			return false;
		pfree(*visitor);
		*visitor = NULL;
	}
	BGV_LOCKED(lock, *report = slots[slot_for(kind)].report);
	return true;
}

static LOCKTAG
keep_out_lock(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, InvalidOid, database, 0, KEEP_OUT_LOCK_KIND);
	return tag;
}

/* Runs after the process has left the process array.  It can take no lock. */
static void
leave(int code, Datum unused)
{
	pg_memory_barrier();
	*(volatile int *) &my_slot->pid = 0;
}

/* Call before connecting.  Returns false if the visit must not take place. */
bool
bgv_job_accept(const BgvJob *job)
{
	LOCKTAG tag = keep_out_lock(job->database);
	bool admitted;

	/* The visitor of a sender that died may still be on its way out. */
	my_slot = &slots[slot_for(job->kind)];
	my_ticket = job->ticket;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	admitted = my_slot->pid == 0 && my_slot->ticket == my_ticket;
	if (admitted)
	{
		my_slot->pid = MyProcPid;
		my_slot->database = job->database;
	}
	LWLockRelease(lock);
	if (!admitted)
		return false;
	on_shmem_exit(leave, 0);

	HOLD_INTERRUPTS();
	admitted =
		LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
	if (admitted)
		LockRelease(&tag, ExclusiveLock, true);
	RESUME_INTERRUPTS();
	return admitted;
}

void
bgv_job_report(const BgvJobReport *report)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	if (my_slot->ticket == my_ticket)
		my_slot->report = *report;
	LWLockRelease(lock);
}

static int
visitor_of(const Slot *slot, Oid database)
{
	int pid;

	BGV_LOCKED(lock, pid = slot->database == database ? slot->pid : 0);
	return pid;
}

/* Keeps visitors out of the database until this transaction ends. */
void
bgv_evict_visitors(Oid database)
{
	LOCKTAG tag = keep_out_lock(database);
	double started = bgv_clock_ms();

	(void) LockAcquire(&tag, ShareLock, false, false);
	for (const Slot *slot = slots; slot < slots + SLOT_COUNT; slot++)
	{
		int pid = visitor_of(slot, database);

		if (pid == 0)
			continue;
		(void) kill(pid, SIGTERM);
		while (visitor_of(slot, database) == pid &&
			   bgv_clock_ms() - started < EVICTION_PATIENCE_MS)
			bgv_wait_since(BGV_WAIT_WORKER, started);
	}
}
