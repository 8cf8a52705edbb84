/*
 * schedule.h
 *	  When passes begin, hold still and end.
 */
#ifndef BGV_SCHEDULE_H
#define BGV_SCHEDULE_H

extern bool bgv_schedule_pass(void);
extern bool bgv_schedule_may_go_on(void);
extern bool bgv_schedule_may_recheck(void);
extern void bgv_schedule_finish(void);

#endif
