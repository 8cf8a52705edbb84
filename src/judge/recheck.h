/*
 * recheck.h
 *	  Looks again at open findings.
 */
#ifndef BGV_RECHECK_H
#define BGV_RECHECK_H

#include "state/finding.h"
#include "sweep/throttle.h"

extern void bgv_recheck_finding(const BgvFinding *finding, BgvBudget *budget);
extern void bgv_recheck_findings(Oid database, Oid relid, BgvBudget *budget);

#endif
