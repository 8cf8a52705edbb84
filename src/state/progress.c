/*
 * progress.c
 *	  The figures behind bgverify.progress.  Readers write them, and sessions
 *	  read them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "state/progress.h"

const char *const bgv_phase_names[] = {
	[BGV_PHASE_LISTING] = "listing files",
	[BGV_PHASE_CATALOGS] = "checking catalogs",
	[BGV_PHASE_READING] = "scanning",
	[BGV_PHASE_CONFIRMING] = "confirming",
	[BGV_PHASE_DEEP] = "deep checks",
};

static BgvProgress *progress;
static LWLock *lock;

static void
attach(void *memory, LWLock *area_lock)
{
	progress = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_progress_area = {"bgverify progress",
										 sizeof(BgvProgress), .attach = attach};

BgvProgress
bgv_progress_read(void)
{
	BgvProgress copy;

	BGV_LOCKED(lock, copy = *progress);
	return copy;
}

void
bgv_progress_begin_pass(void)
{
	bgv_progress_blocks(0, 0, 0);
	bgv_progress_phase(BGV_PHASE_LISTING, InvalidOid);
	BGV_LOCKED(lock, progress->pass_is_running = true);
}

void
bgv_progress_end_pass(void)
{
	BGV_LOCKED(lock, progress->pass_is_running = false);
}

static void
show(int reader, BgvReaderProgress doing)
{
	doing.pid = MyProcPid;
	BGV_LOCKED(lock, progress->readers[reader] = doing);
}

/* For the sweeper, while it reads no file. */
void
bgv_progress_phase(BgvPhase phase, Oid database)
{
	show(0, (BgvReaderProgress){.phase = phase, .fork.database = database});
}

void
bgv_progress_file(int reader, const BgvSegment *segment)
{
	show(reader, (BgvReaderProgress){.phase = BGV_PHASE_READING,
									 .fork = segment->fork,
									 .segno = segment->segno});
}

/* A reader of the next pass may already have taken its place. */
void
bgv_progress_end_reader(int reader)
{
	int *pid = &progress->readers[reader].pid;

	BGV_LOCKED(lock, *pid = *pid == MyProcPid ? 0 : *pid);
}

void
bgv_progress_blocks(uint64 scanned, uint64 total, double bytes_per_second)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	progress->blks_scanned = (int64) scanned;
	progress->blks_total = (int64) total;
	progress->bytes_per_second = bytes_per_second;
	LWLockRelease(lock);
}

void
bgv_progress_dismissed(int64 suspects)
{
	if (suspects > 0)
		BGV_LOCKED(lock, progress->suspects_dismissed += suspects);
}
