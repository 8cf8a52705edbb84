/*
 * crashes.h
 *	  Keeps a relation from crashing a check twice.
 */
#ifndef BGV_CRASHES_H
#define BGV_CRASHES_H

#include "shmem.h"

struct BgvSubject;

extern const BgvSharedArea bgv_crashes_area;

extern void bgv_report_crashes(void);
extern void bgv_crash_watch_begin(void);
extern void bgv_crash_blame(const struct BgvSubject *subject);
extern void bgv_crash_watch_end(void);

#endif
