/*
 * wait.c
 *	  The one place where bgverify sleeps.  Used by every process.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "portability/instr_time.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"

#include "compat.h"
#include "wait.h"

bool bgv_in_worker = false;
int bgv_reloads = 0;

uint32
bgv_wait_event(BgvWaitEvent event)
{
	static const char *const names[BGV_WAIT_EVENTS] = {
		"BgverifyIdle",	  "BgverifyThrottle", "BgverifyRead", "BgverifyRetry",
		"BgverifyWorker", "BgverifyHttp",	  "BgverifyPeer",
	};
	static uint32 registered[BGV_WAIT_EVENTS];

	if (registered[event] == 0)
		registered[event] = WaitEventExtensionNew(names[event]);
	return registered[event];
}

void
bgv_handle_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();

	/* A session reloads between statements, by itself. */
	if (ConfigReloadPending && bgv_in_worker && !IsTransactionState())
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		bgv_reloads++;
	}
}

/* Sleeps for at most this long: the latch ends it early, so callers loop. */
void
bgv_wait(BgvWaitEvent event, double milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 (long) ceil(Max(milliseconds, 0)), bgv_wait_event(event));
	ResetLatch(MyLatch);
	bgv_handle_interrupts();
}

/* As bgv_wait(), but never rounds up: the latch counts in milliseconds. */
void
bgv_wait_exactly(BgvWaitEvent event, double milliseconds)
{
	if (milliseconds >= 1)
		bgv_wait(event, floor(milliseconds));
	else
		pg_usleep((long) (milliseconds * 1000) + 1);
}

/* Sleeps for all of a short time, however often the latch is set. */
void
bgv_wait_fully(BgvWaitEvent event, double milliseconds)
{
	double until = bgv_clock_ms() + milliseconds;

	while (bgv_clock_ms() < until)
		bgv_wait(event, until - bgv_clock_ms());
}

/* One step of polling, which slows down as the wait grows long. */
void
bgv_wait_since(BgvWaitEvent event, double started_ms)
{
	double waited = bgv_clock_ms() - started_ms;

	bgv_wait_exactly(event, Min(0.25 + waited / 100, 250));
	bgv_handle_interrupts();
}

/* A clock that never jumps and is the same in every process. */
double
bgv_clock_ms(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_MILLISEC(now);
}
