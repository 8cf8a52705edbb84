/*
 * guard.h
 *	  Keeps a deep check from holding others up, or crashing twice.
 */
#ifndef BGV_GUARD_H
#define BGV_GUARD_H

#include "state/finding.h"

extern void bgv_guard_init(void);
extern void bgv_guard_report_crashes(void);
extern void bgv_guard_begin(const BgvFinding *if_it_crashes, Oid table,
							Oid toast);
extern bool bgv_guard_end(void);

#endif
