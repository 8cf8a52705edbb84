/*
 * schedule.h
 *	  When passes begin, hold still and end.
 */
#ifndef BGV_SCHEDULE_H
#define BGV_SCHEDULE_H

#include "state/shared.h"

extern void bgv_schedule_note_checksums(void);
extern bool bgv_schedule_pass(void);
extern bool bgv_schedule_may_go_on(void);
extern bool bgv_schedule_may_recheck(void);
extern void bgv_schedule_finish(void);

/* The sweeper may read it without the lock. */
static inline BgvPass *
bgv_current_pass(void)
{
	return &bgv_shared->node.current;
}

#endif
