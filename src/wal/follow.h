/*
 * follow.h
 *	  Follows the WAL, a step at a time.
 */
#ifndef BGV_FOLLOW_H
#define BGV_FOLLOW_H

#include "sweep/plan.h"

/* A checkpoint is noticed, and new WAL is read, within this time. */
#define BGV_FOLLOW_POLL_MS 1000

extern void bgv_follow_switch(bool on);
extern bool bgv_follow_has_work(void);
extern int bgv_follow_step(int allowance, BgvLeaveOut leave_out);
extern void bgv_follow_set_goal(void);
extern bool bgv_follow_reached_goal(void);
extern bool bgv_follow_has_doubts(void);
extern bool bgv_follow_is_between_rounds(void);

#endif
