/*
 * wait.h
 *	  Sleeping, interrupts and time.
 */
#ifndef BGV_WAIT_H
#define BGV_WAIT_H

#include "datatype/timestamp.h"

typedef enum BgvWaitEvent
{
	BGV_WAIT_IDLE,
	BGV_WAIT_THROTTLE,
	BGV_WAIT_READ,
	BGV_WAIT_RETRY,
	BGV_WAIT_WORKER,
	BGV_WAIT_HTTP,
	BGV_WAIT_PEER,
	BGV_WAIT_EVENTS
} BgvWaitEvent;

/* True in bgverify's own processes, false in a session that calls it. */
extern bool bgv_in_worker;

/* Counts the configuration reloads of this process. */
extern int bgv_reloads;

extern uint32 bgv_wait_event(BgvWaitEvent event);
extern void bgv_wait(BgvWaitEvent event, double milliseconds);
extern void bgv_wait_exactly(BgvWaitEvent event, double milliseconds);
extern void bgv_wait_fully(BgvWaitEvent event, double milliseconds);
extern void bgv_wait_since(BgvWaitEvent event, double started_ms);
extern void bgv_handle_interrupts(void);
extern double bgv_clock_ms(void);

static inline TimestampTz
bgv_seconds_after(TimestampTz time, int64 seconds)
{
	return time + seconds * USECS_PER_SEC;
}

#endif
