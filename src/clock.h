/*
 * clock.h
 *	  Steady time, by which all schedules, retries and warnings go.
 */
#ifndef BGV_CLOCK_H
#define BGV_CLOCK_H

#include "datatype/timestamp.h"

/*
 * Counts microseconds as a TimestampTz does, and can be saved like one, but no
 * step of the system's clock moves it.  0 stands for never.
 */
typedef int64 BgvSteadyTime;

/* One moment on both clocks. */
typedef struct BgvClockReading
{
	BgvSteadyTime steady;
	TimestampTz wall;
} BgvClockReading;

extern void bgv_clock_start(BgvClockReading saved);
extern BgvClockReading bgv_clock_read(void);
extern BgvSteadyTime bgv_steady_now(void);
extern bool bgv_seconds_have_passed(BgvSteadyTime since, int64 seconds);
extern TimestampTz bgv_wall_time(BgvSteadyTime time);

#endif
