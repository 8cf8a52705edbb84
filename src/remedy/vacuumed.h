/*
 * vacuumed.h
 *	  Has vacuum gone on without a page that is to be put back?
 */
#ifndef BGV_VACUUMED_H
#define BGV_VACUUMED_H

#include "judge/copies.h"
#include "remedy/hold.h"

extern bool bgv_vacuum_may_have_missed(const BgvFinding *finding);
extern const char *bgv_index_objection(const BgvFinding *finding,
									   const BgvBadPage *bad);
extern const char *bgv_horizon_objection(const BgvHold *hold, const char *page);

#endif
