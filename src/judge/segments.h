/*
 * segments.h
 *	  Are a relation's files all there, and of the right size?
 */
#ifndef BGV_SEGMENTS_H
#define BGV_SEGMENTS_H

#include "db/owner.h"
#include "io/walk.h"
#include "state/suspects.h"

extern BgvFork bgv_required_fork(const BgvFork *relation,
								 const BgvRules *rules);
extern bool bgv_segments_look_wrong(const BgvListing *listing,
									const BgvRules *rules);

extern void bgv_examine_segments(const BgvFork *fork, BlockNumber known_last,
								 const BgvOwner *owner);

#endif
