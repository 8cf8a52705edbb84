/*
 * recheck.h
 *	  Looks again at open findings.
 */
#ifndef BGV_RECHECK_H
#define BGV_RECHECK_H

#include "sweep/throttle.h"

extern void bgv_recheck_findings(Oid database, Oid relid, BgvBudget *budget);

#endif
