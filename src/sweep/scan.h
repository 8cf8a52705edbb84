/*
 * scan.h
 *	  One reader's share of a plan.
 */
#ifndef BGV_SCAN_H
#define BGV_SCAN_H

#include "state/suspects.h"
#include "sweep/group.h"
#include "sweep/resident.h"
#include "sweep/throttle.h"

typedef struct BgvScan
{
	BgvPlan *plan;
	int reader;
	BgvBudget *budget;
	BgvSuspects *suspects;
	int file; /* the one last claimed from */

	/* The positions of its claim that it has yet to start reading. */
	uint64 next;
	uint64 end;

	BgvGroup group;
	BgvResidents residents;
} BgvScan;

extern bool bgv_scan_step(BgvScan *scan);
extern void bgv_scan_drain(BgvScan *scan);
extern void bgv_scan_discard(void);

/* screen.c */
extern void bgv_screen_chunk(BgvScan *scan, BgvPlanFile *file, BgvChunk *chunk);

#endif
