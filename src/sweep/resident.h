/*
 * resident.h
 *	  Finds the buffers of the blocks being read, without a lock.
 */
#ifndef BGV_RESIDENT_H
#define BGV_RESIDENT_H

#include "sweep/plan.h"

/* For a stretch of a plan's positions, the buffer that held each block. */
typedef struct BgvResidents
{
	uint64 start;
	uint64 end;
	int *buffer_ids;
} BgvResidents;

extern const char *bgv_resident_page(BgvResidents *residents,
									 const BgvPlan *plan,
									 const BgvPlanFile *file, uint64 position);

#endif
