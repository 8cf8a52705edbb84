/*
 * watchdog.h
 *	  Keeps a deep check from holding others up, or crashing twice.
 */
#ifndef BGV_WATCHDOG_H
#define BGV_WATCHDOG_H

#include "shmem.h"
#include "state/finding.h"

extern const BgvSharedArea bgv_watchdog_area;

extern void bgv_watchdog_report_crashes(void);
extern void bgv_watchdog_begin(const BgvFinding *if_it_crashes, Oid table,
							   Oid toast);
extern bool bgv_watchdog_end(void);

#endif
