/*
 * extents.h
 *	  Readies a plan's witnesses, once the catalog has named the owners.
 */
#ifndef BGV_EXTENTS_H
#define BGV_EXTENTS_H

#include "state/suspects.h"
#include "sweep/plan.h"

extern bool bgv_plan_vet_witnesses(BgvPlan *plan, int *next,
								   BgvSuspects *suspects);
extern bool bgv_suspect_tail(BgvSuspects *suspects, const BgvPlanFile *file,
							 const BgvWitness *witness, BlockNumber last);
extern void bgv_plan_allot_extents(BgvPlan *plan, bool (*proceed)(void));

#endif
