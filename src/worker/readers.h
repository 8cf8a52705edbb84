/*
 * readers.h
 *	  The reading phase of a pass.
 */
#ifndef BGV_READERS_H
#define BGV_READERS_H

#include "storage/dsm.h"

#include "sweep/plan.h"

extern bool bgv_read_plan(dsm_segment *segment);
extern void bgv_save_ledger(BgvPlan *plan);

#endif
