/*
 * lock_timer.c
 *	  Linked into bgverify by the benchmarks, with --wrap: counts and times the
 *	  lightweight locks and pins that it takes, and logs them at exit.
 */
#include "postgres.h"

#include <time.h>

#include "storage/bufmgr.h"
#include "storage/lwlock.h"

#include "compat.h"

typedef struct Timer
{
	const char *name;
	long count;
	long over_1_ms[2];
	double longest_ms[2];
	double started_ms[2];
} Timer;

/* Only the first leaves out the time for which the process was preempted. */
static const clockid_t clocks[2] = {CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC};

static Timer own_locks = {"own locks"};
static Timer server_locks = {"server locks"};
static Timer pins = {"pins"};

extern __typeof__(LWLockAcquire) __real_LWLockAcquire, __wrap_LWLockAcquire;
extern __typeof__(LWLockRelease) __real_LWLockRelease, __wrap_LWLockRelease;
extern __typeof__(ReadRecentBuffer) __real_ReadRecentBuffer,
	__wrap_ReadRecentBuffer;
extern __typeof__(UnlockReleaseBuffer) __real_UnlockReleaseBuffer,
	__wrap_UnlockReleaseBuffer;

static double
now_ms(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double) time.tv_sec * 1e3 + (double) time.tv_nsec / 1e6;
}

static void
log_timer(int status, void *argument)
{
	const Timer *timer = argument;

	fprintf(stderr, "lock timer, %s: %ld %ld %ld %.3f %.3f\n", timer->name,
			timer->count, timer->over_1_ms[0], timer->over_1_ms[1],
			timer->longest_ms[0], timer->longest_ms[1]);
}

static void
start(Timer *timer)
{
	if (timer->count++ == 0)
		on_exit(log_timer, timer);
	for (size_t i = 0; i < lengthof(clocks); i++)
		timer->started_ms[i] = now_ms(clocks[i]);
}

static void
stop(Timer *timer)
{
	for (size_t i = 0; i < lengthof(clocks); i++)
	{
		double held = now_ms(clocks[i]) - timer->started_ms[i];

		timer->over_1_ms[i] += held > 1;
		timer->longest_ms[i] = Max(timer->longest_ms[i], held);
	}
}

static Timer *
timer_of(const LWLock *lock)
{
	return lock->tranche >= LWTRANCHE_FIRST_USER_DEFINED ? &own_locks
														 : &server_locks;
}

bool
__wrap_LWLockAcquire(LWLock *lock, LWLockMode mode)
{
	bool at_once = __real_LWLockAcquire(lock, mode);

	start(timer_of(lock));
	return at_once;
}

void
__wrap_LWLockRelease(LWLock *lock)
{
	stop(timer_of(lock));
	__real_LWLockRelease(lock);
}

bool
__wrap_ReadRecentBuffer(RelFileLocator locator, ForkNumber fork,
						BlockNumber block, Buffer buffer)
{
	bool pinned = __real_ReadRecentBuffer(locator, fork, block, buffer);

	if (pinned)
		start(&pins);
	return pinned;
}

void
__wrap_UnlockReleaseBuffer(Buffer buffer)
{
	stop(&pins);
	__real_UnlockReleaseBuffer(buffer);
}
