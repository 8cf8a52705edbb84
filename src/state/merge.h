/*
 * merge.h
 *	  Making one finding of several.
 */
#ifndef BGV_MERGE_H
#define BGV_MERGE_H

#include "state/finding.h"

extern int bgv_compare_groups(const BgvFinding *a, const BgvFinding *b);
extern bool bgv_finding_reaches(const BgvFinding *earlier,
								const BgvFinding *later);
extern void bgv_finding_absorb(BgvFinding *target, const BgvFinding *seen);
extern BgvFinding bgv_overflow_finding(const BgvFinding *cause);

#endif
