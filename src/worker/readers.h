/*
 * readers.h
 *	  The reading phase of a pass.
 */
#ifndef BGV_READERS_H
#define BGV_READERS_H

#include "storage/dsm.h"

#include "state/shared.h"

extern bool bgv_read_plan(dsm_segment *segment);
extern void bgv_show_phase(BgvPhase phase, Oid database);

#endif
