/*
 * clock.c
 *	  A clock that only runs forward, across restarts too.  Used by every
 *	  process.
 *
 * While the server runs, it is the kernel's monotonic clock.  For the time that
 * the server was down only the system's clock can speak, and a negative answer
 * counts as none.  If that is never stepped, the two clocks agree.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "clock.h"
#include "wait.h"

#define USECS_PER_MSEC 1000

/* Set in the postmaster, and inherited by all other processes. */
static int64 monotonic_to_steady;

/* Takes the reading that the state file was saved with, or zeros. */
void
bgv_clock_start(BgvClockReading saved)
{
	BgvClockReading now = bgv_clock_read();

	monotonic_to_steady +=
		saved.steady + Max(now.wall - saved.wall, 0) - now.steady;
}

BgvSteadyTime
bgv_steady_now(void)
{
	return (int64) (bgv_clock_ms() * USECS_PER_MSEC) + monotonic_to_steady;
}

BgvClockReading
bgv_clock_read(void)
{
	return (BgvClockReading){bgv_steady_now(), GetCurrentTimestamp()};
}

/*
 * A time in the future was saved by a release that went by the system's clock,
 * before a step back.  Its age is unknown, and must hold nothing up.
 */
bool
bgv_seconds_have_passed(BgvSteadyTime since, int64 seconds)
{
	BgvSteadyTime now = bgv_steady_now();

	return since > now || now >= bgv_seconds_after(since, seconds);
}

/* For showing: where the system's clock, as it is set now, puts that time. */
TimestampTz
bgv_wall_time(BgvSteadyTime time)
{
	BgvClockReading now = bgv_clock_read();

	/* The two readings are a moment apart, which must not show as jitter. */
	int64 skew = (now.wall - now.steady) / USECS_PER_MSEC * USECS_PER_MSEC;

	return time == 0 ? 0 : time + skew;
}
